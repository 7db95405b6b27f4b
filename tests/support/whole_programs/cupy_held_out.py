"""Held-out simulations in CuPy that write output."""

import queue
import tempfile
import threading
import time

import cupy
import numpy as np
from cupy.cuda.runtime import deviceSynchronize
from timed_loop import iterate_steps, run_programs

SIDE = 8192
DIFFUSION_SOURCE = """
extern "C" __global__ void diffuse_heat(const float *source, float *target, int side)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x, mask = side * side - 1;
    target[index] = 0.25f * (source[(index - 1) & mask] + source[(index + 1) & mask] +
                             source[(index - side) & mask] + source[(index + side) & mask]);
}
"""


class HeatSolver:
    def __init__(self):
        self.kernel = cupy.RawKernel(DIFFUSION_SOURCE, "diffuse_heat")
        self.field = cupy.arange(SIDE * SIDE, dtype=cupy.float32).reshape(SIDE, SIDE)
        self.scratch = cupy.empty_like(self.field)

    def compute_snapshot(self):
        """Runs for about 4 ms of an H100, and returns a downsampled field on the host."""
        for _ in range(14):
            self.kernel((SIDE * SIDE // 256,), (256,), (self.field, self.scratch, np.int32(SIDE)))
            self.field, self.scratch = self.scratch, self.field
        return cupy.ascontiguousarray(self.field[::50, ::50]).get()


def run_text_snapshots(fixed):
    """Each snapshot is formatted as text. Fix: a binary format."""
    solver = HeatSolver()
    with tempfile.TemporaryFile() as output:
        for _ in iterate_steps(deviceSynchronize):
            snapshot = solver.compute_snapshot()
            if fixed:
                np.save(output, snapshot)
            else:
                np.savetxt(output, snapshot)  # text_snapshots


def run_upload_queue(fixed):
    """One uploader thread drains a bounded queue too slowly. Fix: eight uploaders."""
    solver, snapshots = HeatSolver(), queue.Queue(maxsize=2)

    def upload_snapshots():
        while True:
            snapshots.get()
            time.sleep(0.016)  # The latency of an object store.

    for _ in range(8 if fixed else 1):
        threading.Thread(target=upload_snapshots, daemon=True).start()
    for _ in iterate_steps(deviceSynchronize, 28, warmup_count=4):
        snapshot = solver.compute_snapshot()
        snapshots.put(snapshot)  # upload_queue


if __name__ == "__main__":
    run_programs(globals())
