"""Programs without a loop, and what precedes a program's first CUDA call."""

import pytest
from harness import cuwhy
from pytest import approx
from simulated_program import PACKAGES, SimulatedProgram
from synthetic import MS

LOADER = [(f"{PACKAGES}/torch/utils/data/dataloader.py", "__next__", 700)]
IMPORT = [("<frozen importlib._bootstrap>", "_find_and_load", 1)]
COMPILE = [(f"{PACKAGES}/torch/_dynamo/convert_frame.py", "_compile", 1)]
HOST_CAUSES = [
    ("host-gap", "running", {}),
    ("host-blocked", "io", {}),
    ("data-loader", "running", dict(frames=LOADER)),
]


@pytest.fixture
def program(tmp_path):
    return SimulatedProgram(tmp_path / "app.cuwhy")


def run_stage(program, line):
    program.run_kernel(50 * MS, line, f"stage_{line}")
    program.synchronize(line + 1)


def check_only_finding(program, cause, saving_ms):
    (finding,) = program.explain()["findings"]
    assert (finding["cause"], finding["site"], finding["one_time"]) == (cause, "app.cu:10", True)
    assert finding["saving_ms"] == approx(saving_ms, rel=0.1) and finding["speedup"] is None
    text = finding["evidence"] + finding["fix"]
    assert "app.cu:10" in text and "?" not in text and "loop" not in text
    return finding


@pytest.mark.parametrize(
    "cause, state, columns", [*HOST_CAUSES, ("garbage-collection", "running", dict(in_gc=1))]
)
def test_pause_between_two_stages_is_named(program, cause, state, columns):
    run_stage(program, 5)
    program.spend(1000 * MS, 10, state, **columns)
    run_stage(program, 20)
    check_only_finding(program, cause, 1000)


@pytest.mark.parametrize("cause, state, columns", HOST_CAUSES)
def test_long_preparation_is_named(program, cause, state, columns):
    program.spend(900 * MS, 1, frames=IMPORT)
    program.spend(1000 * MS, 10, state, **columns)
    run_stage(program, 20)
    finding = check_only_finding(program, cause, 1000)
    assert finding["metrics"]["share_percent"] == approx(51, abs=1)


def test_imports_compiling_and_hidden_host_work_are_no_finding(program):
    program.spend(2000 * MS, 1, frames=IMPORT)
    program.spend(300 * MS, 2)
    run_stage(program, 5)
    program.spend(500 * MS, 8, frames=COMPILE)
    program.run_kernel(400 * MS, 9)
    program.spend(300 * MS, 10)
    run_stage(program, 20)
    assert program.explain()["findings"] == []


def test_startup_of_a_loop_names_its_line_and_is_no_finding(program):
    program.spend(3000 * MS, 10)
    for _ in range(10):
        run_stage(program, 20)
    assert program.explain()["findings"] == []
    text = " ".join(cuwhy("explain", program.path).stdout.split())
    assert "Parts of start-up: computing on the host (3.00 s, mostly at app.cu:10)." in text


@pytest.mark.parametrize("calls_exec", [False, True])
def test_time_before_a_process_began_is_its_predecessors(program, calls_exec):
    (pid,) = program.db.execute("SELECT pid FROM processes").fetchone()
    program.spend(2000 * MS, 3)
    changes = {} if calls_exec else dict(pid=pid + 1, parent_pid=pid)
    process = program.clone_row("processes", **changes)
    program.thread = program.insert("threads", process=process, tid=changes.get("pid", pid))
    program.processes[program.thread] = process
    context = program.clone_row("contexts", process=process)
    program.legacy = program.default_stream = program.insert(
        "streams", context=context, kind="legacy"
    )
    if not calls_exec:
        program.add_sample(1, program.now, 1000 * MS, 4, "child")
    program.add_sample(program.thread, program.now, 500 * MS, 1, frames=IMPORT)
    program.now += 500 * MS
    for _ in range(10):
        run_stage(program, 20)
    parts = {p["kind"]: p["time_ms"] for p in program.explain()["breakdown"]["startup_parts"]}
    assert (parts["host"], parts["import"]) == approx((2000, 500), abs=2)
    assert "unexplained" not in parts
