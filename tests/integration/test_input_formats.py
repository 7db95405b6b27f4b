"""Standard input, zstd, .nsys-rep, trtexec and XLA, and the formats that are refused."""

import bz2
import gzip
import json
import lzma
import os
import pickle
import signal
import sqlite3
import subprocess
import sys

import pytest
from harness import CUWHY, cuwhy, cuwhy_json
from processes import wait_until
from trace_files import TRACES, decompress_trace

TRACE = gzip.decompress((TRACES / "item.json.gz").read_bytes())
LOG = b"latency_ms\n" + b"1.5\n1.2\n1.3\n" * 20


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    directory = tmp_path / "tmp"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    return directory


def get_figures(report):
    return report["calls"], report["gpu_busy_ms"], [item["cause"] for item in report["findings"]]


def compress_zstd(content):
    return subprocess.run(["zstd", "-c"], input=content, capture_output=True, check=True).stdout


def explain_pipe(content):
    command = [CUWHY, "explain", "--format=json", "-"]
    return json.loads(
        subprocess.run(command, input=content, capture_output=True, check=True).stdout
    )


@pytest.mark.parametrize("name", ["item.json", "item.sqlite"])
def test_standard_input_gives_the_same_report(tmp_path, temporary_directory, name):
    path = decompress_trace(name, tmp_path)
    assert get_figures(explain_pipe(path.read_bytes())) == get_figures(cuwhy_json("explain", path))
    assert not list(temporary_directory.iterdir())


def test_compressed_log_on_standard_input():
    assert explain_pipe(compress_zstd(LOG))["series"][0]["samples"] == 60
    assert "/dev/stdin is empty" in cuwhy("explain", "-", input="", status=2).stderr


def test_compare_reads_standard_input(tmp_path):
    (tmp_path / "before.csv").write_bytes(LOG)
    after = LOG.decode().replace("1.", "3.")
    output = cuwhy("compare", tmp_path / "before.csv", "-", input=after).stdout
    assert "1.30 ms" in output and "3.30 ms" in output


def test_signal_removes_the_copy_of_standard_input(temporary_directory):
    with subprocess.Popen([CUWHY, "explain", "-"], stdin=subprocess.PIPE) as process:
        wait_until(lambda: list(temporary_directory.glob("*/*")))
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert not list(temporary_directory.iterdir())


def test_zstd_trace_of_several_frames(tmp_path):
    path = tmp_path / "trace.json.zst"
    path.write_bytes(compress_zstd(TRACE[:999]) + compress_zstd(TRACE[999:]))
    expected = get_figures(cuwhy_json("explain", TRACES / "item.json.gz"))
    assert get_figures(cuwhy_json("explain", path)) == expected


def test_truncated_damaged_and_oversized_zstd(tmp_path):
    path = tmp_path / "log.zst"
    path.write_bytes(compress_zstd(LOG) + compress_zstd(LOG)[:-9])
    report = cuwhy_json("explain", path)
    assert report["series"][0]["samples"] == 60 and "cut off" in str(report["notes"])
    path.write_bytes(compress_zstd(TRACE)[:-4] + bytes(4))
    assert "is damaged" in cuwhy("explain", path, status=2).stderr
    path.write_bytes(compress_zstd(LOG + b"\n" * (32 << 20)))
    assert "1000 times" in cuwhy("explain", path, status=2).stderr


def install_mock_nsys(directory, statement):
    """The mock appends its arguments to calls.txt, and then runs `statement`."""
    path = directory / "nsys"
    path.write_text(
        f"#!{sys.executable}\nimport json, shutil, sys\n"
        "print(json.dumps(sys.argv[1:]), file=open('calls.txt', 'a'), flush=True)\n"
        f"print('Processing events')\n{statement}\n"
    )
    path.chmod(0o755)
    return {"PATH": f"{directory}:{os.environ['PATH']}"}


