"""Every total of `explain` equals a brute-force computation, on seeded random recordings."""

import random
from collections import defaultdict
from dataclasses import dataclass, field

import pytest
from harness import cuwhy_json
from pytest import approx
from synthetic import US, Recording

KERNELS = ["gemm", "softmax", "ncclDevKernel_AllReduce"]
ROUTES = [("h2d", "pinned"), ("h2d", "pageable"), ("d2h", "pinned"), ("d2d", "device")]
# The line, kind and largest number of GPU operations of each API function.
APIS = {
    "cudaLaunchKernel": (1, "launch", 1),
    "cudaGraphLaunch": (2, "graph-launch", 6),
    "cudaMemcpyAsync": (3, "copy", 1),
    "cudaMemcpy": (4, "copy", 1),
    "cudaMemsetAsync": (5, "memset", 1),
    "cudaStreamSynchronize": (6, "sync-stream", 0),
}


@dataclass
class Work:
    """Times are in microseconds, here and in Call."""

    kind: str
    name: str | tuple[str, str]  # of a kernel, or a copy's direction and memory
    gpu: int
    ticks: range
    size: int


@dataclass
class Call:
    api: str
    rank: int
    thread: int
    ticks: range
    work: list[Work] = field(default_factory=list)


def generate_call(rng, rank, thread, start, gpu):
    api = rng.choice(list(APIS))
    _, kind, max_work_count = APIS[api]
    call = Call(api, rank, thread, range(start, start + rng.choice([2, 5, 40, 900])))
    for _ in range(rng.randint(min(1, max_work_count), max_work_count)):
        work_kind = rng.choice(["kernel", "kernel", "copy"]) if max_work_count > 1 else kind
        work_kind = "kernel" if work_kind == "launch" else work_kind
        name = rng.choice(KERNELS if work_kind == "kernel" else ROUTES)
        work_start = start + rng.choice([1, 10, 300, 4000]) + rng.randrange(50)
        ticks = range(work_start, work_start + rng.choice([1, 8, 60, 700]))
        call.work.append(Work(work_kind, name, gpu, ticks, rng.choice([4, 1 << 12, 1 << 20])))
    call.work.sort(key=lambda work: work.ticks.stop)
    return call


def write_call(recording, call, stream):
    line, kind, _ = APIS[call.api]
    recording.now, recording.thread = call.ticks.start * US, call.thread
    facts = dict(size=call.work[0].size, direction=call.work[0].name[0]) if kind == "copy" else {}
    call_id = recording.call(call.api, kind, line, len(call.ticks) * US, stream, **facts)
    for work in call.work:
        shape = {"gpu": work.gpu}
        if work.kind == "kernel":
            shape["kernel"] = recording.intern("kernels", name=work.name, symbol=work.name, debug=0)
        elif work.kind == "copy":
            shape["direction"], shape["memory"] = work.name
        start, duration = work.ticks.start * US, len(work.ticks) * US
        recording.work(call_id, work.kind, start, duration, work.size, **shape)


def generate_recording(rng, path):
    """Returns its calls and its ranges. Up to three ranks share two GPUs."""
    recording, calls, ranges = Recording(path), [], []
    recording.clone_row("gpus", ordinal=1, pci_address="0000:ff:00.0")
    for rank in range(rng.randint(1, 3)):
        process = recording.clone_row("processes", pid=100 + rank, rank=rank, ranks=3)
        contexts = {gpu: recording.insert("contexts", process=process, gpu=gpu) for gpu in (1, 2)}
        streams = [
            (gpu, recording.insert("streams", context=context, kind=kind))
            for gpu, context in contexts.items()
            for kind in ("legacy", "blocking", "non-blocking")
        ]
        own_calls = []
        for tid in range(rng.randint(1, 3)):
            thread, now = recording.insert("threads", process=process, tid=tid + 1), 0
            for _ in range(40):
                gpu, stream = rng.choice(streams)
                call = generate_call(rng, rank, thread, now + rng.randrange(1, 200), gpu)
                own_calls.append((call, stream))
                now = call.ticks.stop
            for name in rng.choices("abc", k=6):
                ticks = range(*sorted(rng.sample(range(now), 2)))
                ranges.append((name, thread, ticks))
                times = dict(start_ns=ticks.start * US, duration_ns=len(ticks) * US)
                span = dict(process=process, thread=thread, kind="range", name=name, value=0)
                recording.insert("spans", **span, **times)
        for call, stream in sorted(own_calls, key=lambda pair: pair[0].ticks.start):
            write_call(recording, call, stream)
            calls.append(call)
    recording.save()
    return calls, ranges


