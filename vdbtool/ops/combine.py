"""The union, intersection, difference or change of two grids."""

from functools import partial

import numpy as np

from vdbtool.arrays import Array
from vdbtool.errors import VdbtoolError, check_choice, warn
from vdbtool.formats.crs import are_same, title
from vdbtool.grid.blind import BlindArray, new_array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import BlindClass, GridType
from vdbtool.grid.volume import Column
from vdbtool.kernels.backend import Backend
from vdbtool.ops import regions
from vdbtool.ops.fields import (
    VoxelField,
    as_index,
    carried,
    carry,
    pack_field,
    rows_of,
    unpack_field,
    without_point_count,
)
from vdbtool.ops.regions import Region

OPERATIONS = ("union", "intersection", "difference", "change")


def combine(operation: str, first: GridBuffer, second: GridBuffer, backend: Backend) -> GridBuffer:
    """A voxel of ``first`` keeps its values, and one that only ``second`` has takes that one's."""
    check_choice("operation", operation, OPERATIONS)
    _check_placement(first, second)
    a, b = (without_point_count(unpack_field(grid, backend)) for grid in (first, second))
    if operation in ("intersection", "difference"):
        region = getattr(regions, operation)(a.region, b.region, backend)
        if a.info.grid_type != GridType.INDEX:
            return pack_field(carried(a, region, backend), backend)
        b = as_index(b, backend)
        if _adds_columns(b, a):
            region = regions.split(region, b.region, backend)
    else:
        if operation == "change" or not _holds(a, b):
            a, b = as_index(a, backend), as_index(b, backend)
        # A tile of the first stays whole unless the second has something to say within it.
        is_told = operation == "change" or _adds_columns(b, a)
        own = regions.split(a.region, b.region, backend) if is_told else a.region
        region = regions.union(own, regions.split(b.region, a.region, backend), backend)
    columns = _columns(region, a, b, backend)
    if operation == "change":
        columns = [column for column in columns if column.array.name != "change"]
        array = new_array("change", np.dtype(np.uint8), 0, BlindClass.CHANNEL, reduce="mode")
        columns.append(Column(array, partial(_fill_change, region, a.region, b.region, backend)))
    if (crs := second.notes.get("crs")) and "crs" not in first.notes:
        a = a._replace(info=a.info._replace(notes={**(a.info.notes or {}), "crs": crs}))
    return pack_field(VoxelField(a.info, region, columns), backend)


def _check_placement(first: GridBuffer, second: GridBuffer) -> None:
    grids, own, other = (first, second), first.transform, second.transform
    if own != other and own.describe() != other.describe():
        found = ", and ".join(f"{grid.source} has {grid.transform.describe()}" for grid in grids)
        remedy = "build both with the same `voxel_size=` and `origin=`"
        raise VdbtoolError(f"the grids' transforms differ: {found}", remedy)
    systems = [grid.notes.get("crs") for grid in grids]
    if systems[0] and systems[1] and not are_same(systems[0], systems[1]):
        found = " and ".join(map(title, filter(None, systems)))
        warn(f"the grids' coordinate systems differ, {found}; the result states the first")


def _holds(a: VoxelField, b: VoxelField) -> bool:
    """Whether ``a``'s type of grid can hold all that ``b`` has."""
    if not (a.holds_values and b.holds_values):
        return not b.columns
    own, other = a.columns[0].array.dtype, b.columns[0].array.dtype
    return own.shape == other.shape and np.can_cast(other.base, own.base)


def _adds_columns(b: VoxelField, a: VoxelField) -> bool:
    return not a.holds_values and not {*_by_name(b)} <= {*_by_name(a)}


def _by_name(field: VoxelField) -> dict[str, Column]:
    return {"" if field.holds_values else c.array.name: c for c in field.columns}


def _columns(region: Region, a: VoxelField, b: VoxelField, backend: Backend) -> list[Column]:
    """Each is carried from the second grid, and then from the first over that."""

    def fill(sources: list[tuple[Region, Column]], out: Array) -> None:
        for number, (old, column) in enumerate(sources):
            rows = backend.asarray(rows_of(column), out.dtype)
            carry(region, old, rows, out, backend, fills=number == 0)
        out[:1] = rows[:1]

    columns, sides = [], [(field.region, _by_name(field)) for field in (b, a)]
    for name in _by_name(a) | _by_name(b):
        sources = [(old, named[name]) for old, named in sides if name in named]
        arrays = [column.array for _, column in sources]
        array = arrays[-1] if a.holds_values else _common(arrays[-1], arrays[0])
        columns.append(Column(array, partial(fill, sources)))
    return columns


def _common(own: BlindArray, other: BlindArray) -> BlindArray:
    """A channel that holds the values of both."""
    if (own.dtype, own.notes) == (other.dtype, other.notes):
        return own
    types = own.dtype.base, other.dtype.base
    base = np.promote_types(*types)
    would_round = base.kind == "f" and any(t.kind != "f" and t.itemsize == 8 for t in types)
    if own.dtype.shape != other.dtype.shape or would_round:
        found = " and ".join(f"{a.dtype.base}{[*a.dtype.shape] or ''}" for a in (own, other))
        cause = f"the grids' channel {own.name!r} is {found}, and no type holds both"
        raise VdbtoolError(cause, "build it alike in both, or under two names")
    agreed = {
        k: v for k in ("source", "reduce") if (v := own.notes.get(k)) and v == other.notes.get(k)
    }
    return new_array(own.name, np.dtype((base, own.dtype.shape)), 0, BlindClass.CHANNEL, **agreed)


def _fill_change(region: Region, a: Region, b: Region, backend: Backend, out: Array) -> None:
    """1 only in ``a``, 2 only in ``b``, 3 in both."""
    out[...] = 0
    for bit, old in ((1, a), (2, b)):
        rows, found = backend.xp.full(old.row_count, bit, np.uint8), backend.xp.empty_like(out)
        rows[:1] = 0
        carry(region, old, rows, found, backend)
        out |= found
