"""Runs every benchmark that this machine can, and says what each of the others lacks."""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import PROGRAMS, Command, Row, print_report

# isort: split
from harness import BUILD, CUWHY, ROOT, has_gpu
from trace_files import TRACES, decompress_trace

# Its requirements and its command. docs/benchmarks.md has the figures of each.
Benchmark = tuple[str, Command]


def make_script_command(name: str, *arguments: str | Path) -> Command:
    return [sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments]


def make_gpu_test_command(name: str) -> Command:
    return [sys.executable, "-m", "pytest", "-qs", ROOT / "tests" / "gpu" / f"{name}.py"]


def list_benchmarks(options: argparse.Namespace, scratch: Path) -> dict[str, Benchmark]:
    nsys = ["--nsys", options.nsys] if options.nsys else []
    hta = ["--hta", options.hta] if options.hta else []
    peer = ["--instanttensor", options.instanttensor] if options.instanttensor else []
    ncu = ["--ncu", options.ncu] if options.ncu else []
    tracelens = ["--tracelens", options.tracelens]
    traces = options.traces or [
        TRACES / "item-stack.json.gz",
        decompress_trace("c-waits.sqlite", scratch),
    ]
    every_kind: Command = [CUWHY, "bench", "--memory", "all", "--method", "all"]
    two_cores: Command = ["taskset", "-c", "0,1", PROGRAMS / "copy_speed", "sizes"]
    return {
        "overhead": ("GPU", make_script_command("overhead", *nsys)),
        "training": ("GPU torchvision", make_script_command("training")),
        "test_causes": ("GPU pytest", make_gpu_test_command("test_causes")),
        "accuracy": ("GPU", make_script_command("accuracy")),
        "whole_programs": ("GPU", make_script_command("whole_programs", scratch / "suite")),
        "kernel_programs": ("GPU", make_script_command("kernel_programs", scratch / "kernels")),
        "counters": ("GPU torchvision", make_script_command("counters", *ncu)),
        "always_on": ("GPU torch", make_script_command("always_on", *nsys)),
        "flat_size": ("GPU", make_script_command("flat_size")),
        "attach": ("GPU", make_script_command("attach")),
        "top": ("", make_script_command("top")),
        "explain": ("", make_script_command("explain")),
        "sampler": ("", make_script_command("sampler")),
        "site_scaling": ("", make_script_command("site_scaling")),
        "shapes": ("", make_script_command("shapes")),
        "sources": (
            "GPU torch --nsys",
            make_script_command("sources", *nsys, scratch / "sources"),
        ),
        "traces": ("", make_script_command("traces", *nsys, *hta, *traces)),
        "rank_figures": (
            "--tracelens --traces",
            make_script_command("rank_figures", *tracelens, *traces),
        ),
        "link": ("GPU --nvbandwidth", make_script_command("link", options.nvbandwidth)),
        "memory_kinds": ("GPU", every_kind),
        "fleet": ("", make_script_command("fleet")),
        "compare_gate": ("pytest", make_script_command("compare_gate")),
        "test_stalls": ("GPU pytest", make_gpu_test_command("test_stalls")),
        "periods": ("", [PROGRAMS / "periods"]),
        "boost": ("GPU torch safetensors cupy jax", make_script_command("boost")),
        "boost_targets": ("GPU torch safetensors", make_script_command("boost_targets", *peer)),
        "boost_ceilings": ("GPU", [PROGRAMS / "boost_ceilings"]),
        "call_storm": ("GPU", [CUWHY, "boost", "--", PROGRAMS / "call_storm"]),
        "copy_speed": ("GPU", [PROGRAMS / "copy_speed"]),
        "two_cores": ("GPU", two_cores),
        "timers": ("GPU torch triton cupy", make_script_command("timers")),
        "region_cost": ("GPU", [PROGRAMS / "region_cost"]),
        "tuned": ("GPU", make_script_command("tuned")),
        "kernels": ("GPU NPP", [PROGRAMS / "kernels"]),
    }


def is_available(need: str, options: argparse.Namespace) -> bool:
    if need.startswith("--"):
        return bool(getattr(options, need[2:]))
    if need in ("GPU", "NPP"):
        return bool(has_gpu() if need == "GPU" else (PROGRAMS / "kernels").exists())
    return importlib.util.find_spec(need) is not None


def run_with_log(command: Command, log: Path) -> str:
    with log.open("w") as out:
        status = subprocess.run(command, stdout=out, stderr=subprocess.STDOUT).returncode
    print(log.read_text(errors="replace"), flush=True)
    return "MISSED OR FAILED" if status else "done"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="benchmark", help="default: all")
    parser.add_argument("--nsys", metavar="PATH")
    parser.add_argument("--ncu", metavar="PATH")
    parser.add_argument("--tracelens", metavar="DIRECTORY", help="its source tree")
    parser.add_argument("--nvbandwidth", metavar="PATH")
    parser.add_argument("--hta", metavar="PYTHON", help="one that has HolisticTraceAnalysis")
    parser.add_argument(
        "--instanttensor", metavar="DIRECTORY", help="one that contains the package"
    )
    parser.add_argument("--traces", nargs="+", metavar="FILE", help="default: two of the tests'")
    parser.add_argument("--logs", type=Path, default=BUILD / "results", metavar="DIRECTORY")
    options = parser.parse_args()
    options.logs.mkdir(exist_ok=True)

    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        known = list_benchmarks(options, Path(scratch))
        if unknown := set(options.names) - set(known):
            parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
        for name in options.names or known:
            needs, command = known[name]
            start = time.monotonic()
            if missing := [need for need in needs.split() if not is_available(need, options)]:
                result = "needs " + ", ".join(missing)
            else:
                print(f"== {name}", flush=True)
                result = run_with_log(command, options.logs / f"{name}.txt")
            seconds = round(time.monotonic() - start)
            rows.append({"benchmark": name, "s": seconds, "result": result})
    print_report({f"The output is in {options.logs}": rows}, None)
    sys.exit(any(row["result"] == "MISSED OR FAILED" for row in rows))


if __name__ == "__main__":
    main()
