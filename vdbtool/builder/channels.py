"""Work out a channel: one value for each voxel, from the points in it."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.builder.channel_specs import COUNT, Channel, fraction_of
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.ordering import order_by_words
from vdbtool.builder.voxels import Grouping
from vdbtool.errors import VdbtoolError
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.reductions import POOLINGS, Pick, wide_dtype
from vdbtool.ops.convert import store
from vdbtool.ops.sources import Source

_FLOAT, _INTEGER = np.dtype(np.float64), np.dtype(np.int64)
_ARITHMETIC = ("sum", "mean", "std")  # the other reductions choose among a voxel's values


def source_rows(cloud: PointCloud, parts: Sequence[Source], backend: Backend) -> Array:
    """The values of each point that a channel is reduced from: its ``parts``, side by side."""
    columns = []
    for name, column in parts:
        rows = cloud.xyz if name is None else cloud.attributes[name]
        columns.append(rows if column is None else backend.asarray(rows[:, column]))
    if len(parts) == 1:
        return columns[0]
    columns = [_without_halves(rows if rows.ndim > 1 else rows[:, None]) for rows in columns]
    base = np.result_type(*{rows.dtype for rows in columns})
    widened = [_exactly(c, base, p.attribute, backend) for c, p in zip(columns, parts, strict=True)]
    return backend.xp.concatenate(widened, axis=1)


def _without_halves(rows: Array) -> Array:
    """No kernel does arithmetic on half floats."""
    return rows.astype(np.float32) if rows.dtype == np.float16 else rows


def _exactly(rows: Array, dtype: np.dtype, name: str | None, backend: Backend) -> Array:
    """Rows in a wider type. Only 64-bit integers that become doubles may not fit."""
    if rows.dtype == dtype:
        return rows
    widened = backend.xp.empty(rows.shape, dtype)
    limits = None if rows.dtype.kind == "f" else (-(2**53), 2**53)
    if backend.rows.store(rows, limits, widened) is not None:
        cause = f"{name!r} has integers beyond 2^53, which a vector of floats would round"
        raise VdbtoolError(cause, "give it a channel of its own")
    return widened


def fill_channel(
    channel: Channel, rows: Array, voxels: Grouping, out: Array, column: int | None = None
) -> None:
    """Reduce ``rows``, or one ``column`` of them, into ``out``: a stored row for each voxel."""
    if not voxels.count:
        return
    backend, rows = voxels.backend, _without_halves(rows).reshape(len(rows), -1)
    if column is not None and channel.reduce in _ARITHMETIC:
        rows, column = backend.asarray(rows[:, column : column + 1]), None
    if _is_pooled(channel, rows):
        is_direct = _holds_any_result(channel, rows.dtype)
        wide = _FLOAT if channel.reduce in _ARITHMETIC else wide_dtype(rows.dtype)
        values = out if is_direct else backend.xp.empty(out.shape, wide)
        pooled = values.reshape(voxels.count, -1)
        backend.reduce.pool(rows, voxels.order, voxels.starts, channel.reduce, pooled)
        if is_direct:
            return
    else:
        with np.errstate(all="ignore"):
            values = _reduce(channel, rows, column, voxels).reshape(out.shape)
    store(values, channel.dtype, out, f"channel {channel.name!r}", backend)


def as_floats(channel: Channel, values: Array, backend: Backend) -> Array:
    """A channel's rows as the values of a float grid."""
    if values.dtype == np.float32:
        return values
    floats = backend.xp.empty(len(values), np.float32)
    store(values, floats.dtype, floats, f"channel {channel.name!r}", backend)
    return floats


def _is_pooled(channel: Channel, rows: Array) -> bool:
    """Wide rows are reduced where they are. Narrow ones are quicker to put in order first."""
    if channel.reduce == "sum" and rows.dtype.kind != "f":  # which is exact, and may overflow
        return False
    is_wide = math.prod(channel.dtype.shape) > 3
    return channel.reduce == "std" or (is_wide and channel.reduce in POOLINGS)


def _holds_any_result(channel: Channel, source: np.dtype) -> bool:
    """Whether a pooled channel needs no rounding to whole numbers, and no check of its range."""
    dtype = channel.dtype.base
    if channel.reduce == "sum":
        return dtype == _FLOAT
    if channel.reduce in _ARITHMETIC:
        return dtype == _FLOAT or (dtype.kind == "f" and source != _FLOAT)
    return bool(np.can_cast(source, dtype))


