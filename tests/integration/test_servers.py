"""The saving of a server's finding, which depends on what decides when requests arrive."""

import random

import pytest
from pytest import approx
from simulated_program import SimulatedProgram
from synthetic import MS, US

REQUEST_COUNT, PERIOD_NS, HOST_NS = 60, 40 * MS, 20 * MS


def serve_requests(path, client, host_ns):
    """Returns the program and its duration in ms.

    A "remote" client has no samples, and a "paced" one keeps to a schedule like a remote one. A
    "thinking" client sends each request a while after the previous reply.
    """
    program, rng = SimulatedProgram(path), random.Random(1)
    thread = program.add_thread(in_child=True) if client != "remote" else None
    for index in range(1, REQUEST_COUNT + 1):
        arrival = program.now + 15 * MS if client == "thinking" else index * PERIOD_NS
        if thread:
            program.add_sample(thread, program.now, arrival - program.now, 50, "sleep")
        program.spend(arrival - program.now, 9, "ipc")
        program.spend(host_ns + rng.randrange(300) * US, 10)
        program.run_kernel(4 * MS, 11)
        program.synchronize(12)
        if thread:
            program.add_sample(thread, arrival, program.now - arrival, 51, "ipc")
    return program, program.now / MS


@pytest.mark.parametrize("client", ["remote", "paced", "thinking"])
def test_saving_is_what_the_run_gains(tmp_path, client):
    slow, slow_ms = serve_requests(tmp_path / "slow", client, HOST_NS)
    _, fixed_ms = serve_requests(tmp_path / "fixed", client, 0)
    (finding,) = slow.explain()["findings"]
    assert (finding["cause"], finding["site"]) == ("host-gap", "app.cu:10")
    assert finding["saving_ms"] == approx(slow_ms - fixed_ms, rel=0.1)
    assert finding["speedup"] == approx(slow_ms / fixed_ms, rel=0.05)
    if client == "thinking":
        assert "latency_saving_ms" not in finding["metrics"]
    else:
        assert finding["metrics"]["latency_saving_ms"] == approx(HOST_NS / MS, rel=0.05)
        assert finding["evidence"].count("then waits longer for the next request") == 1
