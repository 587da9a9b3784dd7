"""The union, intersection, difference or change of two grids."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from vdbtool.arrays import Array
from vdbtool.errors import VdbtoolError, check_choice, warn
from vdbtool.formats.crs import are_same, title
from vdbtool.grid.blind import BlindArray, new_array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import is_level_set
from vdbtool.grid.layout import BlindClass, GridClass, GridType
from vdbtool.grid.values import has_points
from vdbtool.grid.volume import Column
from vdbtool.kernels.backend import Backend
from vdbtool.ops import regions
from vdbtool.ops.convert import widened
from vdbtool.ops.fields import (
    VoxelField,
    as_index,
    carry,
    pack_field,
    rows_of,
    unpack_field,
    without_point_count,
)
from vdbtool.ops.level_sets import csg
from vdbtool.ops.regions import Region
from vdbtool.ops.restriction import restrict

OPERATIONS = ("union", "intersection", "difference", "change")


def combine(operation: str, first: GridBuffer, second: GridBuffer, backend: Backend) -> GridBuffer:
    """A voxel of ``first`` keeps its values, and one that only ``second`` has takes that one's.

    Two level sets are combined as solids. With any other grid, one counts as its band's voxels.
    """
    check_choice("operation", operation, OPERATIONS)
    _check_placement(first, second)
    if operation != "change" and is_level_set(second):
        if is_level_set(first):
            return csg(operation, first, second, _notes(first.notes or None, second), backend)
        warn(f"{second.source} is a level set and {first.source} is not, so only its band counts")
    a, b = (without_point_count(unpack_field(grid, backend)) for grid in (first, second))
    a = a._replace(info=a.info._replace(notes=_notes(a.info.notes, second)))
    if operation in ("union", "change"):
        return pack_field(_united(operation, a, b, backend), backend)
    part_of = regions.intersection if operation == "intersection" else regions.difference
    region = part_of(a.region, b.region, backend)
    if a.info.grid_type != GridType.INDEX or has_points(first):
        return restrict(first, a, region, backend)
    b = as_index(b, backend)
    b = b._replace(columns=[c for name, c in _by_name(b).items() if name not in _by_name(a)])
    if b.columns:
        region = regions.split(region, b.region, backend)
    return pack_field(VoxelField(a.info, region, _columns(region, a, b, backend)), backend)


def _united(operation: str, a: VoxelField, b: VoxelField, backend: Backend) -> VoxelField:
    if operation == "change" or not _holds(a, b):
        a, b = as_index(a, backend), as_index(b, backend)
    elif b.holds_values and "value" in (notes := a.info.notes or {}):
        value = _agreed(notes["value"], (b.info.notes or {}).get("value", {}), "name", "dtype")
        a = a._replace(info=a.info._replace(notes={**notes, "value": value}))
    # A tile of the first stays whole unless the second has something to say within it.
    is_told = operation == "change" or _adds_columns(b, a)
    own = regions.split(a.region, b.region, backend) if is_told else a.region
    region = regions.union(own, regions.split(b.region, a.region, backend), backend)
    columns = _columns(region, a, b, backend)
    if operation == "change":
        columns = [column for column in columns if column.array.name != "change"]
        array = new_array("change", np.dtype(np.uint8), 0, BlindClass.CHANNEL, reduce="mode")
        columns.append(Column(array, partial(_fill_change, region, a.region, b.region, backend)))
    return VoxelField(a.info, region, columns)


def _notes(own: Mapping[str, Any] | None, second: GridBuffer) -> Mapping[str, Any] | None:
    """The first grid's, with the second's coordinate system if they state none."""
    crs = second.notes.get("crs")
    return {**(own or {}), "crs": crs} if crs and "crs" not in (own or {}) else own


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
    """Whether ``a``'s type of grid can hold all that ``b`` has, and still mean what it says."""
    if a.info.grid_class == GridClass.LEVEL_SET:  # another grid's values are no distances
        return False
    if not (a.holds_values and b.holds_values):
        return not b.columns
    if a.info.grid_type == GridType.BOOL:
        return b.info.grid_type == GridType.BOOL
    own, other = a.columns[0].array.dtype, b.columns[0].array.dtype
    return (common := _common_dtype(own, other)) is not None and common == own


def _adds_columns(b: VoxelField, a: VoxelField) -> bool:
    return not a.holds_values and not {*_by_name(b)} <= {*_by_name(a)}


def _by_name(field: VoxelField) -> dict[str, Column]:
    return {"" if field.holds_values else c.array.name: c for c in field.columns}


def _columns(region: Region, a: VoxelField, b: VoxelField, backend: Backend) -> list[Column]:
    """Each is carried from the second grid, and then from the first over that."""

    def fill(sources: list[tuple[Region, Column]], out: Array) -> None:
        for number, (old, column) in enumerate(sources):
            rows = widened(rows_of(column), out.dtype, backend)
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
    if (dtype := _common_dtype(own.dtype, other.dtype)) is None:
        found = " and ".join(f"{a.dtype.base}{[*a.dtype.shape] or ''}" for a in (own, other))
        cause = f"the grids' channel {own.name!r} is {found}, and no type holds both"
        raise VdbtoolError(cause, "build it alike in both, or under two names")
    return new_array(own.name, dtype, 0, BlindClass.CHANNEL, **_agreed(own.notes, other.notes))


def _agreed(own: Mapping[str, Any], other: Mapping[str, Any], *more: str) -> dict[str, Any]:
    """What both grids' notes say of how some values were made, and under ``more`` keys."""
    keys = "source", "reduce", *more
    return {key: note for key in keys if (note := own.get(key)) and note == other.get(key)}


def _common_dtype(own: np.dtype, other: np.dtype) -> np.dtype | None:
    """The least that holds every value of both exactly, if there is one."""
    base = np.promote_types(own.base, other.base)
    has_wide_integers = any(t.base.kind != "f" and t.base.itemsize == 8 for t in (own, other))
    is_exact = own.shape == other.shape and not (base.kind == "f" and has_wide_integers)
    return np.dtype((base, own.shape)) if is_exact else None


def _fill_change(region: Region, a: Region, b: Region, backend: Backend, out: Array) -> None:
    """1 only in ``a``, 2 only in ``b``, 3 in both."""
    out[...] = 0
    for bit, old in ((1, a), (2, b)):
        rows, found = backend.xp.full(old.row_count, bit, np.uint8), backend.xp.empty_like(out)
        rows[:1] = 0
        carry(region, old, rows, found, backend)
        out |= found