def get_union_ms(work_list):
    return len({(work.gpu, tick) for work in work_list for tick in work.ticks}) / 1000


def sum_rows(rows):
    """Adds up the values of (key, values) pairs by key."""
    grouped = defaultdict(list)
    for key, values in rows:
        grouped[key].append(values)
    return {key: list(map(sum, zip(*rows, strict=True))) for key, rows in grouped.items()}


def assert_totals(table, keys, values, expected_rows):
    actual = sum_rows((tuple(row[k] for k in keys), [row[v] or 0 for v in values]) for row in table)
    assert actual == {key: approx(sums) for key, sums in sum_rows(expected_rows).items()}


@pytest.mark.parametrize("seed", range(25))
def test_totals_equal_brute_force(seed, tmp_path):
    calls, ranges = generate_recording(random.Random(seed), tmp_path / "random.cuwhy")
    report = cuwhy_json("explain", tmp_path / "random.cuwhy")
    all_work = [work for call in calls for work in call.work]

    assert report["calls"] == len(calls)
    assert report["host_ms"] == approx(sum(len(call.ticks) for call in calls) / 1000)
    assert report["gpu_busy_ms"] == approx(get_union_ms(all_work))
    for gpu, row in zip((1, 2), report["gpus"], strict=True):
        own = [work for work in all_work if work.gpu == gpu]
        kernels = [work for work in own if work.kind == "kernel"]
        busy, kernel = get_union_ms(own), get_union_ms(kernels)
        compute = get_union_ms(work for work in kernels if "nccl" not in work.name)
        span = (max(w.ticks.stop for w in own) - min(w.ticks.start for w in own)) / 1000
        expected = dict(active_ms=span, busy_ms=busy, idle_ms=span - busy, compute_ms=compute)
        expected.update(exposed_communication_ms=kernel - compute, exposed_copy_ms=busy - kernel)
        assert {key: row[key] for key in expected} == approx(expected)
    assert {row["rank"]: row["gpu_busy_ms"] for row in report["ranks"]} == {
        rank: approx(get_union_ms(w for call in calls if call.rank == rank for w in call.work))
        for rank in {call.rank for call in calls}
    }

    kernel_rows = [
        ((w.name,), [1, len(w.ticks) / 1000, max(0, w.ticks.start - call.ticks.stop) / 1000])
        for call in calls
        for w in call.work
        if w.kind == "kernel"
    ]
    assert_totals(report["kernels"], ["name"], ["count", "gpu_ms", "queue_ms"], kernel_rows)
    copy_rows = [(w.name, [1, w.size, len(w.ticks) / 1000]) for w in all_work if w.kind == "copy"]
    copy_keys = ["direction", "memory"]
    assert_totals(report["copies"], copy_keys, ["count", "bytes", "gpu_ms"], copy_rows)
    kinds = ["kernel", "copy", "memset"]
    line_rows = [
        (
            (f"app.cu:{APIS[call.api][0]}",),
            [1, len(w.ticks) / 1000, *((w.kind == kind) * len(w.ticks) / 1000 for kind in kinds)],
        )
        for call in calls
        for w in call.work
    ]
    line_values = ["count", "gpu_ms", *(f"{kind}_ms" for kind in kinds)]
    assert_totals(report["lines"], ["site"], line_values, line_rows)
    for key, table in ("kernel_ms", "kernels"), ("copy_ms", "copies"):
        expected_ms = sum(row["gpu_ms"] for row in report[table])
        assert sum(line[key] for line in report["lines"]) == approx(expected_ms)
    site_rows = [((c.api,), [1, len(c.ticks) / 1000, get_union_ms(c.work)]) for c in calls]
    assert_totals(report["sites"], ["call"], ["count", "host_ms", "gpu_ms"], site_rows)
    for site in report["sites"]:
        assert sum(part["time_ms"] for part in site["parts"]) == approx(site["host_ms"], rel=1e-4)
    range_rows, counted_ticks = [], defaultdict(set)
    for name, thread, all_ticks in ranges:
        ticks = set(all_ticks) - counted_ticks[name, thread]
        counted_ticks[name, thread] |= ticks
        inside = [call for call in calls if call.thread == thread and call.ticks.start in ticks]
        gpu_ms = sum(get_union_ms(call.work) for call in inside)
        range_rows.append(((name,), [1, len(ticks) / 1000, gpu_ms]))
    assert_totals(report["ranges"], ["name"], ["count", "host_ms", "gpu_ms"], range_rows)
