"""Steps that outlast a segment of the graph, and launches behind a long backlog."""

import pytest
from pytest import approx
from simulated_program import SimulatedProgram
from synthetic import MS, US

LAUNCH_COUNT, KERNEL_NS = 660_000, 10 * US  # a segment holds about 520,000


def test_step_that_spans_two_segments_counts_once(tmp_path):
    program = SimulatedProgram(tmp_path / "app.cuwhy")
    start, total_ns = program.now, LAUNCH_COUNT * KERNEL_NS
    program.run_kernel(KERNEL_NS, 10)
    copies = (
        f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {LAUNCH_COUNT - 1})"
    )
    program.db.executescript(f"""
        {copies} INSERT INTO calls(action, thread, stream, start_ns, duration_ns, bytes, object)
        SELECT action, thread, stream, start_ns + i * {KERNEL_NS}, duration_ns, 0, 0
        FROM n, (SELECT * FROM calls);
        {copies} INSERT INTO work(call, shape, start_ns, duration_ns, size)
        SELECT call + i, shape, start_ns + i * {KERNEL_NS}, duration_ns, size
        FROM n, (SELECT * FROM work)""")
    # The second segment is the end of the last step, and has no step of its own.
    for index in range(2):
        span = dict(start_ns=start + index * total_ns // 2, duration_ns=total_ns // 2)
        program.insert("spans", process=1, thread=1, kind="range", name="step", **span)
    program.now = start + total_ns
    breakdown = program.explain()["breakdown"]
    assert breakdown["step_count"] == 2 and len(breakdown["phases"]) == 1
    assert breakdown["step_median_ms"] == approx(total_ns / 2 / MS)
    assert breakdown["steady_ms"] == approx(total_ns / MS, abs=1)
    assert breakdown["gpus"][0]["compute_ms"] == approx(total_ns / MS, abs=1)


@pytest.mark.parametrize("backlog_ns, expected_count", [(0, 1), (500 * MS, 0)])
def test_slow_launch_is_a_stall_only_if_it_delays_the_gpu(tmp_path, backlog_ns, expected_count):
    program = SimulatedProgram(tmp_path / "app.cuwhy")
    program.run_kernel(backlog_ns + US, 5, "prologue")
    kernel = program.intern("kernels", name="update", symbol="update", debug=0)
    for index in range(6000):
        ns = 10 * MS if index % 300 == 299 else 5 * US
        call = program.call("launch", "launch", 10, ns, program.default_stream, kernel=kernel)
        program.queue_work(call, program.default_stream, "kernel", 990 * US, 1024, kernel=kernel)
        program.now += MS
    causes = [finding["cause"] for finding in program.explain()["findings"]]
    assert causes.count("periodic-stall") == expected_count
