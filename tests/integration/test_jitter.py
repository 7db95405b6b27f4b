"""`cuwhy jitter` on the fake driver, and `explain` on users' logs."""

import contextlib
import gzip
import json
import os
import random
import signal
import sqlite3
import subprocess

import pytest
from harness import CUWHY, FAKE, cuwhy, cuwhy_json
from pytest import approx


def generate_samples(count=4000):
    """Starts and durations in ms: a 1 ms copy that takes 15 once every 0.4 s."""
    rng, now, due = random.Random(4), 0, 150
    for _ in range(count):
        ms = round(rng.uniform(1, 1.05), 4)
        if now + ms > due:
            ms, due = ms + 14, due + 400
        yield now, ms
        now += ms


def format_one_column(form="{:.4f}", header="cudaMemcpy_dtoh (ms)", end="\n"):
    return header + end + "".join(form.format(ms) + end for _, ms in generate_samples())


def format_two_columns(header, row):
    return "\n".join([header, *(row(i, *sample) for i, sample in enumerate(generate_samples()))])


LOGS = {
    "plain": format_one_column(),
    "windows": "\ufeff" + format_one_column(end="\r\n"),
    "title": "Run of the pipeline\nsamples,4000\n\n" + format_one_column(end="\n\n"),
    "decimal comma": format_one_column().replace(".", ","),
    "trailing comma": format_one_column("{:.3f},"),
    "quoted": format_one_column('"{:.4f}"', header='"LATENCY_MS"'),
    "units in cells": format_one_column("{:.4f} ms", header="latency"),
    "footer": format_one_column() + "mean: 1.06\n",
    "timestamps": format_two_columns(
        "t (s),copy_us", lambda i, t, ms: f"{t / 1e3:.6f},{ms * 1e3:.1f}"
    ),
    "counter": format_two_columns(
        "frame;time [ms]", lambda i, t, ms: f"{i};{ms}".replace(".", ",")
    ),
    "rate": format_two_columns("frames/s,ms_per_step", lambda i, t, ms: f"{1e3 / ms:.1f},{ms}"),
    "every tenth step": format_two_columns("step,t_copy_ms", lambda i, t, ms: f"{i * 10},{ms}"),
    "training": format_two_columns(
        "epoch,step,update_ms", lambda i, t, ms: f"{i // 99},{i % 99},{ms}"
    ),
    "slashes": format_two_columns(
        "at,ms", lambda i, t, ms: f"2027/01/02 10:00:{t / 1e3:09.6f},{ms}"
    ),
    "midnight": format_two_columns(
        "at,ms",
        lambda i, t, ms: f"{'23:59' if t < 2e3 else '00:00'}:{(58 + t / 1e3) % 60:09.6f},{ms}",
    ),
    "row names": format_two_columns('"latency_ms"', lambda i, t, ms: f'"{i + 1}" {ms}'),
    "time left": format_two_columns(
        "eta,ms", lambda i, t, ms: f"0:{59 - i // 70}:{59 - i % 60},{ms}"
    ),
    "epoch": format_two_columns("when\tms", lambda i, t, ms: f"{1.8e12 + t:.3f}\t{ms}"),
    "dates": format_two_columns(
        "at,ms", lambda i, t, ms: f"2027-01-02T10:00:{t / 1e3:09.6f}Z,{ms}"
    ),
}


@pytest.mark.parametrize("form", LOGS)
def test_period_is_found_in_each_log_format(tmp_path, form):
    path = tmp_path / "times.csv"
    path.write_bytes(LOGS[form].encode())
    report = cuwhy_json("explain", path)
    (finding,), (series,) = report["findings"], report["series"]
    assert finding["cause"] == "periodic-stall" and finding["period_s"] == approx(0.4, rel=0.002)
    assert report["families"][0]["length_ms"] == approx(14, abs=0.1)
    assert series["samples"] == 4000 and series["p50_ms"] == approx(1.025, rel=0.01)
    timed = form in ("timestamps", "epoch", "dates", "slashes", "midnight")
    assert ("back to back" in str(report["notes"])) != timed


