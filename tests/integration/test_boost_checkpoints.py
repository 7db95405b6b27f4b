"""Checkpoints and narrow rows under `cuwhy boost`, on the fake driver."""

import copy_checks as checks
import pytest
from harness import FAKE


@pytest.mark.parametrize("thread_count", [2, 12])
@pytest.mark.parametrize("case", checks.CHECKPOINT_BOOSTED_MIB)
def test_checkpoint_copies_are_exact(case, thread_count):
    checks.check_checkpoint_case(case, {**FAKE, "CUWHY_COPY_THREADS": str(thread_count)})


def test_memcpy_of_other_modules_is_not_boosted():
    command = (checks.CHECKPOINTS, "staged_load", checks.STAGING_MODULE, "PyInit_other")
    env = {**FAKE, **checks.ALWAYS, "CUWHY_COPY_THREADS": "4"}
    done = checks.run(*command, env=env, boost=True)
    assert done.stdout == "staged_load: ok\n"
    assert checks.parse_boosted(done) == (0, 0)


def test_isolated_narrow_rows_are_boosted():
    env = {**FAKE, "CUWHY_COPY_THREADS": "4"}
    done = checks.run(checks.CHECKPOINTS, "narrow_rows", env=env, boost=True)
    assert done.stdout == "narrow_rows: ok\n"
    assert checks.parse_boosted(done)[1] == 3
