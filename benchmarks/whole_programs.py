"""Scores causes, lines, predicted savings and the breakdown on the whole-program suite.

Recordings and step times stay in the output directory. Only the missing ones need a GPU.
"""

import argparse
import math
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import Row, print_report

# isort: split
from harness import cuwhy_json, has_gpu
from whole_program_recorder import (
    get_recording_path,
    read_step_times,
    record_programs,
    time_programs,
)
from whole_program_table import PROGRAMS, get_site, list_repeated_findings

UNEXPLAINED_KINDS = ("unexplained", "unsampled-host")
MAX_SAVING_ERROR_PERCENT = 15
MAX_REPLAY_ERROR_PERCENT = 2
MAX_UNEXPLAINED_PERCENT = 5


def compute_percent(part: float | None, total: float | None) -> float | None:
    return 100 * part / total if part is not None and total else None


def compute_error_percent(value: float | None, reference: float | None) -> float | None:
    percent = compute_percent(value, reference)
    return None if percent is None else percent - 100


def score_program(program: Any, output_directory: Path) -> Row:
    """A figure that the recording or the step times lack is None, and misses its target."""
    path = get_recording_path(program, output_directory)
    report = cuwhy_json("explain", path) if path.exists() else {"findings": []}
    findings = list_repeated_findings(report)
    leading = findings[0] if findings else {"cause": None, "site": None, "saving_ms": None}
    if not path.exists():
        is_correct = None
    elif program.cause:
        is_at_site = get_site(leading) in program.find_expected_sites()
        is_correct = leading["cause"] == program.cause and is_at_site
    else:
        is_correct = not findings

    # The steady state and the timed loop have different step counts, so savings are percentages.
    breakdown = report.get("breakdown") or {}
    steady_ms = breakdown.get("steady_ms")
    step_times = read_step_times(output_directory)
    slow_ms, fixed_ms = (step_times.get((program.name, variant)) for variant in ("slow", "fixed"))
    measured = compute_percent(slow_ms - fixed_ms, slow_ms) if slow_ms and fixed_ms else None
    predicted = compute_percent(leading["saving_ms"], breakdown.get("bare_steady_ms"))
    parts = breakdown.get("parts", [])
    unexplained_ms = sum(part["time_ms"] for part in parts if part["kind"] in UNEXPLAINED_KINDS)
    return {
        "program": program.name,
        "set": program.set_name,
        "expected": program.cause,
        "cause": leading["cause"],
        "site": get_site(leading),
        "correct": is_correct,
        "steps": breakdown.get("step_count"),
        "slow_ms": slow_ms,
        "fixed_ms": fixed_ms,
        "saving_%": measured,
        "predicted_%": predicted,
        "saving_error_%": compute_error_percent(predicted, measured),
        "replay_error_%": compute_error_percent(breakdown.get("replay_ms"), steady_ms),
        "unexplained_%": compute_percent(unexplained_ms, steady_ms),
    }


def list_checks(rows: list[Row]) -> list[tuple[str, int, list[bool]]]:
    slow = [row for row in rows if row["expected"]]
    efficient = [row for row in rows if not row["expected"]]

    def check_limit(selected: list[Row], key: str, limit: float) -> list[bool]:
        values = [row[key] for row in selected]
        return [isinstance(value, float) and abs(value) <= limit for value in values]

    checks = [
        ("cause and line lead", 95, [bool(row["correct"]) for row in slow]),
        (
            "efficient program has no repeated finding",
            100,
            [bool(row["correct"]) for row in efficient],
        ),
    ]
    for key, selected, limit, target in (
        ("saving_error_%", slow, MAX_SAVING_ERROR_PERCENT, 90),
        ("replay_error_%", rows, MAX_REPLAY_ERROR_PERCENT, 100),
        ("unexplained_%", rows, MAX_UNEXPLAINED_PERCENT, 100),
    ):
        checks.append((f"{key} within {limit}", target, check_limit(selected, key, limit)))
    return checks


def summarize_scores(rows: list[Row]) -> list[Row]:
    checks = [
        (f"{set_name}: {name}", target, results)
        for set_name in dict.fromkeys(row["set"] for row in rows)
        for name, target, results in list_checks([row for row in rows if row["set"] == set_name])
    ]
    return summarize_checks(checks)


def summarize_checks(checks: list[tuple[str, int, list[bool]]]) -> list[Row]:
    """Each check is its name, its target in percent, and one result per program."""
    return [
        {
            "check": name,
            "passed": sum(results),
            "programs": len(results),
            "passed_%": compute_percent(sum(results), len(results)),
            "target_%": target,
            "met": 100 * sum(results) >= target * len(results),
        }
        for name, target, results in checks
        if results
    ]


def make_suite_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help="default: all programs")
    parser.add_argument(
        "--deadline", type=float, default=math.inf, metavar="SECONDS", help="stop running then"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    return parser


def select_programs(
    parser: argparse.ArgumentParser, names: list[str], programs: dict[str, Any]
) -> list[Any]:
    if unknown := set(names) - set(programs):
        parser.error(f"unknown program name: {', '.join(sorted(unknown))}")
    return [programs[name] for name in dict.fromkeys(names or programs)]


def main() -> None:
    parser = make_suite_parser(__doc__)
    options = parser.parse_args()
    programs = select_programs(parser, options.names, PROGRAMS)
    output_directory = options.output_directory.resolve()

    deadline = time.monotonic() + options.deadline
    if has_gpu():
        record_programs(programs, output_directory, deadline)
        time_programs(programs, output_directory, deadline)
    with ThreadPoolExecutor() as executor:
        rows = list(executor.map(score_program, programs, [output_directory] * len(programs)))
    print_report({"Programs": rows, "Totals": summarize_scores(rows)}, options.json)


if __name__ == "__main__":
    main()