def test_timestamps_in_whole_seconds_make_no_period(tmp_path):
    rng = random.Random(1)
    rows = (f"{1_800_000_000 + i // 100},{rng.paretovariate(2):.3f}\n" for i in range(6000))
    (tmp_path / "log").write_text("timestamp,ms\n" + "".join(rows))
    report = cuwhy_json("explain", tmp_path / "log")
    assert report["findings"] == [] and "too coarse" in report["notes"][0]


@pytest.mark.parametrize(
    "text",
    [
        "iter,ms\n0,1.5\n1,1.2\n2,1.3\n3,1.1\n4,1.4\n",
        "time_s,latency\n0.1,1.5\n0.2,1.2\n0.3,1.3\n",
        "gpu,latency\n" + "".join(f"{i % 2},1.{i}\n" for i in range(6)),
    ],
    ids=["counter", "timestamps", "rising"],
)
def test_short_log_is_read_from_the_right_column(tmp_path, text):
    (tmp_path / "log").write_text(text)
    report = cuwhy_json("explain", "--unit", "ms", tmp_path / "log")
    assert max(series["max_ms"] for series in report["series"]) == 1.5


def test_truncated_gzip_log_has_a_note(tmp_path):
    compressed = gzip.compress(b"us\n" + b"1500\n" * 900, compresslevel=0)
    (tmp_path / "log").write_bytes(compressed[: compressed.index(b"1500") + 5 * 600 + 2])
    report = cuwhy_json("explain", tmp_path / "log")
    assert report["series"][0]["samples"] == 600 and "cut off" in str(report["notes"])


@pytest.mark.parametrize("pace_ms", [0, 4])
@pytest.mark.parametrize("ends", [False, True])
def test_timestamps_may_mark_starts_or_ends(tmp_path, pace_ms, ends):
    rng, now, due, rows = random.Random(1), 0, 2000, ["timestamp_ms,ms"]
    while now < 7000:
        ms = rng.uniform(1, 1.05)
        if now + ms > due:
            ms, due = ms + rng.uniform(10, 150), due + 400
        rows.append(f"{now + ms * ends:.4f},{ms:.4f}")
        now += max(ms, pace_ms)
    (tmp_path / "log").write_text("\n".join(rows))
    (finding,) = cuwhy_json("explain", tmp_path / "log")["findings"]
    assert finding["period_s"] == approx(0.4, rel=0.002) and finding["count"] == 13


@pytest.mark.parametrize("units", ["s,us,ms", "[s],[us],[ms]"])
def test_unit_row_keeps_the_column_names(tmp_path, units):
    path = tmp_path / "log.csv"
    rows = "".join(f"{i / 100},{5 + i % 2},{1 + i % 3}\n" for i in range(60))
    path.write_text(f"start,upload,download\n{units}\n{rows}")
    (series,) = cuwhy_json("explain", "--column", "download", path)["series"]
    assert (series["name"], series["max_ms"]) == ("download", 3)


def test_log_may_be_compressed_and_its_unit_given(tmp_path):
    path = tmp_path / "times.gz"
    path.write_bytes(gzip.compress(format_one_column(header="latency").encode()))
    assert "--unit" in cuwhy("explain", path, status=2).stderr
    assert cuwhy_json("explain", "--unit", "us", path)["series"][0]["max_ms"] < 0.016
    late = cuwhy_json("explain", "--unit", "ms", "--deadline", "2ms", path, status=1)
    assert late["series"][0]["misses"] == late["families"][0]["count"] == 11


@pytest.mark.parametrize(
    "text, message",
    [
        ("up (ms),down (ms)\n" + "1.5,2\n1.2,1\n" * 9, "--column"),
        ("start,ms\n" + "".join(f"{i * 2.5},1.{i % 3}\n" for i in range(30)), "--time-unit"),
        ("ms\n1.5\n1.6\n1.4\nslow\n1.5\n", "line 5: 'slow'"),
        ("ms\n1.5\n-1.6\n1.4\n", "line 3: '-1.6' is a negative"),
        ("us\n1,234\n1,240\n1,231\n", "decimals or thousands"),
        ("ms\n" + "1" * 70000, "64 KiB"),
        ("ms\n1\0", "UTF-8"),
        ("time (s)\n" + "".join(f"{i / 60:.4f}\n" for i in range(99)), "like timestamps"),
        ("start_ms,end_ms,bytes\n" + "".join(f"{i},{i}.5,64\n" for i in range(99)), "no column"),
    ],
    ids=range(9),
)
def test_ambiguous_log_is_rejected_with_the_reason(tmp_path, text, message):
    (tmp_path / "log").write_text(text)
    assert message in cuwhy("explain", tmp_path / "log", status=2).stderr


