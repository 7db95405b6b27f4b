"""Allocations, pinning, checkpoints and mid-sized copies, with and without `cuwhy boost`.

A workload that fails or times out loses only its own missing figures.
"""

import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from common import PROGRAMS, Command, Metrics, Row, make_parser, parse_metrics, print_report
from harness import CUWHY

TIMEOUT_S = 60
CHECKPOINT_WORKLOAD: Command = [sys.executable, Path(__file__).with_name("checkpoint_workload.py")]
WORKLOADS: dict[str, Command] = {
    **{
        name: [PROGRAMS / "boost_workload", name]
        for name in ("allocations", "first_pin", "blur", "copies")
    },
    "calls": [PROGRAMS / "call_storm"],
    "pytorch": CHECKPOINT_WORKLOAD,
}


@dataclass(frozen=True)
class Target:
    """A bound on the speed-up over the bare run, or else on the boosted value itself."""

    bound: float
    is_speed_up: bool = True


NOT_SLOWER = Target(1 / 1.03)
CHECKPOINT_RATE = Target(42, is_speed_up=False)
# By workload and metric. A metric whose target is None is only shown.
TARGETS: dict[str, dict[str, Target | None]] = {
    "allocations": {
        "device_2mib_us": Target(10),
        "device_256mib_us": Target(10),
        "pitched_frame_us": NOT_SLOWER,
        "array_frame_us": NOT_SLOWER,
        "pinned_32mib_us": Target(100),
        "distinct_sizes_us": NOT_SLOWER,
        "capacity_mib": Target(1),
    },
    "first_pin": {
        "first_pin_ms": Target(5),
        "pinned_up_gb_per_s": NOT_SLOWER,
        "pinned_down_gb_per_s": NOT_SLOWER,
    },
    "blur": {"blur_first_frames_us": None, "blur_frame_us": Target(3)},
    "copies": {
        "frame_up_us": Target(2.5),
        "frame_up_gap_cpu_percent": None,
        "frame_up_settled_cpu_percent": Target(2, is_speed_up=False),
        "frame_down_us": Target(2.5),
        "frame_down_gap_cpu_percent": None,
        "frame_down_settled_cpu_percent": Target(2, is_speed_up=False),
        "fresh_8mib_us": Target(10),
        "narrow_rows_us": NOT_SLOWER,
    },
    "calls": {"launch_us": NOT_SLOWER, "copy_us": NOT_SLOWER},
    "pytorch": {
        **{
            f"{size}_{name}_gb_per_s": target
            for size in ("small", "large")
            for name, target in {
                "load_then_cuda": CHECKPOINT_RATE,
                "load_then_pinned_cuda": None,
                "load_to_cuda": Target(3),
                "to_cpu": CHECKPOINT_RATE,
                "to_pinned": None,
            }.items()
        },
        "tensor_to_cpu_gb_per_s": CHECKPOINT_RATE,
        "safetensors_save_gb_per_s": NOT_SLOWER,
        "empty_cache_load_gb_per_s": NOT_SLOWER,
        "torch_save_gb_per_s": NOT_SLOWER,
        "torch_load_gb_per_s": NOT_SLOWER,
        "torch_load_mmap_gb_per_s": NOT_SLOWER,
        "save_pretrained_gb_per_s": NOT_SLOWER,
        "from_pretrained_gb_per_s": NOT_SLOWER,
        "caching_allocator_us": NOT_SLOWER,
        "empty_cache_us": NOT_SLOWER,
    },
}


def run_workload(name: str, command: Command) -> Metrics:
    """The figures that it printed, even if it then failed. Failures go to stderr."""
    start = time.monotonic()
    result = subprocess.run(
        ["timeout", "--kill-after=5", str(TIMEOUT_S), *command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    print(f"{time.monotonic() - start:5.1f} s  {name}: status {result.returncode}", file=sys.stderr)
    if result.returncode != 0 or "FAILED" in result.stdout:
        print(result.stdout[-3000:], result.stderr[-2000:], file=sys.stderr)
    return parse_metrics(result.stdout)


def compute_median(runs: list[Metrics], metric: str) -> float | None:
    values = [run[metric] for run in runs if metric in run]
    return statistics.median(values) if values else None


def score_metric(
    metric: str, target: Target | None, bare: float | None, boosted: float | None
) -> Row:
    """A figure that is missing misses its target."""
    is_higher_better = metric.endswith(("_gb_per_s", "_mib"))
    speed_up = None
    if bare and boosted and not metric.endswith("_percent"):
        speed_up = boosted / bare if is_higher_better else bare / boosted
    description = is_met = None
    if target:
        value = speed_up if target.is_speed_up else boosted
        is_minimum = target.is_speed_up or is_higher_better
        unit = "x" if target.is_speed_up else ""
        description = f"{'>=' if is_minimum else '<='} {target.bound:.3g}{unit}"
        is_met = value is not None and (
            value >= target.bound if is_minimum else value <= target.bound
        )
    return {
        "metric": metric,
        "bare": bare,
        "boost": boosted,
        "speed_up": speed_up,
        "target": description,
        "met": is_met,
    }


def compare_workload(name: str, repeat_count: int) -> list[Row]:
    """Alternates between bare and boosted runs, so that drift affects both alike."""
    bare_runs, boosted_runs = [], []
    for _ in range(repeat_count):
        bare_runs.append(run_workload(f"{name}, bare", WORKLOADS[name]))
        boosted_runs.append(
            run_workload(f"{name}, boost", [CUWHY, "boost", "--", *WORKLOADS[name]])
        )
        if not bare_runs[-1] or not boosted_runs[-1]:
            break  # A repeat could cost another timeout.
    return [
        score_metric(
            metric, target, compute_median(bare_runs, metric), compute_median(boosted_runs, metric)
        )
        for metric, target in TARGETS[name].items()
    ]


def main() -> None:
    parser = make_parser(__doc__, repeats=3)
    parser.add_argument("--only", choices=WORKLOADS, action="append", help="may be repeated")
    parser.add_argument("--pytorch-repeats", type=int, default=1, help="default: 1")
    parser.add_argument(
        "--instanttensor", type=Path, metavar="DIRECTORY", help="one that contains the package"
    )
    options = parser.parse_args()
    tables: dict[str, list[Row]] = {}

    def add_table(name: str, rows: list[Row]) -> None:
        tables[name] = rows
        print_report({name: rows}, None)
        sys.stdout.flush()
        if options.json:
            options.json.write_text(json.dumps(tables, indent=2) + "\n")

    for name in options.only or WORKLOADS:
        repeat_count = options.pytorch_repeats if name == "pytorch" else options.repeats
        add_table(name, compare_workload(name, repeat_count))
    if options.instanttensor:
        metrics = run_workload("instanttensor", [*CHECKPOINT_WORKLOAD, options.instanttensor])
        add_table("instanttensor", [{"metric": name, "bare": metrics[name]} for name in metrics])
    sys.exit(any(row.get("met") is False for rows in tables.values() for row in rows))


if __name__ == "__main__":
    main()
