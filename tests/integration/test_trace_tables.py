"""The rows and names in the tables of an imported trace."""

import json

import pytest
from harness import cuwhy, cuwhy_json


def make_event(category, name, start, duration, **arguments):
    event = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1}
    return {**event, "ts": 1000 + start, "dur": duration, "args": arguments}


def make_launch(start, correlation):
    return [
        make_event("cuda_runtime", "cudaLaunchKernel", start, 5, correlation=correlation),
        make_event("kernel", "scale", start + 10, 100, correlation=correlation, stream=7),
    ]


def write_trace(directory, events):
    path = directory / "trace.json"
    path.write_text(json.dumps({"traceEvents": events}))
    return path


@pytest.mark.parametrize("inner_start, inner_duration", [(100, 500), (0, 500), (0, 1000)])
def test_nested_ranges_of_one_name_count_once(tmp_path, inner_start, inner_duration):
    events = [
        make_event("user_annotation", "forward", inner_start, inner_duration),
        make_event("user_annotation", "forward", 0, 1000),
        *make_launch(200, 1),
        *make_launch(700, 2),
    ]
    (row,) = cuwhy_json("explain", write_trace(tmp_path, events))["ranges"]
    assert (row["count"], row["host_ms"], row["gpu_ms"]) == pytest.approx((2, 1, 0.2))


def test_work_without_a_location_has_one_row(tmp_path):
    events = [
        make_launch(0, 1)[1],
        *make_launch(200, 2),
        *make_launch(400, 3),
        make_event("cpu_op", "aten::mul", 390, 50),
    ]
    lines = cuwhy_json("explain", write_trace(tmp_path, events))["lines"]
    assert [line["gpu_ms"] for line in lines] == pytest.approx([0.2, 0.1])


def test_truncated_operator_name_ends_in_an_ellipsis(tmp_path):
    events = [
        make_event("cpu_op", "aten::scaled_dot_product_attention", 0, 50),
        *make_launch(10, 1),
        make_event("cpu_op", "aten::_scaled_dot_product_flash_attention", 200, 50),
        *make_launch(210, 2),
    ]
    text = cuwhy("explain", write_trace(tmp_path, events)).stdout
    assert "aten::scaled_dot_product_attention " in text
    assert "aten::_scaled_dot_product_flash... " in text


def test_work_without_a_call_fills_the_launch_queue(tmp_path):
    """Each launch blocks for 990 us behind 2,000 kernels, of which the trace has 1 call in 10."""
    events = []
    for index in range(6000):
        start = 10 + 100 * index
        events.append(make_event("kernel", "scale", start, 99, correlation=index + 1, stream=7))
        if index % 10 == 0:
            start, duration = (index, 5) if index < 2000 else (100 * index - 198_000, 990)
            events.append(
                make_event(
                    "cuda_runtime", "cudaLaunchKernel", start, duration, correlation=index + 1
                )
            )
    text = cuwhy("explain", write_trace(tmp_path, events)).stdout
    assert "397 ms  waiting for room in the launch queue" in text
