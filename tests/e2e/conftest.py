import functools
import os

import pytest
from harness import DEVICE, Job

# Tests run side by side, and the CPU's results must not depend on how many threads it happens to get.
os.environ["OMP_NUM_THREADS"] = "1"
# The usual workspace, which PyTorch quadruples on some cards: the tests' budgets are small.
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:2:16:8"


def pytest_collection_modifyitems(items):
    skipped = {"virtual": ["real_only"], "real": ["virtual_only"], "rehearsal": ["real_only", "virtual_only"]}
    for item in items:
        for marker in filter(item.get_closest_marker, skipped[DEVICE]):
            item.add_marker(pytest.mark.skip(reason=marker.replace("_", " ")))


@pytest.fixture
def job(tmp_path):
    return functools.partial(Job, tmp_path)
