"""The launcher for ``cuda/sample.cu``."""

import math
from collections.abc import Sequence

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.access import Sampling
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.values import sample_dtype
from vdbtool.kernels.gpu import accessor
from vdbtool.kernels.gpu.launch import address, by_value, launch, struct

BOUNDS = struct(low="3f8", high="3f8")
SAMPLES = struct(rows="u8", length="u8", scalar=accessor.SCALAR, components="i8")


def linear(
    grid: GridBuffer, positions: Array, how: Sampling, channels: Sequence[BlindArray | None]
) -> list[Array]:
    tree, results = accessor.tree_argument(grid), []
    points = accessor.positions_argument(positions, how.transform), len(positions)
    border = by_value(BOUNDS, *how.bounds.flat), int(how.active_only)
    for channel in channels:
        dtype = sample_dtype(channel.dtype if channel else grid.value_dtype)
        result = cupy.empty((len(positions), *dtype.shape), dtype.base)
        stray_child, missing_row = accessor.Fault(), accessor.Fault()
        out = result, dtype.base.itemsize, stray_child.word, missing_row.word
        samples = _samples(grid, channel)
        launch("sample.sample_linear", result.size, tree, *points, *border, samples, *out)
        if stray_child.row() is not None:
            raise grid.stray_child()
        if channel and missing_row.row() is not None:
            raise grid.missing_row(channel)
        results.append(result)
    return results


def _samples(grid: GridBuffer, channel: BlindArray | None) -> np.ndarray:
    rows = (address(grid.array_bytes(channel)), channel.length) if channel else (0, 0)
    stored = channel.stored if channel else grid.value_dtype
    return by_value(SAMPLES, *rows, *accessor.scalar_argument(stored), math.prod(stored.shape))
