"""Records and times the programs of whole_program_table.py, and skips what is already done.

The output directory gets NAME.cuwhy and NAME.log for each program, and bare-SOURCE.log with the
step times of the slow and fixed variants without cuwhy.

Programs start in groups. Each inherits a shared lock on one file, which it upgrades for its timed
loop: no loop starts until the whole group is set up, and loops run one at a time.
"""

import contextlib
import fcntl
import math
import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from case_recorder import SINGLE_THREAD_ENV, is_installed
from harness import CUWHY
from processes import kill_process_group

# A program that waits for the lock holds 1 to 2 GB of GPU memory.
GROUP_SIZE = min(22, 2 * len(os.sched_getaffinity(0)))
GROUP_TIMEOUT_S = 300
ENVIRONMENT = {
    **SINGLE_THREAD_ENV,
    "CUWHY_GPU_LOCK_FD": "0",
    "HF_HUB_OFFLINE": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false",  # Saves seconds of tuning in set-up.
}
STEP_TIME = re.compile(r"^(\w+):(\w+) step_count=\d+ step_ms=([\d.]+)$", re.MULTILINE)


def get_recording_path(program, output_directory):
    return output_directory / f"{program.name}.cuwhy"


def read_step_times(output_directory, pattern="bare-*.log"):
    """The mean step time in ms, by program name and variant."""
    text = "\n".join(path.read_text(errors="replace") for path in output_directory.glob(pattern))
    return {(name, variant): float(step_ms) for name, variant, step_ms in STEP_TIME.findall(text)}


def start_process(command, log_path, lock_path):
    with open(lock_path) as lock, open(log_path, "a") as log:
        fcntl.flock(lock, fcntl.LOCK_SH)
        return subprocess.Popen(
            command,
            env={**os.environ, **ENVIRONMENT},
            stdin=lock,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def run_group(commands, deadline):
    """Runs commands, a dict by log path, until the monotonic time deadline. Returns statuses."""
    start = time.monotonic()
    deadline = min(deadline, start + GROUP_TIMEOUT_S)

    def wait_for_process(log_path, process):
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        # Also ends orphaned workers, which would keep the lock.
        status = kill_process_group(process)
        print(f"{time.monotonic() - start:5.1f} s  {log_path.stem}: status {status}", flush=True)
        return status

    with tempfile.NamedTemporaryFile() as lock, ThreadPoolExecutor(len(commands)) as executor:
        fcntl.flock(lock, fcntl.LOCK_SH)  # No loop starts before every process has its lock.
        processes = [start_process(command, log, lock.name) for log, command in commands.items()]
        fcntl.flock(lock, fcntl.LOCK_UN)
        try:
            return list(executor.map(wait_for_process, commands, processes))
        except KeyboardInterrupt:
            for process in processes:
                kill_process_group(process)
            raise


def record_programs(programs, output_directory, deadline=math.inf, run_options=()):
    """Records each slow or efficient variant. The recording of a failed run is NAME.incomplete."""
    group_size = 1 if "--kernels" in run_options else GROUP_SIZE  # A GPU has one counter session.
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = {program: get_recording_path(program, output_directory) for program in programs}
    pending = [
        program for program in programs if is_installed(program) and not paths[program].exists()
    ]
    while pending and time.monotonic() < deadline:
        group, pending, commands = pending[:group_size], pending[group_size:], {}
        for program in group:
            log_path = paths[program].with_suffix(".log")
            incomplete_path = paths[program].with_suffix(".incomplete")
            log_path.unlink(missing_ok=True)
            incomplete_path.unlink(missing_ok=True)
            run = f"{program.name}:{'slow' if program.cause else 'efficient'}"
            recorder = [CUWHY, "run", *run_options, "-o", incomplete_path, "--"]
            commands[log_path] = [*recorder, *program.command, run]
        for program, status in zip(group, run_group(commands, deadline), strict=True):
            incomplete_path = paths[program].with_suffix(".incomplete")
            if status == 0 and incomplete_path.exists():
                incomplete_path.rename(paths[program])


def time_programs(programs, output_directory, deadline=math.inf):
    """Times both variants of each slow program without cuwhy, in one process per source file."""
    output_directory.mkdir(parents=True, exist_ok=True)
    step_times = read_step_times(output_directory)
    pending = [
        (program, variant)
        for program in programs
        for variant in ("slow", "fixed")
        if program.cause and is_installed(program) and (program.name, variant) not in step_times
    ]
    while pending and time.monotonic() < deadline:
        commands = {}
        for program, variant in pending:
            log_path = output_directory / f"bare-{program.source.stem}.log"
            commands.setdefault(log_path, program.command).append(f"{program.name}:{variant}")
        run_group(commands, deadline)
        # A process ends at its first failed run. Drop that run, and repeat those after it.
        step_times = read_step_times(output_directory)
        pending = [run for run in pending if (run[0].name, run[1]) not in step_times]
        failed_runs = {run[0].source: run for run in reversed(pending)}
        pending = [run for run in pending if run not in failed_runs.values()]
