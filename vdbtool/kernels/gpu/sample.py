"""The launcher for ``cuda/sample.cu``. ``cpu/sample.py`` says what it gives."""

import math
from collections.abc import Sequence

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.transform import Transform
from vdbtool.grid.values import sample_dtype, value_dtype
from vdbtool.kernels.gpu.accessor import (
    SCALAR,
    Fault,
    positions_argument,
    scalar_argument,
    tree_argument,
)
from vdbtool.kernels.gpu.launch import launch

_BOUNDS = np.dtype([("low", "3<f8"), ("high", "3<f8")])
_SAMPLES = np.dtype([("rows", "<u8"), ("length", "<u8"), ("scalar", SCALAR), ("components", "<i8")])


def linear(
    grid: GridBuffer,
    positions: Array,
    transform: Transform,
    bounds: np.ndarray,
    active_only: bool,
    channels: Sequence[BlindArray | None],
) -> list[Array]:
    count, results = len(positions), []
    where = positions_argument(positions, transform), count, np.array(tuple(bounds), _BOUNDS)
    for channel in channels:
        dtype = sample_dtype(channel.dtype if channel else value_dtype(grid))
        result = cupy.empty((count, *dtype.shape), dtype.base)
        stray_child, missing_row = Fault(), Fault()
        launch(
            "sample.sample_linear",
            result.size,
            *(tree_argument(grid), *where, int(active_only), _samples(grid, channel)),
            *(result, dtype.base.itemsize, stray_child.word, missing_row.word),
        )
        if stray_child.row() is not None:
            raise grid.stray_child()
        if channel and missing_row.row() is not None:
            raise grid.missing_row(channel)
        results.append(result)
    return results


def _samples(grid: GridBuffer, channel: BlindArray | None) -> np.ndarray:
    rows = (grid.data.data.ptr + channel.offset, channel.length) if channel else (0, 0)
    stored = channel.stored if channel else value_dtype(grid)
    return np.array((*rows, scalar_argument(stored), math.prod(stored.shape)), _SAMPLES)