def _reduce(channel: Channel, rows: Array, column: int | None, voxels: Grouping) -> Array:
    """(voxels, width) results in a 64-bit type. A voxel with only NaN gives NaN, or a sum of 0."""
    if channel.source == COUNT:
        return voxels.counts
    if column is not None:
        return _select(channel, rows, column, voxels)
    if channel.reduce == "sum":
        return voxels.map_runs(rows, partial(_sums, channel, voxels.backend))
    if channel.reduce == "mean":
        unit = channel.parts == (Source("normal"),) and rows.shape[1] == 3
        return voxels.map_runs(rows, partial(_means, unit, voxels.backend))
    columns = [_select(channel, rows, number, voxels) for number in range(rows.shape[1])]
    return columns[0] if len(columns) == 1 else voxels.backend.xp.stack(columns, axis=1)


@np.errstate(all="ignore")
def _sums(channel: Channel, backend: Backend, rows: Array, starts: Array) -> Array:
    if rows.dtype.kind == "f":
        return backend.reduce.sum_runs(rows, starts, _FLOAT)
    sums = backend.reduce.sum_runs(rows, starts, _INTEGER)
    if len(rows) << 8 * rows.dtype.itemsize >= 2**63:  # a sum that wrapped is 2^64 from the truth
        rough = backend.reduce.sum_runs(rows, starts, _FLOAT)
        wrapped = abs(rough - sums) > 2.0**63
        if channel.dtype.base.kind == "f":
            return backend.xp.where(wrapped, rough, sums)
        if wrapped.any():
            raise VdbtoolError(f"channel {channel.name!r}: a sum exceeds int64", "use float64")
    return sums


@np.errstate(all="ignore")
def _means(unit: bool, backend: Backend, rows: Array, starts: Array) -> Array:
    sums = backend.reduce.sum_runs(rows, starts, _FLOAT)
    if rows.dtype.kind == "f":
        sums /= backend.reduce.sum_runs(rows, starts, _FLOAT, ones=True)
    else:
        sums /= (starts[1:] - starts[:-1])[:, None]
    if unit:  # normals that cancel out stay zero
        squares = sums * sums
        length = backend.xp.sqrt(squares[:, :1] + squares[:, 1:2] + squares[:, 2:])
        sums /= backend.xp.where(length > 0, length, 1.0)
    return sums


def _select(channel: Channel, rows: Array, column: int, voxels: Grouping) -> Array:
    """The reductions that choose among a voxel's values."""
    backend, dtype = voxels.backend, rows.dtype
    reduce, keys = backend.reduce, backend.reduce.to_keys(rows, column)
    if channel.reduce in POOLINGS:
        pick = partial(reduce.pick_runs, pick=Pick[channel.reduce.upper()], dtype=dtype)
        return reduce.from_keys(voxels.map_runs(keys, pick), dtype)
    numbers, keys = _ascending_in_voxels(keys, 8 * dtype.itemsize, voxels)
    if channel.reduce == "mode":
        return reduce.from_keys(reduce.modes(keys, numbers, voxels.count, dtype), dtype)
    starts, fraction = backend.sort.run_starts(numbers, voxels.count), fraction_of(channel.reduce)
    *sides, weights = reduce.quantiles(keys, starts, 0.5 if fraction is None else fraction, dtype)
    lower, upper = (reduce.from_keys(side, dtype) for side in sides)
    if fraction is not None:
        return _interpolated(lower.astype(_FLOAT), upper.astype(_FLOAT), weights, backend)
    if channel.is_label:  # halfway between two classes is a third
        return lower
    return backend.xp.where(lower == upper, lower, lower * 0.5 + upper * 0.5)


def _interpolated(lower: Array, upper: Array, weights: Array, backend: Backend) -> Array:
    """From the nearer end, as NumPy does it. Across an infinite gap that would give NaN."""
    where, gap, rest = backend.xp.where, upper - lower, 1 - weights
    between = where(weights < 0.5, lower + gap * weights, upper - gap * rest)
    between = where(gap == np.inf, lower * rest + upper * weights, between)
    return where(lower == upper, lower, between)


def _ascending_in_voxels(keys: Array, bits: int, voxels: Grouping) -> Pair:
    """Voxel numbers and keys, sorted by the key and then, stably, by the voxel."""
    backend = voxels.backend
    if bits <= 32:  # each rides along as the other's value, so nothing is gathered
        keys, numbers = backend.sort.sort_pairs(keys, voxels.numbers, bits)
        return voxels.by_voxel(numbers, keys)
    order = order_by_words(keys, backend)
    numbers, order = voxels.by_voxel(backend.rows.gather(voxels.numbers, order), order)
    return numbers, backend.rows.gather(keys, order)
