"""Waiting for processes, killing them, and finding them in /proc."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"the condition was not met within {timeout_s} s"
        time.sleep(0.005)


def kill_process_group(process):
    """Returns the exit status of `process`, which leads the group."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    return process.wait()


def get_process_state(pid):
    """The state letter of ps(1), with "Z" also for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def list_children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def wait_for_helpers(launcher_pid, is_run):
    """Returns the pids of the launcher's helper processes by name, once they are all set up."""
    names = ["group-monitor", "run-collector"][: 1 + is_run]

    def find_children():
        return {
            Path(f"/proc/{pid}/comm").read_text().strip(): pid
            for pid in list_children(launcher_pid)
        }

    wait_until(lambda: set(names) <= set(find_children()))
    return {name: pid for name, pid in find_children().items() if name in names}
