import sys

import allocator_checks as checks
import pytest
from copy_checks import run
from harness import BUILD, ROOT


def test_boost_does_not_change_the_drivers_answers():
    cases = (*checks.COMMON_CASES, "fork", "kernel_fault")
    assert checks.count_reused(checks.check_same_output(checks.CASES, *cases, env={})) > 100


@pytest.mark.parametrize("route, seed, thread_count", [("driver", 1, 4), ("api", 2, 4)])
def test_random_allocations(route, seed, thread_count):
    checks.check_random_allocations(route, seed, 2000, thread_count, {})


def test_training_is_bit_identical_under_boost():
    pytest.importorskip("torch")
    script = ROOT / "tests" / "support" / "allocator" / "training.py"
    assert checks.count_reused(checks.check_same_output(sys.executable, script, env={})) > 40


def test_python_buffers_work_with_cupy():
    pytest.importorskip("cupy")
    program = """
import cupy, cuwhy, numpy
host = numpy.frombuffer(cuwhy.allocate_pinned(32 << 20), numpy.uint8)
host[:] = 3
device = cupy.asarray(cuwhy.allocate_device(32 << 20))
cuwhy.copy(device, host)
print(cupy.cuda.runtime.pointerGetAttributes(host.ctypes.data).type, device.get().sum() >> 20)
"""
    env = {"PYTHONPATH": str(BUILD / "python")}
    assert run(sys.executable, "-c", program, env=env).stdout == "1 96\n"
