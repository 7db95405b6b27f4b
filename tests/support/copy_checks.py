"""Checks of the copy engine that hold on the fake driver and on a real one alike."""

import os
import re
import subprocess

from harness import BUILD, CUWHY

CASES = BUILD / "tests" / "copy" / "copy_cases"
RANDOM = BUILD / "tests" / "copy" / "random_copies"
CHECKPOINTS = BUILD / "tests" / "copy" / "checkpoint_copies"
STAGING_MODULE = BUILD / "tests" / "copy" / "libstaging_module.so"
# How much of each case the engine copies. It passes an unmapped, protected page to memcpy.
CHECKPOINT_BOOSTED_MIB = {
    "load": 48,
    "save": 96,
    "staged_load": 48,
    "pageable_target": 0,
    "protected_source": 48,
}
# Forces staging, so that the checks exercise the engine on any machine.
ALWAYS = {"CUWHY_COPY_ALWAYS": "1"}
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}


def run(*command, env, boost=False, timeout=240):
    done = subprocess.run(
        [*([CUWHY, "boost", "--"] if boost else []), *map(str, command)],
        env={**os.environ, **env},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def parse_boosted(done):
    """The bytes and the copies of boost's closing line."""
    line = done.stderr.splitlines()[-1]
    if line.startswith("cuwhy: boosted no"):
        return 0, 0
    amount, unit, copies = re.match(r"cuwhy: boosted ([\d.]+) (\w+) in ([\d,]+) cop", line).groups()
    return float(amount) * UNITS[unit], int(copies.replace(",", ""))


def check_cases_under_boost(env):
    bare = run(CASES, "driver", "all", env=env)
    with_boost = run(CASES, "driver", "all", env={**env, **ALWAYS}, boost=True)
    assert with_boost.stdout == bare.stdout
    assert parse_boosted(with_boost)[1] >= 30


def check_cases_through_the_api(env):
    assert "fork: ok" in run(CASES, "api", "all", env={**env, **ALWAYS}).stdout


def check_checkpoint_case(case, env):
    command = (CHECKPOINTS, case, STAGING_MODULE, "PyInit__safetensors_rust")
    done = run(*command, env={**env, **ALWAYS}, boost=True)
    assert done.stdout == f"{case}: ok\n"
    assert parse_boosted(done)[0] == CHECKPOINT_BOOSTED_MIB[case] << 20


def check_random_copies(route, seed, copies, threads, largest_mib, env):
    arguments = (RANDOM, route, seed, copies, threads, largest_mib)
    done = run(*arguments, env={**env, **ALWAYS}, boost=route == "driver")
    made, staged = map(int, re.fullmatch(r"copies=(\d+)\nstaged=(\d+)\n", done.stdout).groups())
    assert made >= copies
    # The copies average over 1 MiB, so this much shows that the engine made a good part of them.
    assert (parse_boosted(done)[0] if route == "driver" else staged) > copies * (200 << 10)
    print(done.stdout, done.stderr)
