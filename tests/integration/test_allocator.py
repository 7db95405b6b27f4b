"""The caching allocator under `cuwhy boost`, in libcuwhy and in Python, on the fake driver."""

import mmap
import re
import sys
from pathlib import Path

import allocator_checks as checks
import pytest
from allocator_checks import CASES, PROGRAMS, count_huge_page_buffers, count_reused
from copy_checks import run
from harness import BUILD, CUWHY, FAKE, cuwhy, cuwhy_json, preloads

ENV = {
    **FAKE,
    "FAKE_CUDA_MEMORY_MIB": "1024",
    "FAKE_CUDA_DEVICES": "2",
    "FAKE_CUDA_EXCLUSIVE_FREE": "1",
}
MADV_COLLAPSE = 25


def has_huge_pages():
    try:
        mmap.mmap(-1, 1).madvise(MADV_COLLAPSE, 0, 0)
        return "[never]" not in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text()
    except OSError:
        return False


@pytest.mark.parametrize(
    "case",
    [*checks.COMMON_CASES, "destroyed_array", "peer_access", "blocked_context", "kernel_fault"],
)
def test_boost_does_not_change_the_drivers_answers(case):
    done = checks.check_same_output(CASES, case, env=ENV)
    assert done.stdout.endswith(f"{case}: done\n")
    assert (count_reused(done) == 0) == (case in ("distinct_sizes", "pinned_attributes"))


# Each allocation needs one cuCtxGetCurrent, and the cache serves 1,024 of the small buffers.
@pytest.mark.parametrize(
    "case, max_ratio",
    [("many_small_buffers", 2.2), ("distinct_pinned_buffers", 1.6), ("two_contexts", 1.01)],
)
def test_boost_adds_few_driver_calls_where_it_cannot_gain(case, max_ratio):
    bare, boosted = (
        int(run(PROGRAMS / "allocation_overhead", case, env=ENV, boost=boost).stdout)
        for boost in (False, True)
    )
    assert boosted < max_ratio * bare


def test_threads_never_run_out_of_memory_because_of_the_cache():
    env = {**ENV, "FAKE_CUDA_MEMORY_MIB": "64"}
    assert count_reused(checks.check_same_output(CASES, "concurrent_pressure", env=env)) > 100


def test_out_of_memory_returns_while_the_gpu_waits_for_the_caller():
    env = {**ENV, "CUWHY_RELEASE_TIMEOUT_S": "0.5"}
    done = checks.check_same_output(CASES, "allocation_until_failure", env=env)
    assert "1 call needed boost's cached memory and timed out" in done.stderr


def test_each_kind_is_reused():
    assert 3 * 30 < count_reused(run(CASES, "loops", env=ENV, boost=True)) < 4 * 30


@pytest.mark.parametrize(
    "env", [{"FAKE_CUDA_VERSION": "12040"}, {"FAKE_CUDA_FAIL": "cuCtxSynchronize:999"}]
)
def test_nothing_is_cached_without_a_way_to_wait(env):
    assert count_reused(checks.check_same_output(CASES, "loops", env={**ENV, **env})) == 0


@pytest.mark.skipif(not has_huge_pages(), reason="needs MADV_COLLAPSE")
def test_huge_pages_are_used_except_where_they_would_differ():
    def count_buffers(env):
        done = run(CASES, "pinned_attributes", env={**ENV, **env}, boost=True)
        return count_huge_page_buffers(done)

    assert count_buffers({}) == 4  # of 5: write-combined memory is the driver's
    assert count_buffers({"FAKE_CUDA_COHERENT": "1"}) == 0
    assert count_buffers({"FAKE_CUDA_FAIL": "cuMemHostRegister:2"}) == 0


@pytest.mark.skipif(not has_huge_pages(), reason="needs MADV_COLLAPSE")
def test_a_forked_child_shares_pinned_memory_and_cannot_use_the_cache():
    done = run(CASES, "fork", env=ENV, boost=True)
    assert re.findall(r"= (\d+)", done.stdout) == ["0", "2", str(255 - 7), "0"]


@pytest.mark.parametrize(
    "route, seed, thread_count", [("driver", 1, 1), ("driver", 2, 4), ("api", 3, 1), ("api", 4, 4)]
)
def test_random_allocations(route, seed, thread_count):
    checks.check_random_allocations(route, seed, 2000, thread_count, FAKE)


@pytest.mark.parametrize("route, error", [("driver", 2), ("driver", 999), ("api", 999)])
def test_a_failure_at_each_driver_call(route, error):
    done = run(PROGRAMS / "allocation_failures", route, error, env=FAKE, boost=route == "driver")
    assert int(done.stdout.removeprefix("injections=")) > 200


def test_run_records_each_boosted_allocation_once(tmp_path):
    def count_calls(*command):
        recording = tmp_path / "run.cuwhy"
        done = cuwhy("run", "--force", "-o", recording, "--", *command, CASES, "loops", env=ENV)
        sites = cuwhy_json("explain", recording)["sites"]
        return sorted((site["call"], site["count"]) for site in sites), count_reused(done)

    (bare, _), (boosted, reused_count) = count_calls(), count_calls(CUWHY, "boost", "--")
    assert boosted == bare and ("cuMemAlloc", 30) in bare and reused_count > 0


PYTHON_PROGRAM = """
import copy, ctypes, os, pytest, cuwhy
count_pinned_bytes = ctypes.CDLL("libcuda.so.1").fake_cuda_pinned_bytes
for nbytes in (2 << 20, 20 << 20):
    view = cuwhy.allocate_pinned(nbytes)
    view[-1] = 7
    last_byte = view[-1:]
    assert (len(view), view.format) == (nbytes, "B")
    del view
    cuwhy.empty_cache()
    assert count_pinned_bytes() == nbytes and last_byte[0] == 7
    del last_byte
    assert count_pinned_bytes() == nbytes
    view = cuwhy.allocate_pinned(nbytes)
    assert count_pinned_bytes() == nbytes and view[-1] == 7
    del view
    cuwhy.empty_cache()
    assert count_pinned_bytes() == 0

# The fake has 1 GiB, so this fails unless freed and cached buffers return to the driver.
for nbytes in [100 << 20] * 20 + [1000 << 20]:
    assert cuwhy.allocate_device(nbytes).__cuda_array_interface__["shape"] == (nbytes,)
with pytest.raises(cuwhy.Error, match="cannot allocate 2147483648 bytes"):
    cuwhy.allocate_device(2 << 30)
with pytest.raises(ValueError, match="nbytes must be positive, not -1"):
    cuwhy.allocate_pinned(-1)
with pytest.raises(TypeError, match="cannot be copied"):
    copy.copy(cuwhy.allocate_device(1))
if os.fork() == 0:
    with pytest.raises(cuwhy.Error, match="forked child"):
        cuwhy.allocate_pinned(1)
    os._exit(0)
print(os.wait()[1])
"""


def test_python_buffers():
    env = {**ENV, **preloads(), "PYTHONPATH": str(BUILD / "python")}
    assert run(sys.executable, "-c", PYTHON_PROGRAM, env=env).stdout == "0\n"
