"""`cuwhy run` on the fake driver, from the real sampler's output to a finding.

Each step waits for far longer than any scheduling delay, so the machine's speed does not matter.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD, FAKE, cuwhy, cuwhy_json, preloads

PRELUDE = """import ctypes, os, socket, threading, time
driver = ctypes.CDLL("libcuda.so.1")
context, module, kernel = (ctypes.c_void_p() for _ in range(3))
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxSetCurrent(context)
driver.cuModuleLoadData(ctypes.byref(module), b"text")
driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"empty")
def run_step():
    driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    driver.cuCtxSynchronize()
"""
FIRST_LINE = PRELUDE.count("\n") + 1
SLEEP_LOOP = "for _ in range(8):\n    time.sleep(0.2)\n    run_step()\n"


def explain_program(directory, source, **env):
    (directory / "app.py").write_text(PRELUDE + source)
    command = "run", "-o", "out.cuwhy", "--", sys.executable, "app.py"
    cuwhy(*command, env={**FAKE, **preloads(), **env}, cwd=directory)
    return cuwhy_json("explain", directory / "out.cuwhy")


def test_sleep_in_the_loop_is_blamed_on_its_line(tmp_path):
    finding = explain_program(tmp_path, SLEEP_LOOP)["findings"][0]
    assert (finding["cause"], finding["fix_id"]) == ("host-blocked", "remove-sleep")
    assert finding["site"].endswith(f"app.py:{FIRST_LINE + 1}")


def test_one_slow_search_for_the_interpreter_does_not_suspend_python_stacks(tmp_path):
    library = BUILD / "tests/faults/libcpu_clock_outlier.so"
    assert library.exists()
    preload = f"{preloads().get('LD_PRELOAD', '')} {library}"

    def find_largest_site(read_number):
        directory = tmp_path / str(read_number)
        directory.mkdir()
        env = {"LD_PRELOAD": preload, "OUTLIER_READ_NUMBER": str(read_number)}
        site = explain_program(directory, SLEEP_LOOP, **env)["breakdown"]["parts"][0]["site"]
        return site and site.rpartition("/")[2]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(find_largest_site, range(4, 16))) == {f"app.py:{FIRST_LINE + 1}"}


def test_wait_for_a_request_is_idle_time(tmp_path):
    source = """server, client = socket.socketpair()
def send_requests():
    for _ in range(8):
        time.sleep(0.2)
        client.send(b"?")
threading.Thread(target=send_requests).start()
for _ in range(8):
    server.recv(1)
    run_step()
"""
    largest_part = explain_program(tmp_path, source)["breakdown"]["parts"][0]
    assert largest_part["kind"] == "idle"
    assert largest_part["site"].endswith(f"app.py:{FIRST_LINE + 7}")
