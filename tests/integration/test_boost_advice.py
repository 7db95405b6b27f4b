"""What `alloc-in-loop` says that `cuwhy boost` would save."""

import pytest
from harness import cuwhy_json
from synthetic import MS, US

MIB = 1 << 20
COUNT = 30
# An allocation takes 200 us and a free 100 us. Each takes 2 us from the cache.
PAIR_SAVING_MS = 0.296


def get_boost_saving_ms(recording, api, memory, size_step=0, size=MIB):
    for index in range(COUNT):
        size += size_step
        recording.call(api, "allocate", 5, 200 * US, size=size, target=index + 1, memory=memory)
        recording.call("cudaFree", "free", 6, 100 * US, target=index + 1)
    findings = cuwhy_json("explain", recording.save())["findings"]
    [finding] = [finding for finding in findings if finding["cause"] == "alloc-in-loop"]
    saving_ms = finding["metrics"].get("boost_saving_ms")
    assert ("`cuwhy boost` reuses freed memory" in finding["fix"]) == (saving_ms is not None)
    return saving_ms


@pytest.mark.parametrize(
    "api, memory, size, miss_count",
    [
        ("cudaMalloc", "device", MIB, 3),
        ("cudaMalloc", "device", 2 * MIB, 2),
        ("cudaMallocArray", "device", 0, 2),
        ("cudaHostAlloc", "pinned", MIB, 3),
        ("cudaHostAlloc", "pinned", 2 * MIB, 1),
    ],
)
def test_saving_counts_the_cache_hits(recording, api, memory, size, miss_count):
    saving_ms = get_boost_saving_ms(recording, api, memory, size=size)
    assert saving_ms == pytest.approx((COUNT - miss_count) * PAIR_SAVING_MS)


@pytest.mark.parametrize(
    "api, memory, options",
    [
        ("cudaMalloc", "device", {"size_step": 512}),
        ("cudaMalloc", "device", {"size": 5 << 30}),
        ("cudaMallocAsync", "device", {}),
        ("cudaMallocManaged", "managed", {}),
        ("cuMemCreate", "device", {}),
        ("cudaHostRegister", "pinned", {}),
    ],
)
def test_no_advice_for_allocations_that_the_cache_misses(recording, api, memory, options):
    assert get_boost_saving_ms(recording, api, memory, **options) is None


def test_no_advice_after_the_cache_has_drained(recording):
    for index in range(COUNT):
        recording.call(
            "cudaHostAlloc", "allocate", 5, 900 * MS, size=MIB, target=index + 1, memory="pinned"
        )
        recording.call("cudaFreeHost", "free", 6, 100 * MS, target=index + 1)
        recording.now += 1100 * MS
    findings = cuwhy_json("explain", recording.save())["findings"]
    [finding] = [finding for finding in findings if finding["cause"] == "alloc-in-loop"]
    assert "boost" not in finding["fix"]
