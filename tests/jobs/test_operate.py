"""Where ``auto`` runs an operation, with a stand-in for the GPU."""

import pytest

from tests import grids
from tests.query.test_placement import gpu  # noqa: F401
from vdbtool.errors import TooLargeError
from vdbtool.jobs import operate
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.grid_task import GridTask
from vdbtool.progress import WHOLE, Progress
from vdbtool.query import placement


@pytest.fixture
def tried(gpu, tmp_path, monkeypatch):  # noqa: F811
    """Runs a task on a small grid, and gives whether each attempt was on the GPU."""
    monkeypatch.setattr(operate, "select", placement.select)
    paths = [str(grids.save(grids.own("index"), tmp_path / "a.nvdb"))]

    def run(device, fault=None, **growth):
        attempts, shares = [], []

        def work(grid, backend, advance):
            attempts.append(backend.is_gpu)
            advance(0.5)
            if fault and backend.is_gpu:
                raise fault
            return grid

        task, out = GridTask(work, paths, True, **growth), Destination(str(tmp_path / "b.nvdb"))
        operate.operate(task, out, Progress(shares.append), device=device)
        assert 0 < shares[0] < WHOLE == pytest.approx(sum(shares))
        return attempts

    return run


def test_only_a_large_result_is_worth_a_gpu(tried):
    assert tried("auto", reach=10) == tried("auto", factor=4) == [False]
    assert tried("auto", reach=500) == tried("auto", factor=50) == tried("cuda") == [True]


@pytest.mark.parametrize("fault", [MemoryError, TooLargeError])
def test_only_auto_leaves_a_gpu_that_is_too_small(tried, fault):
    assert tried("auto", fault, factor=50) == [True, False]
    with pytest.raises(fault):
        tried("cuda", fault)
