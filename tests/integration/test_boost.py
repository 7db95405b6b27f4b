"""libcuwhy's copies and `cuwhy boost`, on the fake driver."""

import re
import signal
import subprocess

import copy_checks as checks
import pytest
from copy_checks import ALWAYS, CASES, RANDOM, parse_boosted, run
from harness import BUILD, CUWHY, FAKE, cuwhy, cuwhy_json
from synthetic import MS, Recording

FOUR_THREADS = {**FAKE, "CUWHY_COPY_THREADS": "4"}


def test_special_cases_are_the_same_under_boost():
    checks.check_cases_under_boost(FOUR_THREADS)


def test_special_cases_through_the_api():
    checks.check_cases_through_the_api(FOUR_THREADS)


@pytest.mark.parametrize(
    "route, seed, threads, largest_mib, copy_threads",
    [("api", 1, 1, 70, 2), ("api", 2, 3, 4, 16), ("driver", 3, 1, 70, 12), ("driver", 4, 3, 4, 3)],
)
def test_random_copies(route, seed, threads, largest_mib, copy_threads):
    env = {**FAKE, "CUWHY_COPY_THREADS": str(copy_threads)}
    checks.check_random_copies(route, seed, 300, threads, largest_mib, env)


@pytest.mark.parametrize(
    "reason",
    [
        {"FAKE_CUDA_COHERENT": "1"},
        {"CUWHY_COPY_THREADS": "1"},
        {"FAKE_CUDA_FAIL": "cuMemHostRegister:2"},
    ],
    ids=["coherent", "one-core", "nothing-to-pin"],
)
def test_copies_are_left_to_the_driver(reason):
    done = run(CASES, "driver", "round_trip", env={**FOUR_THREADS, **ALWAYS, **reason}, boost=True)
    assert done.stderr == "cuwhy: boosted nothing, and left 12 MiB in 2 copies to the driver.\n"


def test_few_copies_do_not_amortize_initialization():
    assert parse_boosted(run(CASES, "driver", "round_trip", env=FOUR_THREADS, boost=True)) == (0, 0)
    assert parse_boosted(run(RANDOM, "driver", 1, 100, 1, 4, env=FOUR_THREADS, boost=True))[1] > 0


def test_the_closing_line_counts_all_processes():
    twice = f"{CASES} driver round_trip; {CASES} driver round_trip"
    done = run("sh", "-c", twice, env={**FOUR_THREADS, **ALWAYS}, boost=True)
    assert re.fullmatch(r"cuwhy: boosted 24 MiB in 4 copies\. That saved .*s\.\n", done.stderr)


def test_input_output_and_status_pass_through():
    done = cuwhy("boost", "sh", "-c", "cat; exit 7", env=FAKE, input="text", status=7)
    assert done.stdout == "text"
    assert "boosted nothing: it saw no pageable copy" in done.stderr
    cuwhy("boost", "--", "sh", "-c", "kill -TERM $$", env=FAKE, status=-signal.SIGTERM)
    assert cuwhy("boost", "--quiet", "--", "true", env=FAKE).stderr == ""


def test_bad_usage_is_named():
    assert "no command" in cuwhy("boost", env=FAKE, status=2).stderr
    assert "cannot run no-such" in cuwhy("boost", "--", "no-such", env=FAKE, status=2).stderr


def explain(tmp_path, *command, env):
    recording = tmp_path / "run.cuwhy"
    env = {**env, "FAKE_CUDA_LINK_GB_PER_S": "50"}
    cuwhy("run", "--force", "-o", recording, "--", *command, env=env)
    return cuwhy_json("explain", recording), cuwhy("explain", "--format", "csv", recording).stdout


def test_run_shows_a_boosted_copy_as_the_one_call_made(tmp_path):
    program = (CASES, "driver", "round_trip")
    _, bare = explain(tmp_path, *program, env=FOUR_THREADS)
    report, with_boost = explain(
        tmp_path, CUWHY, "boost", "--", *program, env={**FOUR_THREADS, **ALWAYS}
    )
    assert len(with_boost.splitlines()) == len(bare.splitlines())
    assert with_boost.count("boosted") == bare.count("pageable") == 2
    assert not {"pageable", "page-faults"} & {finding["cause"] for finding in report["findings"]}


def get_boost_savings(path, size, count, coherent=0, boosted_before=False):
    """The share of each cause that the report predicts boost saves, for 2 GB/s into fresh pages."""
    r = Recording(path)
    r.db.execute("UPDATE runs SET fault_ns = 1600, memcpy_mib_ns = 100000")
    r.db.execute("UPDATE gpus SET coherent = ?", [coherent])
    if boosted_before:
        r.copy(9, 2 * MS, "h2d pinned", 64 << 20, r.now, MS, memory="boosted")
    for _ in range(count):
        call = r.copy(10, size // 2, "d2h pageable", size, r.now, size // 2 - 1000)
        r.insert("faults", call=call, count=size // 4096, system_ns=0)
    findings = cuwhy_json("explain", r.save())["findings"]
    assert coherent or "page-faults" in {finding["cause"] for finding in findings}
    return {
        finding["cause"]: float(match[1]) / finding["cost_ms"]
        for finding in findings
        if (match := re.search(r"`cuwhy boost` should save about ([\d.]+) ms", finding["fix"]))
    }


def test_findings_advise_boost_only_where_it_would_help(tmp_path):
    path = tmp_path / "run.cuwhy"
    shares = get_boost_savings(path, 256 << 20, 4)
    assert set(shares) == {"pageable", "page-faults"}
    assert all(0.7 < share < 1 for share in shares.values())
    assert not get_boost_savings(path, 8 << 20, 2)
    assert not get_boost_savings(path, 200 << 10, 1000)
    assert not get_boost_savings(path, 256 << 20, 4, coherent=1)
    assert not get_boost_savings(path, 256 << 20, 4, boosted_before=True)


def test_bench_times_the_engine():
    report = cuwhy_json(
        "bench", "--method", "cuwhy", "--size", "5MiB", env={**FOUR_THREADS, **ALWAYS}
    )
    actual = {(row["direction"], row["memory"], row["method"]) for row in report["results"]}
    assert actual == {(d, m, "cuwhy") for d in ("h2d", "d2h") for m in ("pageable", "untouched")}


def test_the_library_exports_its_header_and_no_more():
    listing = subprocess.check_output(
        ["nm", "-D", "--defined-only", BUILD / "lib" / "libcuwhy.so"], text=True
    )
    names = {line.split()[-1].split("@")[0] for line in listing.splitlines() if " T " in line}
    assert "cuwhy_copy" in names and all(name.startswith("cuwhy_") for name in names)
