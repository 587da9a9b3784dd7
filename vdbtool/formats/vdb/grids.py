"""The grids that stand for one of ours in OpenVDB: density, and each channel."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.table import first_changed, free_name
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
from vdbtool.grid.values import Places, has_points, places_of, point_counts, read_values
from vdbtool.kernels.walk import Walk
from vdbtool.wording import printable

Read = Callable[[Places], np.ndarray]
ReadPart = Callable[[int | slice, Places], np.ndarray]  #: some components of a vector, or all
_ALL = slice(None)


class VdbGrid(NamedTuple):
    name: str
    read: Read  #: (n,) or (n, 3) float32; (n,) integers where a float would change them
    kind: str = "unknown"  #: OpenVDB's class
    keeps_inactive: bool = False  #: otherwise all that is inactive is the background


def volumes(walk: Walk) -> list[VdbGrid]:
    """``density`` is the scalar value, the number of points, or else 1 where the grid is active."""
    grid, found = walk.grid, []
    if not has_points(grid):
        found = _channels(walk) if grid.grid_type in INDEX_TYPES else _values(walk)
    warn_of_unused(grid, () if has_points(grid) else named_arrays(grid).values())
    if all(volume.name != "density" for volume in found):
        found.insert(0, VdbGrid("density", lambda places: _density(grid, places), "fog volume"))
    names: list[str] = []
    for volume in found:
        names.append(free_name(volume.name, names, printable))
    return [volume._replace(name=name) for volume, name in zip(found, names, strict=True)]


def _density(grid: GridBuffer, places: Places) -> np.ndarray:
    if has_points(grid) and places.depth == Depth.LEAF:
        return point_counts(grid, places).astype(np.float32)
    return np.full(len(places.node), places.depth != Depth.BACKGROUND, np.float32)


def _values(walk: Walk) -> list[VdbGrid]:
    grid = walk.grid
    name, dtype, read = value_name(grid), grid.value_dtype, partial(read_values, grid)
    if dtype.shape or _too_large(walk, dtype, read):
        white = 255 if grid.grid_type == GridType.RGBA8 else None
        parts = _split(walk, name, dtype, lambda part, at: read(at)[..., part], white)
        return [volume._replace(keeps_inactive=True) for volume in parts]
    is_fog = grid.header["grid_class"] == GridClass.FOG_VOLUME
    kind = "level set" if is_level_set(grid) else "fog volume" if is_fog else "unknown"
    return [VdbGrid("density", _AsFloat(grid, name, read), kind, keeps_inactive=True)]


def _channels(walk: Walk) -> list[VdbGrid]:
    grid = walk.grid

    def parts(name: str, array: BlindArray) -> list[VdbGrid]:
        white = white_of(grid, array) if is_color(array) else None
        return _split(walk, name, array.dtype, partial(_channel_part, grid, array), white)

    return [volume for name, array in named_arrays(grid).items() for volume in parts(name, array)]


def _channel_part(
    grid: GridBuffer, array: BlindArray, components: int | slice, places: Places
) -> np.ndarray:
    """Reads no other components, since each of a wide channel's is a grid of its own."""
    index = read_values(grid, places)
    if index.max(initial=0) >= array.length:
        raise grid.missing_row(array)
    return narrow(grid.rows(array)[..., components][index], array)


def _too_large(walk: Walk, dtype: np.dtype, read: Read) -> bool:
    """Whether these are integers of which a float would change some."""
    if dtype.kind not in "iu" or dtype.itemsize < 4:
        return False
    batches = (read(places_of(cells.slots)) for cells in chain(walk.voxels(), walk.tiles()))
    return any(first_changed(values, np.dtype("f4")) is not None for values in batches)


def _split(
    walk: Walk, name: str, dtype: np.dtype, read: ReadPart, white: int | None
) -> list[VdbGrid]:
    """One volume for a scalar or three components, and one more for each other component.

    Colours come with their ``white``, which becomes 1.
    """
    if _too_large(walk, dtype, partial(read, _ALL)):
        stored = np.int32 if dtype == np.int32 else np.int64
        return [VdbGrid(name, lambda places: read(_ALL, places).astype(stored))]
    top = white or 1

    def part(name: str, components: int | slice) -> VdbGrid:
        return VdbGrid(name, _AsFloat(walk.grid, name, partial(read, components), top))

    if not dtype.shape or (dtype.shape == (3,) and name != "density"):
        return [part(name, _ALL)]
    if white and dtype.shape == (4,):
        return [part(name, slice(3)), part("alpha", 3)]
    return [part(f"{name}_{n}", n) for n in range(dtype.shape[0])]


class _AsFloat:
    """Reads as float32. An integer must survive that; a float64 is rounded, with one warning."""

    def __init__(self, grid: GridBuffer, name: str, read: Read, top: int = 1) -> None:
        self._what, self._read, self._top = f"{grid.source}: {name!r} holds", read, top
        self._warned = False

    def __call__(self, places: Places) -> np.ndarray:
        values = self._read(places)
        with np.errstate(over="ignore", invalid="ignore"):
            floats = values.astype(np.float32)
        if values.dtype.itemsize >= 4 and values.dtype != np.float32:
            self._check(values, floats)
        return floats / np.float32(self._top) if self._top > 1 else floats

    def _check(self, values: np.ndarray, floats: np.ndarray) -> None:
        is_float = values.dtype.kind == "f"
        strict = values[np.isinf(floats)] if is_float else values
        if (misfit := first_changed(strict, floats.dtype)) is not None:
            raise VdbtoolError(f"{self._what} {misfit}, which a .vdb float cannot", "export to NPZ")
        if is_float and not self._warned and (first := first_changed(values, floats.dtype)):
            self._warned = True
            rounded = float(np.float32(first))  # a float32's own digits may look like no change
            warn(f"{self._what} doubles, which .vdb rounds: {first} to {rounded}")
