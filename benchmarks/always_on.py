"""How much recording slows a launch-bound PyTorch loop and a CUDA-graph decode loop.

All variants run at once and take short turns, so that drift affects them alike. The schedule of
windows is scaled to keep the traced share of a long run. The first window, which a run pays for
once, ends in the warm-up. "cuwhy, traced" stays in that window, as a short program does.
"""

import math
import os
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from common import Command, Row, make_parser, print_report, wrap_with_cuwhy

# isort: split
from processes import kill_process_group

LIMIT_PERCENT = 1.0
WINDOW_RECORDS, PERIOD_MS, SPEED_UP = 1 << 17, 30_000, 30
TURN_S, WARM_UP_S, TIMEOUT_S, TURN_TIMEOUT_S = 0.03, 0.1, 30, 5
NSYS_OPTIONS = ["profile", "-t", "cuda", "--python-sampling=true"]

# Makes a command line from the loop's, given an empty directory for what it writes.
Wrapper = Callable[[Command, Path], Command]


def make_wrappers(repeats: int, nsys: Path | None, peers: list[str]) -> dict[str, Wrapper]:
    def record(*settings: str, options: tuple[str, ...] = ()) -> Wrapper:
        def wrap_loop(loop: Command, directory: Path) -> Command:
            # A process runs for only its share of each period.
            period_ms = PERIOD_MS * len(wrappers) * repeats // SPEED_UP
            count = WINDOW_RECORDS // SPEED_UP
            schedule = f"CUWHY_WINDOWS={count},{count},{period_ms}"
            return ["env", schedule, *settings, *wrap_with_cuwhy(loop, directory, *options)]

        return wrap_loop

    def prefix_loop(prefix: str) -> Wrapper:
        return lambda loop, _: [*shlex.split(prefix), *loop]

    wrappers: dict[str, Wrapper] = {
        "bare": lambda loop, _: loop,
        "cuwhy": record(),
        "cuwhy, detached": record("CUWHY_DETACH=1"),
        "cuwhy, traced": record(f"CUWHY_WINDOWS={1 << 23},{WINDOW_RECORDS},{PERIOD_MS}"),
        "cuwhy --light": record(options=("--light",)),
        "torch.profiler": lambda loop, _: [*loop, "--profile"],
        **{Path(shlex.split(peer)[0]).name: prefix_loop(peer) for peer in peers},
    }
    if nsys:
        profiler: Command = [nsys, *NSYS_OPTIONS]
        wrappers["nsys"] = lambda loop, directory: [*profiler, "-o", directory / "run", *loop]
    return wrappers


def start_loop(wrapper: Wrapper, stack: ExitStack) -> socket.socket:
    """Returns the socket to which the loop will connect."""
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    path = str(directory / "socket")
    server = stack.enter_context(socket.create_server(path, family=socket.AF_UNIX))
    loop: Command = [sys.executable, Path(__file__).with_name("always_on_loop.py"), path]
    environment = os.environ | {"TMPDIR": str(directory), "OMP_NUM_THREADS": "1"}
    process = subprocess.Popen(wrapper(loop, directory), env=environment, start_new_session=True)
    stack.callback(kill_process_group, process)
    return server


def accept_loops(servers: list[tuple[str, socket.socket]]) -> list[tuple[str, socket.socket]]:
    """Omits the variants that do not start."""
    loops, deadline = [], time.monotonic() + TIMEOUT_S
    for name, server in servers:
        server.settimeout(max(deadline - time.monotonic(), 0.1))
        try:
            loops.append((name, server.accept()[0]))
        except TimeoutError:
            print(f"{name} did not start within {TIMEOUT_S} s", file=sys.stderr)
    return loops


def take_turn(loop: socket.socket, mode: str, duration_s: float) -> float:
    """The mean step in microseconds, or NaN if the process has ended or hangs."""
    try:
        loop.settimeout(TURN_TIMEOUT_S)
        loop.sendall(f"{mode} {duration_s}\n".encode())
        return float(loop.recv(64))
    except (OSError, ValueError):
        loop.close()
        return math.nan


def measure_mode(loops: list[tuple[str, socket.socket]], mode: str, seconds: float) -> list[Row]:
    for _, loop in loops:
        take_turn(loop, mode, WARM_UP_S)
    rounds = [
        [take_turn(loop, mode, TURN_S) for _, loop in loops] for _ in range(round(seconds / TURN_S))
    ]
    turns_us: dict[str, list[tuple[float, ...]]] = {}
    for (name, _), turns in zip(loops, zip(*rounds, strict=True), strict=True):
        turns_us.setdefault(name, []).append(turns)

    def summarize_turns(name: str, summarize: Callable[[tuple[float, ...]], float]) -> list[float]:
        return [summarize(turns) for turns in turns_us[name]]

    def compute_slowdown(name: str, summarize: Callable[[tuple[float, ...]], float]) -> float:
        own_us, bare_us = (statistics.mean(summarize_turns(n, summarize)) for n in (name, "bare"))
        return (own_us / bare_us - 1) * 100

    # Turns have equal durations, so the harmonic mean is the mean step.
    mean = statistics.harmonic_mean
    return [
        {
            "loop": mode,
            "variant": name,
            "step_us": " ".join(f"{step_us:.0f}" for step_us in summarize_turns(name, mean)),
            "slowdown_%": compute_slowdown(name, mean),
            "median_turn_%": compute_slowdown(name, statistics.median),
            "met": compute_slowdown(name, mean) < LIMIT_PERCENT if name == "cuwhy" else None,
        }
        for name in turns_us
    ]


def main() -> None:
    parser = make_parser(__doc__, repeats=2)
    parser.add_argument("--seconds", type=float, default=2, help="for each process; default: 2")
    parser.add_argument("--nsys", type=Path, metavar="PATH", help="compare with this nsys")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="COMMAND",
        help="also run the loops under this prefix, such as the path of Graphsignal's runner",
    )
    options = parser.parse_args()
    wrappers = make_wrappers(options.repeats, options.nsys, options.peer)
    with ExitStack() as stack:
        names = list(wrappers) * options.repeats
        loops = accept_loops([(name, start_loop(wrappers[name], stack)) for name in names])
        rows = [
            row for mode in ("eager", "graph") for row in measure_mode(loops, mode, options.seconds)
        ]
        print_report({"always_on": rows}, options.json)
    sys.exit(1 if any(row["met"] is False for row in rows) else 0)


if __name__ == "__main__":
    main()
