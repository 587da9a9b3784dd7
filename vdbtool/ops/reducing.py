"""Reduce each voxel's rows to one. NaN is left out; alone, it gives NaN or a sum of 0."""

import math
from functools import partial

import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.reductions import POOLINGS, Pick, wide_dtype
from vdbtool.ops.convert import MisfitError, store
from vdbtool.ops.grouping import Grouping
from vdbtool.ops.ranking import AscendingRuns, WeightedRuns
from vdbtool.ops.reductions import Reduction, fraction_of

_FLOAT, _INTEGER = np.dtype(np.float64), np.dtype(np.int64)
_ARITHMETIC = ("sum", "mean", "std")  # the other reductions choose among a voxel's values


def reduce_into(
    channel: Reduction,
    rows: Array,
    voxels: Grouping,
    out: Array,
    column: int | None = None,
    weights: Array | None = None,
) -> None:
    """Reduce ``rows``, or one ``column`` of them, into ``out``: a stored row for each voxel.

    A row counts as many times as its int64 weight. A mean's ``weights`` may be doubles, and 0.
    """
    backend, rows = voxels.backend, without_halves(rows).reshape(len(rows), -1)
    if column is not None and channel.reduce in _ARITHMETIC:
        rows, column = backend.asarray(rows[:, column : column + 1]), None
    if channel.reduce == "sum" and rows.dtype.kind != "f" and weights is not None:
        rows, weights = _products(channel, rows, weights), None
    if _is_pooled(channel, rows, voxels.is_local or weights is not None):
        is_unit = channel.is_normal and channel.reduce == "mean"
        is_direct = _holds_any_result(channel, rows.dtype) and not is_unit
        wide = _FLOAT if channel.reduce in _ARITHMETIC else wide_dtype(rows.dtype)
        values = out if is_direct else backend.xp.empty(out.shape, wide)
        pooled = values.reshape(voxels.count, -1)
        if weights is not None:
            weights = backend.asarray(weights, _FLOAT) if channel.reduce in _ARITHMETIC else None
        order, starts = voxels.order, voxels.starts
        backend.reduce.pool(rows, order, starts, channel.reduce, pooled, weights, voxels.most)
        if is_direct:
            return
        if is_unit:
            _normalize(pooled, backend)
    else:
        with np.errstate(all="ignore"):
            values = _reduce(channel, rows, column, voxels, weights).reshape(out.shape)
    store(values, channel.dtype, out, f"channel {channel.name!r}", backend)


def without_halves(rows: Array) -> Array:
    """No kernel does arithmetic on half floats."""
    return rows.astype(np.float32) if rows.dtype == np.float16 else rows


def _is_pooled(channel: Reduction, rows: Array, even_narrow: bool) -> bool:
    """Wide rows are reduced where they are. Narrow, scattered ones are first put in order."""
    if channel.reduce == "sum" and rows.dtype.kind != "f":  # which is exact, and may overflow
        return False
    is_wide = math.prod(channel.dtype.shape) > 3
    return channel.reduce == "std" or ((is_wide or even_narrow) and channel.reduce in POOLINGS)


def _holds_any_result(channel: Reduction, source: np.dtype) -> bool:
    """Whether a pooled channel needs no rounding to whole numbers, and no check of its range."""
    dtype = channel.dtype.base
    if channel.reduce == "sum":
        return dtype == _FLOAT
    if channel.reduce in _ARITHMETIC:
        return dtype == _FLOAT or (dtype.kind == "f" and source != _FLOAT)
    return bool(np.can_cast(source, dtype))


def _reduce(
    channel: Reduction, rows: Array, column: int | None, voxels: Grouping, weights: Array | None
) -> Array:
    """(voxels, width) results in a 64-bit type."""
    if column is not None:
        return _select(channel, rows, column, voxels, weights)
    if channel.reduce == "sum":
        return voxels.map_runs(rows, partial(_sums, channel, voxels.backend))
    if channel.reduce == "mean":
        return voxels.map_runs(rows, partial(_means, channel.is_normal, voxels.backend))
    columns = [_select(channel, rows, number, voxels, weights) for number in range(rows.shape[1])]
    return columns[0] if len(columns) == 1 else voxels.backend.xp.stack(columns, axis=1)


