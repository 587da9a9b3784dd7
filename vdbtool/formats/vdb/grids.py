"""The grids that stand for one of ours in OpenVDB: their names, their types and their values."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import row_dtype
from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.reframing import Move, Reframing
from vdbtool.formats.table import first_changed, free_name
from vdbtool.formats.vdb.encoding import TYPE_NAMES
from vdbtool.formats.vdb.layout import CLASS_NAMES, came_from_vdb
from vdbtool.formats.vdb.tree_order import values_at
from vdbtool.grid.access import Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer, narrow
from vdbtool.grid.columns import (
    is_color,
    is_level_set,
    named_arrays,
    value_name,
    warn_of_unused,
    white_of,
)
from vdbtool.grid.layout import INDEX_TYPES, GridClass, GridType
from vdbtool.grid.values import Places, has_points
from vdbtool.kernels.walk import Walk
from vdbtool.threads import blocks
from vdbtool.wording import printable

Convert = Callable[[np.ndarray], np.ndarray]  #: from what some slots of our tree hold
ConvertPart = Callable[[int | slice, np.ndarray], np.ndarray]  #: some components, or all
_ALL = slice(None)
_FOG = CLASS_NAMES[GridClass.FOG_VOLUME]
_FLOAT, _WHOLE = np.dtype(np.float32), 1 << 24
_OPENVDB_TYPES = {GridType[n] for n in "MASK BOOL INT32 INT64 FLOAT DOUBLE VEC3F VEC3D".split()}


class VdbGrid(NamedTuple):
    """One grid of a ``.vdb`` file. It has the tree of ours."""

    name: str
    value_type: str  #: as OpenVDB names it
    convert: Convert
    background: np.ndarray
    kind: str = "unknown"  #: OpenVDB's class
    keeps_inactive: bool = False  #: otherwise all that is inactive is the background
    is_whole: bool = False  #: whether its floats stand for integers
    is_half: bool = False


class _Column(NamedTuple):
    """A grid's values, or one of its channels."""

    name: str
    dtype: np.dtype
    read: ConvertPart
    batches: Callable[[], Iterator[np.ndarray]]  #: all that it holds
    white: int | None  #: of colours. It becomes 1

    def moved(self, move: Move | None) -> "_Column":
        if move is None:
            return self
        return self._replace(
            dtype=move.dtype,
            read=lambda components, held: move.apply(self.read(_ALL, held))[..., components],
            batches=lambda: map(move.apply, self.batches()),
        )


def volumes(walk: Walk, name: str | None, reframing: Reframing) -> list[VdbGrid]:
    """The grids in the file's order. ``name`` is for the values, or else for ``density``."""
    grid = walk.grid
    warn_of_unused(grid, () if has_points(grid) else named_arrays(grid).values())
    if has_points(grid):
        counts = _new(grid, name or "density", lambda held: held.astype(_FLOAT))
        found = [counts._replace(kind=_FOG, is_whole=True)]
    elif grid.grid_type in INDEX_TYPES:
        found = _with_density(_channels(grid, name, reframing), name or "density")
    elif came_from_vdb(grid) and grid.grid_type in _OPENVDB_TYPES:
        found = [_as_it_came(grid, name or grid.name, reframing)]
    else:
        found = _values(walk, name, reframing)
    names: list[str] = []
    for volume in found:
        is_unnamed = came_from_vdb(grid) and not volume.name  # which OpenVDB allows
        names.append("" if is_unnamed else free_name(volume.name, names, printable))
    return [volume._replace(name=name) for volume, name in zip(found, names, strict=True)]


def _new(grid: GridBuffer, name: str, convert: Convert) -> VdbGrid:
    nowhere = np.zeros(1, np.int64)
    background = convert(values_at(grid, Places(Depth.BACKGROUND, nowhere, nowhere)))
    value_type = TYPE_NAMES.get(row_dtype(background), "bool")
    return VdbGrid(name, value_type, convert, background[0, ...])


def _with_density(found: list[VdbGrid], name: str = "density") -> list[VdbGrid]:
    """Unless one of the grids has the name, the first is a fog that is 1 where they are active."""
    if any(volume.name == name and not volume.background.shape for volume in found):
        return found
    zero = np.zeros((), _FLOAT)
    return [VdbGrid(name, "float", lambda held: np.ones(len(held), _FLOAT), zero, _FOG), *found]


def _as_it_came(grid: GridBuffer, name: str, reframing: Reframing) -> VdbGrid:
    """A grid that was read from a ``.vdb`` file, in its own type and class."""
    move = reframing.move_values(grid)
    if move and grid.grid_class == GridClass.STAGGERED:
        cause = f"{grid.source}: a staggered grid's components belong to its voxels' faces"
        raise VdbtoolError(f"{cause}, so it cannot be turned", "leave out `up=`")
    volume = _new(grid, name, move.apply if move else np.asarray)
    if grid.grid_type == GridType.MASK:
        volume = volume._replace(value_type="mask")
    kind = CLASS_NAMES.get(grid.grid_class, "unknown")
    return volume._replace(kind=kind, keeps_inactive=True)