@pytest.mark.parametrize("name", ["it's a $(run).nsys-rep", "-x.nsys-rep"])
def test_report_is_exported_once_with_nsys(tmp_path, temporary_directory, name):
    export = decompress_trace("item.sqlite", tmp_path)
    env = install_mock_nsys(tmp_path, f"shutil.copy({str(export)!r}, sys.argv[5])")
    (tmp_path / name).write_bytes(b"NVIDIA Tegra Profiler Report 1.\n\0")
    report = cuwhy_json("explain", "--", name, env=env, cwd=tmp_path)
    assert get_figures(report) == get_figures(cuwhy_json("explain", export))
    (arguments,) = map(json.loads, (tmp_path / "calls.txt").read_text().splitlines())
    assert arguments[:4] == ["export", "--type", "sqlite", "--output"]
    assert arguments[5] == "--quiet=true"
    assert arguments[6].removeprefix("./") == name and not arguments[6].startswith("-")
    assert not list(temporary_directory.iterdir())


def test_report_on_standard_input_is_exported(tmp_path, temporary_directory):
    export = decompress_trace("item.sqlite", tmp_path)
    statement = (
        "assert open(sys.argv[-1], 'rb').read().startswith(b'NVIDIA')\n"
        f"shutil.copy({str(export)!r}, sys.argv[5])"
    )
    result = subprocess.run(
        [CUWHY, "explain", "--format=json", "-"],
        input=b"NVIDIA Tegra Profiler Report 1.\n\0",
        env={**os.environ, **install_mock_nsys(tmp_path, statement)},
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    assert get_figures(json.loads(result.stdout)) == get_figures(cuwhy_json("explain", export))
    assert not list(temporary_directory.iterdir())


@pytest.mark.parametrize("exit_status", [0, 1])
def test_failed_export_is_reported(tmp_path, exit_status):
    env = install_mock_nsys(tmp_path, f"sys.exit({exit_status})")
    (tmp_path / "a.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report 1.\n\0")
    error = cuwhy("explain", "a.nsys-rep", env=env, cwd=tmp_path, status=2).stderr
    assert f"did not export a.nsys-rep (exit status {exit_status})" in error


def test_trtexec_times_are_a_latency_log(tmp_path):
    inferences, start_ms = [], 0
    for index in range(1, 601):
        latency_ms = 9 if index % 25 == 0 else 1
        inferences.append({"startEnqMs": start_ms, "computeMs": 0.5, "latencyMs": latency_ms})
        start_ms += latency_ms
    path = tmp_path / "times.json"
    path.write_text(json.dumps(inferences))
    (family,) = cuwhy_json("explain", path)["families"]
    assert family["period_s"] == pytest.approx(0.033)
    assert family["length_ms"] == pytest.approx(8, abs=0.1)
    assert cuwhy_json("explain", "--column=computeMs", path)["series"][0]["max_ms"] == 0.5
    assert "'h2dMs'" in cuwhy("explain", "--column=h2dMs", path, status=2).stderr
    path.write_text(json.dumps(inferences)[:-9])
    report = cuwhy_json("explain", path)
    assert report["series"][0]["samples"] == 599 and "cut off" in str(report["notes"])


def make_xla_trace(device="/device:GPU:0"):
    """Each of 20 steps uploads for 10 us and computes for 80 us."""
    events = [
        {"ph": "M", "pid": pid, "tid": tid, "name": kind, "args": {"name": name}}
        for pid, tid, kind, name in [
            (1, 0, "process_name", device),
            (1, 13, "thread_name", "Stream #13(Compute,MemcpyH2D)"),
            (1, 99, "thread_name", "XLA Ops"),
            (701, 0, "process_name", "/host:CPU"),
        ]
    ]

    def add_event(pid, tid, name, start, duration, **arguments):
        arguments = {key: str(value) for key, value in arguments.items()}
        event = {"ph": "X", "pid": pid, "tid": tid, "ts": start, "dur": duration, "name": name}
        events.append({**event, "args": arguments})

    copy = "kind_src:pinned kind_dst:device size:4096 dest:0 async:1"
    kernel = "regs:16 static_shared:0 dynamic_shared:0 grid:8,1,1 block:128,1,1 occ_pct:100"
    for step in range(20):
        start, first, second = 200 * step, 2 * step, 2 * step + 1
        add_event(701, 5, "train", start, 190, step_num=step)
        add_event(701, 5, "PjitFunction(update)", start, 30)
        if "GPU" in device:
            add_event(701, 5, "MemcpyH2D", start, 5, correlation_id=first)
            add_event(701, 5, "fusion_1", start + 10, 5, correlation_id=second)
            add_event(1, 13, "MemcpyH2D", start + 6, 10, correlation_id=first, memcpy_details=copy)
            add_event(
                1, 13, "fusion_1", start + 20, 80, correlation_id=second, kernel_details=kernel
            )
        add_event(1, 99, "fusion.1", start + 20, 150)
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": [*events, {}]}).encode()


def test_xla_trace(tmp_path):
    path = tmp_path / "host.trace.json.gz"
    path.write_bytes(gzip.compress(make_xla_trace()))
    report = cuwhy_json("explain", path)
    assert report["calls"] == 40
    assert report["gpu_busy_ms"] == pytest.approx(20 * 0.09)
    assert [kernel["name"] for kernel in report["kernels"]] == ["fusion_1"]
    calls = cuwhy("explain", "--format=csv", path).stdout
    assert calls.count("PjitFunction(update)") == 40 and calls.count(",4096,") == 20


def make_database(schema):
    database = sqlite3.connect(":memory:")
    database.execute(schema)
    return database.serialize()


ONNX_RUNTIME_EVENTS = [
    {"cat": category, "pid": 1, "tid": 1, "dur": 20, "ts": 10, "ph": "X", "name": "Add"}
    for category in ("Node", "Kernel")
]
UNSUPPORTED_FILES = [
    ("profile.json", json.dumps(ONNX_RUNTIME_EVENTS).encode(), "ONNX Runtime", "cuwhy run"),
    ("a.nvvp", make_database("CREATE TABLE StringTable(_id_, value)"), "nvprof", "cuwhy run"),
    ("a.db", make_database("CREATE TABLE rocpd_op_1f(id)"), "ROCm", "TraceLens"),
    ("amd.json", TRACE.replace(b'"name": "cuda', b'"name": "hip'), "ROCm", "TraceLens"),
    ("amd-xla.json", make_xla_trace().replace(b"fusion_1", b"fusion_1.kd"), "ROCm", "TraceLens"),
    ("tpu.json", make_xla_trace("/device:TPU:0"), "does not run CUDA", "ui.perfetto.dev"),
    ("a.qdstrm", bytes(64), ".qdstrm", "QdstrmImporter"),
    ("report", b"NVR\0" + bytes(64), "Nsight Compute", "cuwhy run"),
    ("profile", b"\n\x20\x08\x01\x12\x0d/device:GPU:0", "xplane.pb", ".trace.json.gz"),
    ("trace", b"\n\x20\x08\x01\x50\x01", "Perfetto", "JSON trace"),
    ("snapshot", pickle.dumps({"segments": []}), "pickle", "memory_viz"),
    ("snapshot.gz", gzip.compress(pickle.dumps([1], 2)), "pickle", "memory_viz"),
    ("log.xz", lzma.compress(LOG), "compressed with xz", "xz -dc"),
    ("log.bz2", bz2.compress(LOG), "compressed with bzip2", "bzip2 -dc"),
    ("stats.csv", b"Time (%),Total Time (ns)\n60.1,300\n39.9,200\n", "nsys stats", ".nsys-rep"),
    ("layers.json", b'[{"count": 9}, {"averageMs": 1}]', "trtexec", "--exportTimes"),
]


@pytest.mark.parametrize(
    "name, content, format_name, next_step",
    UNSUPPORTED_FILES,
    ids=[row[0] for row in UNSUPPORTED_FILES],
)
def test_known_format_is_named_and_refused(tmp_path, name, content, format_name, next_step):
    (tmp_path / name).write_bytes(content)
    for other_files in [], [TRACES / "item.json.gz"]:
        error = cuwhy("explain", *other_files, name, status=2, cwd=tmp_path).stderr
        description = error.removeprefix(f"cuwhy: {name} is ")
        assert format_name in description and next_step in description