def test_recording_and_csv_give_the_same_samples_again(tmp_path):
    saved = tmp_path / "probes.cuwhy"
    live = cuwhy_json("jitter", "--duration", "300ms", "-o", saved, env=FAKE)
    assert [series["name"] for series in live["series"]] == ["host", "alloc", "copy", "kernel"]
    assert cuwhy_json("explain", saved) == live
    (tmp_path / "samples.csv").write_text(cuwhy("explain", "-f", "csv", saved).stdout)
    again = cuwhy_json("explain", tmp_path / "samples.csv")["series"]
    assert [s["histogram"] for s in again] == [s["histogram"] for s in live["series"]]
    assert "--force" in cuwhy("jitter", "-o", saved, env=FAKE, status=2).stderr


def test_rate_paces_and_a_missed_deadline_sets_the_status():
    options = "--duration 300ms --rate 50 --probes copy --deadline 1us".split()
    (series,) = cuwhy_json("jitter", *options, env=FAKE, status=1)["series"]
    assert 1 <= series["samples"] == series["misses"] <= 15


def test_one_round_runs_even_if_the_duration_has_passed():
    report = cuwhy_json("jitter", "--duration", "1ms", "--rate", "1", env=FAKE)
    assert [series["samples"] for series in report["series"]] == [1] * 4


def test_interrupt_gives_the_report():
    with subprocess.Popen(
        [CUWHY, "jitter", "--duration", "2d", "-f", "csv"],
        env={**os.environ, **FAKE},
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"probe,start_ms,duration_ms\n"
        process.send_signal(signal.SIGTERM)
        assert process.stdout.read().endswith(b"\n")
    assert process.returncode == 0


def test_failing_gpu_ends_the_run_with_what_it_has():
    env = {**FAKE, "FAKE_CUDA_FAIL": "2000:700"}
    report = json.loads(cuwhy("jitter", "-f", "json", env=env, status=3).stdout)
    assert report["series"][0]["samples"] > 0 and "ended early" in report["notes"][0]


@pytest.mark.parametrize("option", ["--duration=soon", "--probes=disk", "--size=0", "--device=9"])
def test_bad_option_gets_one_line(option):
    assert cuwhy("jitter", option, env=FAKE, status=2).stderr.count("\n") == 1


def test_without_a_device_the_status_is_3():
    assert (
        "no usable GPU" in cuwhy("jitter", env={**FAKE, "FAKE_CUDA_DEVICES": "0"}, status=3).stderr
    )


@pytest.mark.parametrize(
    "settings, expected_pids, is_known",
    [
        ({"FAKE_NVML_COMPUTE_PIDS": "4000001,self"}, [4000001], True),
        ({"FAKE_NVML_COMPUTE_PIDS": "4000001:2,self:1,4000002:1"}, [4000002], True),
        ({"FAKE_NVML_COMPUTE_PIDS": "4000001:2,4000002:1"}, [], False),
        ({"FAKE_NVML_NO_PERMISSION": "1"}, [], False),
    ],
    ids=["whole GPU", "MIG", "MIG in a container", "MIG without privileges"],
)
def test_only_processes_in_the_same_instance_are_suspects(
    tmp_path, settings, expected_pids, is_known
):
    path = tmp_path / "probes.cuwhy"
    cuwhy("jitter", "--duration", "1ms", "-o", path, env={**FAKE, **settings})
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert [pid for (pid,) in db.execute("SELECT pid FROM gpu_processes")] == expected_pids
        assert db.execute("SELECT count(*) FROM runs WHERE knows_gpu_processes").fetchone() == (
            is_known,
        )
