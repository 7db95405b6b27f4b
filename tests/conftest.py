import os

import pytest
from harness import has_gpu, preloads

# It imports the extension, whose sanitized build cannot be loaded into the test runner itself.
collect_ignore = ["gpu/test_python.py"] if preloads() else []


def pytest_collection_modifyitems(items):
    """Tests under gpu/ need the real thing or its recordings, and count as skipped elsewhere."""
    # These leave a context in the runner, which later tests would see as one more user of the GPU.
    items.sort(key=lambda item: item.path.match("gpu/test_python.py"))
    if has_gpu():
        return
    for item in items:
        replayed = os.environ.get("CUWHY_RECORDINGS") and "recordings" in item.fixturenames
        if item.path.parent.name == "gpu" and not replayed:
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))