@np.errstate(all="ignore")
def _sums(channel: Reduction, backend: Backend, rows: Array, starts: Array) -> Array:
    if rows.dtype.kind == "f":
        return backend.reduce.sum_runs(rows, starts, _FLOAT)
    sums = backend.reduce.sum_runs(rows, starts, _INTEGER)
    if len(rows) << 8 * rows.dtype.itemsize >= 2**63:  # a sum that wrapped is 2^64 from the truth
        rough = backend.reduce.sum_runs(rows, starts, _FLOAT)
        wrapped = abs(rough - sums) > 2.0**63
        if channel.dtype.base.kind == "f":
            return backend.xp.where(wrapped, rough, sums)
        if wrapped.any():
            raise _beyond_int64(channel)
    return sums


def _products(channel: Reduction, rows: Array, weights: Array) -> Array:
    """Whole numbers times their weights: exactly, unless their sums are to be floats."""
    rough = rows * weights.astype(_FLOAT)[:, None]
    if channel.dtype.base.kind == "f":
        return rough
    if (abs(rough) >= 2.0**63).any():
        raise _beyond_int64(channel)
    return rows.astype(_INTEGER) * weights[:, None]


def _beyond_int64(channel: Reduction) -> MisfitError:
    return MisfitError(f"channel {channel.name!r}: a sum exceeds int64", "use float64")


@np.errstate(all="ignore")
def _means(unit: bool, backend: Backend, rows: Array, starts: Array) -> Array:
    sums = backend.reduce.sum_runs(rows, starts, _FLOAT)
    if rows.dtype.kind == "f":
        sums /= backend.reduce.sum_runs(rows, starts, _FLOAT, ones=True)
    else:
        sums /= (starts[1:] - starts[:-1])[:, None]
    if unit:
        _normalize(sums, backend)
    return sums


@np.errstate(all="ignore")
def _normalize(normals: Array, backend: Backend) -> None:
    """In place. Normals that have cancelled out stay zero."""
    squares = normals * normals
    length = backend.xp.sqrt(squares[:, :1] + squares[:, 1:2] + squares[:, 2:])
    normals /= backend.xp.where(length > 0, length, 1.0)


def _select(
    channel: Reduction, rows: Array, column: int, voxels: Grouping, weights: Array | None
) -> Array:
    """The reductions that choose among a voxel's values."""
    backend, dtype = voxels.backend, rows.dtype
    reduce, keys = backend.reduce, backend.reduce.to_keys(rows, column)
    if channel.reduce in POOLINGS:
        pick = partial(reduce.pick_runs, pick=Pick[channel.reduce.upper()], dtype=dtype)
        return reduce.from_keys(voxels.map_runs(keys, pick), dtype)
    fraction = fraction_of(channel.reduce)
    runs = (
        AscendingRuns(keys, dtype, voxels)
        if weights is None
        else WeightedRuns(keys, dtype, voxels, weights)
    )
    if channel.reduce == "mode":
        return reduce.from_keys(runs.modes(), dtype)
    *sides, shares = runs.quantiles(0.5 if fraction is None else fraction)
    lower, upper = (reduce.from_keys(side, dtype) for side in sides)
    if fraction is not None:
        return _interpolated(lower.astype(_FLOAT), upper.astype(_FLOAT), shares, backend)
    if channel.is_label:  # halfway between two classes is a third
        return lower
    return backend.xp.where(lower == upper, lower, lower * 0.5 + upper * 0.5)


def _interpolated(lower: Array, upper: Array, weights: Array, backend: Backend) -> Array:
    """From the nearer end, as NumPy does it. Across an infinite gap that would give NaN."""
    where, gap, rest = backend.xp.where, upper - lower, 1 - weights
    between = where(weights < 0.5, lower + gap * weights, upper - gap * rest)
    between = where(gap == np.inf, lower * rest + upper * weights, between)
    return where(lower == upper, lower, between)
