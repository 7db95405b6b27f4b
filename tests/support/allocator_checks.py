"""Checks of the allocator that hold on the fake driver and on a real one alike."""

import re
from difflib import unified_diff

from copy_checks import run
from harness import BUILD

PROGRAMS = BUILD / "tests" / "allocator"
CASES = PROGRAMS / "allocation_cases"
COMMON_CASES = [
    "loops",
    "distinct_sizes",
    "free_waits",
    "use_after_free",
    "textures",
    "invalid_calls",
    "exports",
    "out_of_memory",
    "cache_bound",
    "memory_query",
    "idle_drain",
    "oversized_allocation",
    "blocked_release",
    "detach",
    "capture",
    "reset",
    "second_context",
    "pinned_attributes",
]


def count_reused(done):
    match = re.search(r"reused ([\d,]+) allocation", done.stderr)
    return int(match[1].replace(",", "")) if match else 0


def count_huge_page_buffers(done):
    match = re.search(r"pinned ([\d,]+) buffers? with huge pages", done.stderr)
    return int(match[1].replace(",", "")) if match else 0


def check_same_output(*command, env):
    """Runs the command bare and under boost, and returns the boosted run."""
    bare, boosted = run(*command, env=env), run(*command, env=env, boost=True)
    differences = unified_diff(bare.stdout.splitlines(), boosted.stdout.splitlines(), lineterm="")
    assert bare.stdout and boosted.stdout == bare.stdout, "\n".join(differences)
    return boosted


def check_random_allocations(route, seed, operation_count, thread_count, env):
    command = (PROGRAMS / "random_allocations", route, seed, operation_count, thread_count)
    if route == "api":
        assert run(*command, env=env).stdout.startswith(f"operations={operation_count} ")
    else:
        assert count_reused(check_same_output(*command, env=env)) > operation_count / 50
