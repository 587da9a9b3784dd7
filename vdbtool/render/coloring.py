"""What a picture's colours show: a value for each voxel, and the palette that suits the values."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from vdbtool.arrays import Array
from vdbtool.errors import UsageError
from vdbtool.formats.clouds.names import is_label
from vdbtool.formats.las.classes import class_names
from vdbtool.grid.access import Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import (
    is_color,
    is_level_set,
    keeps_meaning,
    named_arrays,
    value_name,
    white_of,
)
from vdbtool.grid.layout import GridType, Semantic
from vdbtool.grid.values import has_points
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.pixels import Measure, Reading, measured
from vdbtool.ops.sources import find_component
from vdbtool.query.attributes import names_classes
from vdbtool.render import palettes
from vdbtool.render.camera import up_vector
from vdbtool.render.palettes import Palette

LEVEL_COLORS: dict[int, tuple[str, str]] = {
    Depth.LEAF: ("leaf", "f5a93c"),
    Depth.LOWER: ("lower tile", "3fb8af"),
    Depth.UPPER: ("upper tile", "5577d9"),
    Depth.ROOT: ("root tile", "b06fd6"),
    Depth.BACKGROUND: ("background", "6b7280"),
}
BUILT_IN = ("auto", "none", "height", "level", "value")
_WIDEST = 4  # components
_SIGNED_COLOR = Measure(Reading.COLOR, (127.5,) * 3, 127.5)


@dataclass(frozen=True)
class Coloring:
    title: str
    values: Callable[[Array], Array]  #: a row for each of (n, 3) voxels
    colormap: str | None  #: the one that suits it, if it takes one
    measure: Measure = field(default_factory=Measure)
    class_names: Mapping[int, tuple[str, str]] = field(default_factory=dict)

    def palette(
        self, values: np.ndarray, colormap: str | None, limits: tuple[float, float] | None
    ) -> Palette:
        if not self.colormap:
            if colormap or limits:
                cause = f"{self.title!r} is a colour already and takes no colour map or range"
                raise UsageError(cause, "choose another `color=`, such as height")
            return palettes.Unexplained()
        numbers = measured(values, self.measure)
        suitable = "viridis" if limits and self.colormap == palettes.CLASSES else self.colormap
        if (name := colormap or suitable) == palettes.CLASSES:
            return palettes.fit_classes(self.title, numbers, self.class_names)
        return palettes.fit_ramp(self.title, numbers, name, limits)


def choose(grid: GridBuffer, backend: Backend, name: str, fallback: str, up: str = "z") -> Coloring:
    """``name`` is an array's, or built in. ``auto`` takes colours or classes, else ``fallback``."""
    arrays = named_arrays(grid)
    if name == "auto":
        name = _automatic(grid, backend, arrays) or fallback
    if name in arrays:
        check_width(grid.source, name, arrays[name].dtype)
        return _by_array(grid, backend, name, arrays[name])
    found = find_component(name, {each: array.dtype for each, array in arrays.items()})
    if found and found.attribute and found.column is not None:
        return _by_component(grid, backend, name, arrays[found.attribute], found.column)
    if name in ("value", value_name(grid)):
        return _by_value(grid, backend)
    if name == "level":
        depths = partial(_found, grid, backend, "depth")
        return Coloring(name, depths, palettes.CLASSES, class_names=LEVEL_COLORS)
    if name == "height":
        axis, transform = up_vector(up), grid.transform
        height = Measure(weights=tuple(axis @ transform.matrix), offset=axis @ transform.origin)
        return Coloring(f"height ({up})", lambda ijk: ijk, "spectrum", height)
    if name == "none":
        return Coloring(name, lambda ijk: ijk, None)
    choices = ", ".join(dict.fromkeys([*BUILT_IN, *list(arrays)[:30]]))
    raise UsageError(f"{grid.source}: cannot colour by {name!r}", f"use one of {choices}")


def is_drawable(dtype: np.dtype) -> bool:
    """Whether rows of this type have a colour. Wider ones are drawn a component at a time."""
    return math.prod(dtype.shape) <= _WIDEST


