import sys

import copy_checks as checks
import pytest
from harness import ROOT


def test_special_cases_are_the_same_under_boost():
    checks.check_cases_under_boost({})


def test_special_cases_through_the_api():
    checks.check_cases_through_the_api({})


@pytest.mark.parametrize("case", checks.CHECKPOINT_BOOSTED_MIB)
def test_checkpoint_copies_are_exact(case):
    checks.check_checkpoint_case(case, {})


@pytest.mark.parametrize("route, seed", [("api", 1), ("driver", 2)])
def test_100000_random_copies_among_kernels(route, seed):
    checks.check_random_copies(route, seed, copies=50_000, threads=4, largest_mib=80, env={})


def test_training_is_bit_identical_under_boost():
    pytest.importorskip("torch")
    command = (sys.executable, ROOT / "tests" / "support" / "copy" / "training.py")
    bare, with_boost = checks.run(*command, env={}), checks.run(*command, env={}, boost=True)
    assert len(bare.stdout) == 65 and with_boost.stdout == bare.stdout
    assert checks.parse_boosted(with_boost)[1] > 100
    print(with_boost.stdout, with_boost.stderr)
