"""always_on_loop.py SOCKET [--profile]: runs a small decoder whenever always_on.py requests it.

Eager, each of its kernels is shorter than its launch. As a graph it has 500 nodes.
"""

import contextlib
import os
import socket
import sys
import time

import torch

LAYER_COUNT, WIDTH = 100, 256


def main() -> None:
    model = torch.nn.ModuleList(
        torch.nn.Sequential(torch.nn.LayerNorm(WIDTH), torch.nn.Linear(WIDTH, WIDTH))
        for _ in range(LAYER_COUNT)
    ).cuda()
    state = torch.ones(1, WIDTH, device="cuda")

    def decode_token() -> None:
        hidden = state
        for layer in model:
            hidden = hidden * 0.5 + torch.tanh(layer(hidden))
        state.copy_(hidden)

    decode_token()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        decode_token()

    def time_steps(mode: str, duration_s: float) -> float:
        run_step = graph.replay if mode == "graph" else decode_token
        start, step_count = time.perf_counter(), 0
        while time.perf_counter() - start < duration_s:
            run_step()
            state[0, 0].item()
            step_count += 1
        return (time.perf_counter() - start) / step_count

    # Cores differ in speed, so all processes take their turns on the same one.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    profiler = torch.profiler.profile() if "--profile" in sys.argv else contextlib.nullcontext()
    with socket.socket(socket.AF_UNIX) as connection, profiler:
        connection.connect(sys.argv[1])
        for request in connection.makefile():
            mode, seconds = request.split()
            connection.sendall(b"%.3f\n" % (time_steps(mode, float(seconds)) * 1e6))
        os._exit(0)  # torch.profiler would take minutes to process its events.


if __name__ == "__main__":
    with torch.inference_mode():
        main()