def check_width(source: str, name: str, dtype: np.dtype) -> None:
    if not is_drawable(dtype):
        cause = f"{source}: cannot colour by the {dtype.shape[0]:,} components of {name!r} at once"
        raise UsageError(cause, f"choose one of {name}_0 to {name}_{dtype.shape[0] - 1}")


def _automatic(grid: GridBuffer, backend: Backend, arrays: Mapping[str, BlindArray]) -> str | None:
    if grid.grid_type == GridType.RGBA8:
        return "value"
    colors = [name for name, array in arrays.items() if is_color(array)]
    classes = [name for name in arrays if names_classes(name) and is_drawable(arrays[name].dtype)]
    used = (name for name in colors + classes if not _is_blank(grid, backend, arrays[name]))
    return next(used, None)


def _is_blank(grid: GridBuffer, backend: Backend, array: BlindArray) -> bool:
    """Many LAS files have fields for colour and class, and only zeros in them."""
    return backend.measure.all_true(grid.rows(array) == 0)


def _found(grid: GridBuffer, backend: Backend, part: str, ijk: Array) -> Array:
    return getattr(backend.lookup.lookup(grid, ijk), part)


def _rows_of(grid: GridBuffer, backend: Backend, ijk: Array) -> Array:
    """Each voxel's row in the grid's arrays. A voxel of a point grid shows its first point."""
    lookup = backend.lookup
    return lookup.points_in(grid, ijk)[0] if has_points(grid) else lookup.lookup(grid, ijk).value


def _by_component(
    grid: GridBuffer, backend: Backend, name: str, array: BlindArray, column: int
) -> Coloring:
    """The array is read as single numbers, since a whole row for each pixel could take GBs."""
    [width], scalar = array.stored.shape, array.stored.base
    numbers = array._replace(dtype=scalar, stored=scalar, length=array.length * width)

    def values(ijk: Array) -> Array:
        rows = np.minimum(_rows_of(grid, backend, ijk), array.length)  # so that none wraps round
        return backend.lookup.take_rows(grid, numbers, rows * width + column)

    return Coloring(name, values, "viridis")


def _by_array(grid: GridBuffer, backend: Backend, name: str, array: BlindArray) -> Coloring:
    def rows(ijk: Array) -> Array:
        stored = array._replace(dtype=array.stored)
        return backend.lookup.take_rows(grid, stored, _rows_of(grid, backend, ijk))

    if is_color(array):
        return Coloring(name, rows, None, _levels(white_of(grid, array)))
    is_normal = array.semantic == Semantic.NORMAL or name == "normal"
    if is_normal and array.dtype.shape == (3,) and keeps_meaning(array):
        return Coloring(name, rows, None, _SIGNED_COLOR)
    return _by_number(name, rows, array.dtype, array.notes)


def _by_value(grid: GridBuffer, backend: Backend) -> Coloring:
    values, dtype = partial(_found, grid, backend, "value"), grid.layout.value
    if grid.grid_type == GridType.RGBA8:
        return Coloring("value", values, None, _levels(255))
    if is_level_set(grid):
        return Coloring("distance", values, "diverging")
    return _by_number(value_name(grid), values, dtype, grid.notes.get("value", {}))


def _levels(white: int) -> Measure:
    return Measure(Reading.COLOR, (255 / white,) * 3)


def _by_number(
    name: str, values: Callable[[Array], Array], dtype: np.dtype, notes: Mapping[str, str]
) -> Coloring:
    if dtype.shape:
        return Coloring(f"{name} (length)", values, "viridis", Measure(Reading.LENGTH))
    source, reduce = notes.get("source", name), notes.get("reduce", "")
    is_class = is_label(source) or (reduce == "mode" and "source" not in notes)  # an operation's
    if not is_class or reduce in ("mean", "sum", "std") or reduce.startswith("p"):
        return Coloring(name, values, "viridis")
    names = palettes.LAS_CLASSES if class_names(source) else {}
    return Coloring(name, values, palettes.CLASSES, class_names=names)
