"""Work out a channel: one value for each voxel, from the points in it."""

from functools import partial

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.builder.channel_specs import COUNT, Channel
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.ordering import order_by_words
from vdbtool.builder.voxels import Grouping
from vdbtool.errors import VdbtoolError
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.reductions import Pick
from vdbtool.ops.convert import store

_FLOAT, _INTEGER = np.dtype(np.float64), np.dtype(np.int64)


def source_rows(
    cloud: PointCloud, attribute: str | None, column: int | None, backend: Backend
) -> Array:
    """The values of each point that a channel is reduced from."""
    rows = cloud.xyz if attribute is None else cloud.attributes[attribute]
    return rows if column is None else backend.asarray(rows[:, column])


def fill_channel(
    channel: Channel, rows: Array, voxels: Grouping, out: Array, column: int | None = None
) -> None:
    """Reduce ``rows``, or one ``column`` of them, into ``out``: a stored row for each voxel."""
    if not voxels.count:
        return
    if rows.dtype == np.float16:  # no kernel does arithmetic on halves
        rows = rows.astype(np.float32)
    with np.errstate(all="ignore"):
        values = _reduce(channel, rows.reshape(len(rows), -1), column, voxels)
    what = f"channel {channel.name!r}"
    store(values.reshape(out.shape), channel.dtype, out, what, voxels.backend)


def as_floats(channel: Channel, values: Array, backend: Backend) -> Array:
    """A channel's rows as the values of a float grid."""
    if values.dtype == np.float32:
        return values
    floats = backend.xp.empty(len(values), np.float32)
    store(values, floats.dtype, floats, f"channel {channel.name!r}", backend)
    return floats


def _reduce(channel: Channel, rows: Array, column: int | None, voxels: Grouping) -> Array:
    """(voxels, width) results in a 64-bit type. A voxel with only NaN gives NaN, or a sum of 0."""
    if channel.source == COUNT:
        return voxels.counts
    if column is not None and channel.reduce not in ("sum", "mean"):
        return _select(channel, rows, column, voxels)
    if column is not None:
        rows = voxels.backend.asarray(rows[:, column : column + 1])
    if channel.reduce == "sum":
        return voxels.map_runs(rows, partial(_sums, channel, voxels.backend))
    if channel.reduce == "mean":
        unit = channel.attribute == "normal" and rows.shape[1] == 3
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
    if channel.reduce not in ("mode", "median"):
        pick = partial(reduce.pick_runs, pick=Pick[channel.reduce.upper()], dtype=dtype)
        return reduce.from_keys(voxels.map_runs(keys, pick), dtype)
    numbers, keys = _ascending_in_voxels(keys, 8 * dtype.itemsize, voxels)
    if channel.reduce == "mode":
        return reduce.from_keys(reduce.modes(keys, numbers, voxels.count, dtype), dtype)
    middles = reduce.middles(keys, backend.sort.run_starts(numbers, voxels.count), dtype)
    lower, upper = (reduce.from_keys(middle, dtype) for middle in middles)
    if channel.is_label:  # halfway between two classes is a third
        return lower
    return backend.xp.where(lower == upper, lower, lower * 0.5 + upper * 0.5)


def _ascending_in_voxels(keys: Array, bits: int, voxels: Grouping) -> Pair:
    """Voxel numbers and keys, sorted by the key and then, stably, by the voxel."""
    backend = voxels.backend
    if bits <= 32:  # each rides along as the other's value, so nothing is gathered
        keys, numbers = backend.sort.sort_pairs(keys, voxels.numbers, bits)
        return voxels.by_voxel(numbers, keys)
    order = order_by_words(keys, backend)
    numbers, order = voxels.by_voxel(backend.rows.gather(voxels.numbers, order), order)
    return numbers, backend.rows.gather(keys, order)