def _values(walk: Walk, name: str | None, reframing: Reframing) -> list[VdbGrid]:
    grid = walk.grid

    def active() -> Iterator[np.ndarray]:
        return (cells.value for cells in chain(walk.voxels(), walk.tiles()))

    white = 255 if grid.grid_type == GridType.RGBA8 else None
    column = _Column(value_name(grid), grid.value_dtype, _value_part, active, white)
    column = column.moved(reframing.move_values(grid))
    parts = [volume._replace(keeps_inactive=True) for volume in _split(grid, column)]
    if column.dtype.shape or parts[0].value_type != "float":
        return _with_density([_renamed(grid, parts[0], name, parts[0].name), *parts[1:]])
    is_fog = grid.header["grid_class"] == GridClass.FOG_VOLUME or column.name == "density"
    kind = "level set" if is_level_set(grid) else _FOG if is_fog else "unknown"
    is_whole = parts[0].is_whole or grid.notes.get("value", {}).get("source") == "count"
    usual = (("surface" in grid.notes or came_from_vdb(grid)) and grid.name) or "density"
    return [_renamed(grid, parts[0]._replace(kind=kind, is_whole=is_whole), name, usual)]


def _value_part(components: int | slice, values: np.ndarray) -> np.ndarray:
    return values[..., components]


def _renamed(grid: GridBuffer, volume: VdbGrid, asked: str | None, usual: str) -> VdbGrid:
    if not asked and grid.name not in ("", usual):
        warn(f"{grid.source}: {grid.name!r} is written as {usual!r}; `name=` chooses another")
    return volume._replace(name=asked or usual)


def _channels(grid: GridBuffer, name: str | None, reframing: Reframing) -> list[VdbGrid]:
    """A ``density`` channel is fog, and takes ``name``."""
    found = []
    for channel, array in named_arrays(grid).items():
        white = white_of(grid, array) if is_color(array) else None
        read, rows = partial(_channel_part, grid, array), partial(_channel_rows, grid, array)
        column = _Column(channel, array.dtype, read, rows, white)
        parts = _split(grid, column.moved(reframing.move_array(array)))
        if parts[0].name == "density":
            kind = _FOG if parts[0].value_type == "float" else "unknown"
            parts = [parts[0]._replace(name=name or "density", kind=kind)]
        found += parts
    return found


def _channel_rows(grid: GridBuffer, array: BlindArray) -> Iterator[np.ndarray]:
    return (narrow(grid.rows(array)[rows], array) for rows in blocks(array.length))


def _channel_part(
    grid: GridBuffer, array: BlindArray, components: int | slice, index: np.ndarray
) -> np.ndarray:
    """Reads no other components, since each of a wide channel's is a grid of its own."""
    if index.max(initial=0) >= array.length:
        raise grid.missing_row(array)
    return narrow(grid.rows(array)[..., components][index.view(np.int64)], array)


def _split(grid: GridBuffer, column: _Column) -> list[VdbGrid]:
    """One grid for a scalar or three components, and one more for each other component."""
    name, dtype = column.name, column.dtype
    misfit = _first_misfit(column)
    if misfit is not None and dtype.kind in "iu":
        stored = np.int32 if dtype == np.int32 else np.int64
        return [_new(grid, name, lambda held: column.read(_ALL, held).astype(stored))]
    if misfit is not None:
        rounded = float(_as_floats(grid, name, np.array([misfit]))[0])
        warn(f"{grid.source}: {name!r} holds doubles, which .vdb rounds: {misfit} to {rounded}")

    def part(name: str, components: int | slice) -> VdbGrid:
        def convert(held: np.ndarray) -> np.ndarray:
            floats = _as_floats(grid, name, column.read(components, held))
            return floats / np.float32(column.white) if column.white else floats

        is_whole = dtype.base.kind != "f" and not column.white
        return _new(grid, name, convert)._replace(is_whole=is_whole)

    if not dtype.shape or (dtype.shape == (3,) and name != "density"):
        return [part(name, _ALL)]
    if column.white and dtype.shape == (4,):
        return [part(name, slice(3)), part("alpha", 3)]
    return [part(f"{name}_{n}", n) for n in range(dtype.shape[0])]


def _first_misfit(column: _Column) -> np.generic | None:
    """The first value that a float would change. A vector of integers is checked as it is read."""
    base = column.dtype.base
    if np.can_cast(base, _FLOAT) or (base.kind != "f" and column.dtype.shape):
        return None
    for values in column.batches():
        if not _is_small(values) and (misfit := first_changed(values, _FLOAT)) is not None:
            return misfit
    return None


def _is_small(values: np.ndarray) -> bool:
    """Whether these are integers in the range where floats leave none out."""
    if values.dtype.kind == "f":
        return False
    return values.min(initial=0) >= -_WHOLE and values.max(initial=0) <= _WHOLE


def _as_floats(grid: GridBuffer, name: str, values: np.ndarray) -> np.ndarray:
    """An integer must survive as a float32. A double is rounded, but not to infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        floats = values.astype(_FLOAT, copy=False)
    if np.can_cast(values.dtype, _FLOAT) or _is_small(values):
        return floats
    strict = values[np.isinf(floats)] if values.dtype.kind == "f" else values
    if (misfit := first_changed(strict, _FLOAT)) is not None:
        cause = f"{grid.source}: {name!r} holds {misfit}, which a .vdb float cannot"
        raise VdbtoolError(cause, "export to NPZ")
    return floats
