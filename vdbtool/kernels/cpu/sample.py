"""Linear sampling in NumPy. ``cuda/sample.cu`` does the same arithmetic in the same order."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid import layout
from vdbtool.grid.access import Depth, Sampling
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.transform import nearest_voxel
from vdbtool.grid.values import Places, read_values, sample_dtype
from vdbtool.kernels.cpu.lookup import lookup, take_rows

_CORNERS = np.array(list(product((0, 1), repeat=3)))


def linear(
    grid: GridBuffer, positions: Array, how: Sampling, channels: Sequence[BlindArray | None]
) -> list[Array]:
    """Sample each channel, or for None the grid's own values, where voxels fit int32."""
    index = np.clip(how.transform.to_index(positions), *how.bounds)
    weights, values = _corners(grid, index, how.active_only)
    results = []
    for channel in channels:
        if channel is None:
            results.append(_blend(weights, values, grid.value_dtype))
        else:
            taken = (take_rows(grid, channel, rows) for rows in np.where(weights > 0, values, 0))
            results.append(_blend(weights, taken, channel.dtype))
    return results


def _corners(grid: GridBuffer, index: Array, active_only: bool) -> Pair:
    """The weight and the value of each position's corners: (8, n)."""
    low = np.floor(index)
    fraction, voxels = index - low, low + _CORNERS[:, None]
    factors = np.where(_CORNERS[:, None], fraction, 1 - fraction)
    weights = factors[..., 0] * factors[..., 1] * factors[..., 2]

    fits = ((voxels >= layout.INT32_MIN) & (voxels <= layout.INT32_MAX)).all(axis=2)
    read = fits & (weights > 0)
    found = lookup(grid, voxels[read].astype(np.int32))
    nowhere = np.zeros(weights.size, np.int64)
    values = read_values(grid, Places(Depth.BACKGROUND, nowhere, nowhere))
    values = values.reshape(*weights.shape, *values.shape[1:])
    values[read] = found.value
    if active_only:
        weights[~read] = 0
        weights[read] *= found.active
        lonely = np.flatnonzero(~weights.any(axis=0))
        weights[(nearest_voxel(index[lonely]) > low[lonely]) @ [4, 2, 1], lonely] = 1
    return weights, values


def _blend(weights: Array, values: Iterable[Array], dtype: np.dtype) -> Array:
    """A weighted mean that rounding cannot take outside its terms, a corner's rows at a time."""
    shape = weights.shape[1], *dtype.shape
    sums, totals = np.full(shape, -0.0), np.zeros(shape)
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    with np.errstate(all="ignore"):
        for weight, corner in zip(weights, values, strict=True):
            weight, value = weight[:, None] if len(shape) > 1 else weight, corner.astype(np.float64)
            used = weight > 0
            np.add(sums, weight * value, out=sums, where=used)
            np.minimum(low, value, out=low, where=used)
            np.maximum(high, value, out=high, where=used)
            totals += weight
        mean = sums / totals
        mean = np.where(mean < low, low, np.where(mean > high, high, mean))
        return np.where(np.isnan(mean), np.nan, mean).astype(sample_dtype(dtype).base)
