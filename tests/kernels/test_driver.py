"""Starting CUDA in the background."""

import subprocess
import sys
import threading
from unittest.mock import Mock

import pytest

from vdbtool.kernels import driver


@pytest.mark.parametrize(
    ("device", "is_running", "opened"),
    [("auto", False, [0]), ("cuda:2", False, [2]), ("cpu", False, []), ("auto", True, [])],
)
def test_only_the_chosen_gpu_is_opened_and_only_once(monkeypatch, device, is_running, opened):
    library = Mock(**{"cuInit.return_value": 0, "cuDeviceGet.return_value": 0})
    library.cuDeviceGetCount.return_value = 0 if is_running else 3
    monkeypatch.setattr(driver, "_driver", lambda: library)
    monkeypatch.setattr(driver, "_started", threading.Lock())
    monkeypatch.setattr(driver, "find_spec", Mock())
    before = set(threading.enumerate())
    driver.start_cuda(device)
    driver.start_cuda(device)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert [call.args[1] for call in library.cuDeviceGet.call_args_list] == opened
    assert library.cuDevicePrimaryCtxRetain.call_count == len(opened)


def test_it_can_begin_before_numpy_is_imported():
    script = "import sys, vdbtool.kernels.driver; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
