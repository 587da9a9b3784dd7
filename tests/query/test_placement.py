"""Where ``auto`` takes a whole grid, with a stand-in for the GPU."""

import copy

import numpy as np
import pytest

from tests.helpers import build
from vdbtool.jobs.export import ExportOptions, choose_backend
from vdbtool.kernels.device import CPU
from vdbtool.query import placement


@pytest.fixture
def gpu(monkeypatch):
    gpu = copy.copy(CPU)
    gpu.is_gpu, gpu.free_memory = True, lambda: 2**40
    gpu.has_room = lambda size: size <= gpu.free_memory()

    def select(device, like=None, small=False):
        return gpu if device == "cuda" or (device == "auto" and not small) else CPU

    monkeypatch.setattr(placement, "select", select)
    return gpu


@pytest.fixture
def grid():
    return build(np.zeros((1, 3)), 1, type="index", device="cpu")


def test_auto_leaves_a_grid_that_does_not_fit_on_the_cpu(gpu, grid):
    assert placement.backend_for(grid, "auto") is gpu
    assert placement.backend_for(grid, "auto", scratch=2**40) is CPU
    gpu.free_memory = lambda: len(grid.data) - 1
    assert placement.backend_for(grid, "auto") is CPU
    assert placement.backend_for(grid, "cuda", small=True) is gpu


def test_export_takes_a_gpu_for_many_rows(gpu, grid):
    assert choose_backend(grid, ExportOptions("ply"), "auto") is CPU
    header = grid.header
    header["active_voxels"], header["node_counts"][0] = 10**9, 10**7
    del grid.counts
    assert choose_backend(grid, ExportOptions("ply"), "auto") is gpu
    assert choose_backend(grid, ExportOptions("ply"), "cpu") is CPU
    assert choose_backend(grid, ExportOptions("nvdb"), "auto") is CPU
