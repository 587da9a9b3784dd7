"""Add a caller's own values to an index grid, as a channel."""

from dataclasses import replace

from vdbtool.arrays import Array, row_dtype
from vdbtool.errors import UsageError
from vdbtool.grid.blind import check_channel_name, new_array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INDEX_TYPES, BlindClass, label
from vdbtool.grid.volume import Column
from vdbtool.kernels.backend import Backend
from vdbtool.ops.convert import as_rows, store
from vdbtool.ops.pack import pack
from vdbtool.ops.unpack import unpack


def with_channel(grid: GridBuffer, name: str, values: Array, backend: Backend) -> GridBuffer:
    """A copy of ``grid`` with a channel added or replaced.

    ``values`` has a row for each index value, with or without row 0, the background.
    """
    if grid.grid_type not in INDEX_TYPES:
        raise UsageError(f"only an index grid has channels, not a {label(grid.grid_type)} grid")
    check_channel_name(name)
    values, length = as_rows(values, "a channel", backend), int(grid.header["value_count"])
    if len(values) not in (length, length - 1):
        remedy = (
            f"give {length - 1:,}, one for each index from 1 up, or {length:,} with a background"
        )
        raise UsageError(f"channel {name!r} has {len(values):,} rows", remedy)

    def fill(out: Array) -> None:
        out[:1] = 0
        store(values, row_dtype(values), out[length - len(values) :], f"channel {name!r}", backend)

    added = Column(new_array(name, row_dtype(values), length, BlindClass.CHANNEL), fill)
    volume, replaced = unpack(grid, backend), {c.offset for c in grid.channels if c.name == name}
    columns = [added if column.array.offset in replaced else column for column in volume.columns]
    if not replaced:
        columns.append(added)
    info = volume.info._replace(notes=grid.notes)
    return GridBuffer(
        pack(replace(volume, info=info, columns=columns), backend).data, grid.source, grid.as_built
    )
