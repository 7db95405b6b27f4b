"""The HTML report's step times, step timelines and flame graph, on simulated programs."""

import json
import random
import re
import shutil

import pytest
from harness import cuwhy
from html_page import Page, render_page, run_browser
from pytest import approx
from simulated_program import PACKAGES, SimulatedProgram
from synthetic import MS, US

TYPICAL, SLOWEST, FLAME = "A typical step", "The slowest step", "The host while the GPU idles"
BLUE, ORANGE, GREEN, YELLOW = "c0", "c1", "c2", "c5"
LOADER = [(f"{PACKAGES}/torch/utils/data/dataloader.py", "__next__", 700)]
WORKER = [(f"{PACKAGES}/torch/utils/data/_utils/worker.py", "_worker_loop", 300)]


@pytest.fixture
def program(tmp_path):
    return SimulatedProgram(tmp_path / "app.cuwhy")


def run_loop(program, run_host_side, step_count=21):
    for index in range(step_count):
        run_host_side(index)
        program.run_kernel(5 * MS, 11)
        program.synchronize(12)


def render_program(program):
    program.explain()
    return render_page("explain", program.path)


def get_interval_ms(box):
    return [int(ns) / MS for ns in box["data-x"].split()]


def find_box(page, chart, prefix):
    return next(box for box in page.boxes[chart] if box.get("tooltip", "").startswith(prefix))


def get_flame_share(page, prefix):
    start, end = get_interval_ms(find_box(page, FLAME, prefix))
    return (end - start) / max(get_interval_ms(box)[1] for box in page.boxes[FLAME])


def test_breakdown_leads_with_colored_bars(program):
    run_loop(program, lambda _: program.spend(20 * MS, 10))
    program.explain()
    html = cuwhy("explain", "-f", "html", program.path).stdout
    first = re.search(r"<article>.*?</article>", html, re.S)[0]
    bars = re.findall(r'"bar" style="width:([\d.]+)%"><span class="(c\d)"', first)
    assert {color: float(width) for width, color in bars} == approx({ORANGE: 80, BLUE: 20}, abs=1)
    offsets = [html.index(text) for text in ("host-gap", "Step times", TYPICAL, FLAME)]
    assert offsets == sorted(offsets)


def test_many_steps_are_binned_and_the_slow_one_is_marked(program):
    run_loop(program, lambda index: program.spend((400 if index == 777 else 1) * MS, 10), 1501)
    (slowest,) = program.explain()["breakdown"]["slowest_steps"]
    page = render_page("explain", program.path)
    tooltips = page.get_tooltips("Step times")
    assert len(tooltips[BLUE]) == 375 and tooltips[BLUE][-1].startswith("steps 1,497 to 1,500: ")
    assert [text.split(",")[0] for text in tooltips[ORANGE]] == [
        f"step {slowest['number']}: 405 ms"
    ]
    assert f"Step {slowest['number']} took 405 ms" in page.text
    assert find_box(page, SLOWEST, "computing on the host at app.cu:10: 400 ms")
    assert find_box(page, TYPICAL, "computing on the host at app.cu:10: 1.00 ms")


def test_second_loop_is_drawn_as_a_phase(program):
    run_loop(program, lambda _: program.spend(20 * MS, 10))
    for _ in range(50):
        program.run_kernel(2 * MS, 20, "evaluate")
        program.synchronize(21)
    (phase,) = render_program(program).get_tooltips("Step times")[GREEN]
    assert phase.startswith("another loop: 49 steps of 2.0")


def test_critical_path_is_underlined_on_the_longer_stream(program):
    side_stream = program.stream("non-blocking")
    for _ in range(20):
        program.run_kernel(5 * MS, 11, "longer")
        program.run_kernel(2 * MS, 12, "shorter", side_stream)
        program.synchronize(13)
        program.spend(3 * MS, 10, "io")
    program.db.execute("UPDATE work SET queue = 8 WHERE duration_ns = ?", [2 * MS])
    page = render_program(program)

    def get_underlined_ms(prefix):
        top = float(find_box(page, TYPICAL, prefix)["y"])
        lines = [box for box in page.boxes[TYPICAL] if box["class"] == "underline"]
        intervals = [get_interval_ms(box) for box in lines if 0 < float(box["y"]) - top < 26]
        return sum(end - start for start, end in intervals)

    assert get_underlined_ms("longer at app.cu:11") == approx(5, abs=0.05)
    assert get_underlined_ms("shorter at app.cu:12") == 0
    assert get_underlined_ms("cudaDeviceSynchronize at app.cu:13") == approx(3, abs=0.05)
    assert find_box(page, TYPICAL, "app.cu:10, waiting for I/O: 3.00 ms")["class"] == YELLOW


def test_flame_graph_excludes_startup_and_time_that_overlaps_kernels(program):
    program.spend(900 * MS, 1)
    for _ in range(21):
        program.spend(6 * MS, 10, frames=[("data.py", "decode", 31)])
        program.spend(2 * MS, 14, in_gc=1)
        program.run_kernel(5 * MS, 11)
        program.spend(4 * MS, 15)
        program.synchronize(12)
    page = render_program(program)
    assert get_flame_share(page, "decode (data.py:31)") == approx(0.75, abs=0.01)
    assert get_flame_share(page, "garbage collection") == approx(0.25, abs=0.01)
    assert [text.split(": ")[0] for text in page.get_tooltips(FLAME)[ORANGE]] == [
        "train (app.cu:10)",
        "decode (data.py:31)",
        "train (app.cu:14)",
    ]


