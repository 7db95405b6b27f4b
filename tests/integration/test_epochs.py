"""Loops with validation and checkpoints between their epochs, on simulated programs."""

import pytest
from pytest import approx
from simulated_program import PACKAGES, SimulatedProgram
from synthetic import MS, US

LOADER = [(f"{PACKAGES}/torch/utils/data/dataloader.py", "__next__", 700)]


@pytest.fixture
def program(tmp_path):
    return SimulatedProgram(tmp_path / "app.cuwhy")


def run_kernels(program, line, kernel_count, total_ns):
    for index in range(kernel_count):
        program.run_kernel(total_ns // kernel_count, line, f"kernel_{line}_{index}")


def run_training_step(program, loader_ns=0, forward_line=11):
    """Takes 6 ms, besides `loader_ns`."""
    if loader_ns:
        program.spend(loader_ns, 10, frames=LOADER)
    run_kernels(program, forward_line, 5, 2 * MS)
    run_kernels(program, 12, 8, 4 * MS)
    program.synchronize(13)


def run_validation_step(program, ns, forward_line=21):
    run_kernels(program, forward_line, 5, ns // 2)
    run_kernels(program, 22, 4, ns // 2)
    program.synchronize(23)


def sum_parts(breakdown, kind):
    return sum(part["time_ms"] for part in breakdown["parts"] if part["kind"] == kind)


@pytest.mark.parametrize("shares_model", [False, True])
@pytest.mark.parametrize("validation_count", [10, 25, 60])
@pytest.mark.parametrize("validation_share", [0.2, 0.4, 0.5])
def test_training_step_is_chosen(program, validation_share, validation_count, shares_model):
    training_ns = 40 * 12 * MS
    step_ns = int(training_ns * validation_share / (1 - validation_share) / validation_count)
    for _ in range(4):
        for _ in range(40):
            run_training_step(program, 6 * MS)
        for _ in range(validation_count):
            run_validation_step(program, step_ns, 11 if shares_model else 21)
    end_ms = program.now / MS
    report = program.explain()
    breakdown = report["breakdown"]
    assert breakdown["step_count"] == 159 and len(breakdown["phases"]) == 1
    assert breakdown["step_median_ms"] == approx(12, rel=0.02)
    assert breakdown["startup_ms"] + breakdown["steady_ms"] == approx(end_ms, abs=1)
    assert [(f["cause"], f["site"]) for f in report["findings"]] == [("data-loader", "app.cu:10")]
    assert report["findings"][0]["cost_ms"] == approx(160 * 6, rel=0.02)


@pytest.mark.parametrize("epoch_count", [2, 4, 9])
@pytest.mark.parametrize("has_later_call", [False, True])
def test_last_checkpoint_is_in_the_saving(program, epoch_count, has_later_call):
    for _ in range(epoch_count):
        for _ in range(20):
            run_training_step(program)
        program.spend(100 * MS, 30, "io")
    program.spend(400 * MS, 40)
    if has_later_call:
        program.call("cudaFree", "free", 41, 50 * US)
    report = program.explain()
    (finding,) = report["findings"]
    assert finding["cause"] == ("periodic-stall" if epoch_count == 9 else "host-blocked")
    assert finding["evidence"].count("app.cu:30") == 1 and finding["site"] == "app.cu:30"
    assert finding["fix_id"] == "move-io-to-thread"
    assert finding["saving_ms"] == approx(100 * epoch_count, rel=0.01) and not finding["one_time"]
    assert sum_parts(report["breakdown"], "host") < 0.1


def test_loop_that_ends_within_an_epoch_has_no_last_checkpoint(program):
    for index in range(70):
        run_training_step(program)
        if index % 20 == 19:
            program.spend(100 * MS, 30, "io")
    program.spend(100 * MS, 30, "io")
    assert sum_parts(program.explain()["breakdown"], "host-blocked") == approx(300, rel=0.01)


def test_upload_marks_the_step_around_equal_layers(program):
    for _ in range(30):
        program.copy_async(100 * US, 10)
        for _ in range(6):
            run_kernels(program, 11, 3, 900 * US)
    program.synchronize(12)
    breakdown = program.explain()["breakdown"]
    assert breakdown["step_count"] == 29 and breakdown["step_median_ms"] == approx(5.5, rel=0.01)


def test_epoch_with_kernels_of_its_own_is_no_step(program):
    autograd_thread = program.add_thread()
    program.db.execute("UPDATE threads SET name = 'pt_autograd_0' WHERE id = ?", [autograd_thread])
    for _ in range(8):
        run_kernels(program, 5, 6, 100 * US)
        for _ in range(20):
            run_kernels(program, 11, 5, 2 * MS)
            program.thread = autograd_thread
            run_kernels(program, 12, 8, 4 * MS)
            program.thread = 1
            program.synchronize(13)
    assert program.explain()["breakdown"]["step_count"] == 159


def test_host_work_of_validation_is_not_blamed_on_the_waits_of_training(program):
    for _ in range(4):
        for _ in range(40):
            run_training_step(program)
        for _ in range(10):
            program.spend(12 * MS, 20)
            run_validation_step(program, 4 * MS)
    (finding,) = program.explain()["findings"]
    assert (finding["cause"], finding["site"]) == ("host-gap", "app.cu:20")
    assert finding["saving_ms"] == approx(40 * 12, rel=0.02)


def test_workers_must_keep_up_with_training_alone(program):
    for _ in range(4):
        for _ in range(40):
            run_training_step(program, 22 * MS)
        for _ in range(10):
            run_validation_step(program, 60 * MS)
    assert program.explain()["findings"][0]["metrics"]["recommended_workers"] == 5
