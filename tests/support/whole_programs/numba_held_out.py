"""Held-out programs with Numba CUDA kernels."""

import contextlib
import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import cuda
from numba_programs import BLOCK_COUNT, BLOCK_SIZE, create_states, iterate_map
from timed_loop import iterate_steps, run_programs


@contextlib.contextmanager
def verify_archive(thread_count):
    """Hashes blocks without the GIL, on the four cores that a batch job shares with the caller."""
    block, cores = bytes(1 << 22), os.sched_getaffinity(0)
    barrier, stop_event = threading.Barrier(thread_count + 1), threading.Event()

    def hash_blocks():
        barrier.wait()
        while not stop_event.is_set():
            hashlib.sha3_256(block).digest()

    os.sched_setaffinity(0, sorted(cores)[::2][-4:])
    with ThreadPoolExecutor(thread_count) as executor:
        for _ in range(thread_count):
            executor.submit(hash_blocks)
        barrier.wait()
        try:
            yield
        finally:
            stop_event.set()
            os.sched_setaffinity(0, cores)


def run_hashing_pool(fixed):
    """A pool of 24 threads shares four cores with the solver's thread. Fix: two threads."""
    states, growth = create_states(), np.float32(3.7)
    for _ in iterate_steps(cuda.synchronize, 100, background=verify_archive(2 if fixed else 24)):
        # The thread can be preempted in either call.
        iterate_map[BLOCK_COUNT, BLOCK_SIZE](states, growth, 3000)  # hashing_pool
        cuda.synchronize()  # hashing_pool


if __name__ == "__main__":
    run_programs(globals())