def test_flame_graph_weights_trace_windows(program):
    for line, step_count in (10, 200), (14, 10), (14, 10):
        start = program.now
        run_loop(program, lambda _, line=line: program.spend(5 * MS, line), step_count)
        row = dict(start_ns=start, duration_ns=program.now - start, end_reason="its window ended")
        program.insert("windows", process=1, **row)
        program.now += 9000 * MS
    assert get_flame_share(render_program(program), "train (app.cu:14)") == approx(0.9, abs=0.01)


def test_sample_of_a_synchronize_does_not_extend_into_idle_time(program):
    program.db.execute("UPDATE runs SET sample_interval_ns = ?", [2 * MS])
    for _ in range(21):
        program.run_kernel(5 * MS, 11)
        program.add_sample(1, program.now + MS, 5 * MS, 12)
        program.synchronize(12)
        program.now += MS
        program.spend(4 * MS, 10)
    page = render_program(program)
    assert get_flame_share(page, "train (app.cu:10)") == approx(1)


def test_native_frames_follow_python_frames_without_the_interpreter(program):
    stack = None
    for module, function in [
        ("/usr/bin/python3.12", "Py_RunMain"),
        ("/usr/bin/python3.12", "_PyEval_EvalFrameDefault"),
        (f"{PACKAGES}/PIL/libjpeg.so", "read_scanlines"),
    ]:
        frame = program.intern("frames", module=module, function=function)
        stack = program.intern("stacks", parent=stack, frame=frame)
    run_loop(program, lambda _: program.spend(20 * MS, 10, native_stack=stack))
    boxes = sorted(render_program(program).boxes[FLAME], key=lambda box: float(box["y"]))
    names = [box["tooltip"].split(": ")[0] for box in boxes]
    assert names[1:] == ["train (app.cu:10)", "read_scanlines (libjpeg.so)"]


def test_wait_for_the_loader_is_divided_among_its_workers(program):
    run_loop(program, lambda _: program.spend(20 * MS, 10, "ipc", LOADER))
    for function, state in ("decode", "running"), ("resize", "running"), ("poll", "ipc"):
        frames = [*WORKER, ("data.py", function, 31)]
        program.add_sample(program.add_thread(in_child=True), 0, program.now, 10, state, frames)
    page = render_program(program)
    assert get_flame_share(page, "DataLoader workers") == approx(1)
    assert get_flame_share(page, "decode") == get_flame_share(page, "resize") == approx(0.5)
    assert len(re.findall(r"child \d+: code", page.text.split(SLOWEST)[0])) == 2


def test_wait_for_the_gil_shows_its_holder(program):
    holder = program.add_thread()
    run_loop(program, lambda _: program.spend(20 * MS, 10, "gil", gil_holder=holder))
    program.add_sample(holder, 0, program.now, 40)
    page = render_program(program)
    assert get_flame_share(page, "the thread that holds the GIL") == approx(1)
    assert get_flame_share(page, "train (app.cu:40)") == approx(1)


def test_dense_steps_and_deep_stacks_with_markup_stay_complete_text(program):
    rng, name = random.Random(3), '</script><script>"&' * 9
    for _ in range(5):
        for index in range(800):
            frames = [(name + ".py", name + str(rng.randrange(3)), 1) for _ in range(8)]
            program.spend(500 * US, 10, frames=frames * (8 if index % 20 == 0 else 1))
            program.run_kernel(100 * US, 11, name + str(index))
        program.synchronize(12)
    page = render_program(program)
    assert "size limit" not in page.text and "Notes" in page.text
    assert 1000 < len(page.boxes[TYPICAL]) <= 2000 and 100 < len(page.boxes[FLAME]) <= 1000
    assert find_box(page, FLAME, name[:40]) and find_box(page, TYPICAL, name[:40])


INTERACTIONS = """<script>
const svg = document.querySelector('svg[aria-label="A typical step"]'), results = {};
const kernel = [...svg.querySelectorAll('rect')].find(box => box.textContent.startsWith('gemm'));
const measure = name =>
  results[name] = [kernel.width.baseVal.value, svg.querySelector('.x').textContent];
const press = text => [...svg.previousSibling.children].find(b => b.textContent == text).click();
const fire = (type, clientX) =>
  kernel.dispatchEvent(new PointerEvent(type, {clientX, bubbles: true}));
measure('initial');
const {left, width} = kernel.getBoundingClientRect();
fire('pointerdown', left); fire('pointermove', left + width); fire('pointerup', left + width);
measure('drag');
press('Zoom out'); measure('zoom out');
press('Reset'); measure('reset');
fire('pointerdown', left + 9); fire('pointerup', left + 9); measure('click');
document.title = JSON.stringify(results);
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_timeline_zooms_in_a_browser(program, tmp_path):
    run_loop(program, lambda _: program.spend(20 * MS, 10))
    program.explain()
    html = cuwhy("explain", "-f", "html", program.path).stdout
    assert len(Page(html).scripts) == 1
    # The page's policy would block the test's script.
    html = re.sub(r"<meta http-equiv[^>]*>", "", html).replace("</body>", INTERACTIONS + "</body>")
    (tmp_path / "page.html").write_text(html)
    dom = run_browser(tmp_path / "page.html", "--dump-dom", "--window-size=1020,800")
    results = json.loads(re.search(r"<title>(.*?)</title>", dom)[1])
    ratios = {name: width / results["initial"][0] for name, (width, _) in results.items()}
    expected = {"initial": 1, "drag": 5, "zoom out": 2.5, "reset": 1, "click": 5 / 1.1}
    assert ratios == approx(expected, rel=0.03)
    assert "20 ms" in results["reset"][1] and "20 ms" not in results["drag"][1]
