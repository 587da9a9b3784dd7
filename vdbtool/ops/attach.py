"""Add a caller's own values to an index grid, as a channel."""

import numpy as np

from vdbtool.arrays import Array, put_bytes, row_dtype, view_rows
from vdbtool.builder.channel_specs import check_channel_name
from vdbtool.builder.channels import store
from vdbtool.builder.cloud import as_rows
from vdbtool.errors import UsageError
from vdbtool.grid import layout
from vdbtool.grid.blind import new_array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import HEADER, BlindClass
from vdbtool.grid.plan import BlindPlan
from vdbtool.kernels.device import Backend


def attach_channel(grid: GridBuffer, name: str, values: Array, backend: Backend) -> GridBuffer:
    """A copy of ``grid``, which is on ``backend``, with a channel added or replaced.

    ``values`` has a row for each index value, with or without row 0, the background.
    """
    if grid.grid_type not in layout.INDEX_TYPES:
        raise UsageError(
            f"only an index grid has channels, not a {layout.label(grid.grid_type)} grid"
        )
    check_channel_name(name)
    values, length = as_rows(values, "a channel", backend), int(grid.header["value_count"])
    if len(values) not in (length, length - 1):
        raise UsageError(
            f"channel {name!r} has {len(values):,} rows; give {length - 1:,}, one for each index "
            f"from 1 up, or {length:,} to set the background too"
        )
    added = new_array(name, row_dtype(values), length, BlindClass.CHANNEL)
    old = [added if a in grid.channels and a.name == name else a for a in grid.arrays]
    arrays = old if any(array is added for array in old) else [*old, added]

    tree_end = int(grid.header["blind_offset"]) if grid.header["blind_count"] else len(grid.data)
    grid.check_span("the tree", HEADER.itemsize, tree_end - HEADER.itemsize)
    blind = BlindPlan(layout.aligned(max(tree_end, HEADER.itemsize)), arrays, grid.notes)
    data = backend.xp.zeros(blind.grid_size, np.uint8)
    data[:tree_end] = grid.data[:tree_end]
    for array, placed in zip(arrays, blind.arrays, strict=True):
        out = view_rows(data, placed.offset, placed.stored, placed.length)
        if array is added:
            store(values, added.dtype, out[length - len(values) :], f"channel {name!r}", backend)
        else:
            out[...] = grid.rows(array)

    header = grid.read("the header", 0, HEADER).copy()
    header["checksum"] = layout.NO_CHECKSUM
    blind.describe_in(header)
    for offset, patch in ((0, header.tobytes()), *blind.patches()):
        put_bytes(data, offset, patch)
    return GridBuffer(data, grid.source)
