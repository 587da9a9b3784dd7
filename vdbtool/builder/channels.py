"""Work out a channel: one value for each voxel, from the points in it."""

from collections.abc import Sequence

import numpy as np

from vdbtool.arrays import Array
from vdbtool.builder.channel_specs import COUNT, Channel
from vdbtool.builder.cloud import PointCloud
from vdbtool.errors import VdbtoolError
from vdbtool.kernels.backend import Backend
from vdbtool.ops.convert import store
from vdbtool.ops.grouping import Grouping
from vdbtool.ops.reducing import reduce_into, without_halves
from vdbtool.ops.reductions import Reduction
from vdbtool.ops.sources import Source


def source_rows(cloud: PointCloud, parts: Sequence[Source], backend: Backend) -> Array:
    """The values of each point that a channel is reduced from: its ``parts``, side by side."""
    columns = []
    for name, column in parts:
        rows = cloud.xyz if name is None else cloud.attributes[name]
        columns.append(rows if column is None else backend.asarray(rows[:, column]))
    if len(parts) == 1:
        return columns[0]
    columns = [without_halves(rows if rows.ndim > 1 else rows[:, None]) for rows in columns]
    base = np.result_type(*{rows.dtype for rows in columns})
    widened = [_exactly(c, base, p.attribute, backend) for c, p in zip(columns, parts, strict=True)]
    return backend.xp.concatenate(widened, axis=1)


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
    name, source, reduce, dtype, parts, is_label = channel
    if source == COUNT:
        store(voxels.counts, dtype, out, f"channel {name!r}", voxels.backend)
        return
    is_normal = parts == (Source("normal"),) and dtype.shape == (3,)
    reduce_into(Reduction(name, reduce, dtype, is_label, is_normal), rows, voxels, out, column)


def as_floats(channel: Channel, values: Array, backend: Backend) -> Array:
    """A channel's rows as the values of a float grid."""
    if values.dtype == np.float32:
        return values
    floats = backend.xp.empty(len(values), np.float32)
    store(values, floats.dtype, floats, f"channel {channel.name!r}", backend)
    return floats
