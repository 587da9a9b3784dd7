"""What a picture's colours show: a value for each voxel, and the palette that suits the values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from vdbtool.arrays import Array, namespace, to_host
from vdbtool.clouds.names import is_label
from vdbtool.errors import UsageError
from vdbtool.grid.access import Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import is_color, is_level_set, named_arrays, value_name
from vdbtool.grid.layout import GridType, Semantic
from vdbtool.grid.values import has_points
from vdbtool.kernels.device import Backend
from vdbtool.render import palettes
from vdbtool.render.camera import up_vector
from vdbtool.render.palettes import Direct, Palette

LEVELS: dict[int, tuple[str, str]] = {
    Depth.LEAF: ("leaf", "f5a93c"),
    Depth.LOWER: ("lower tile", "3fb8af"),
    Depth.UPPER: ("upper tile", "5577d9"),
    Depth.ROOT: ("root tile", "b06fd6"),
    Depth.BACKGROUND: ("background", "6b7280"),
}
BUILT_IN = ("auto", "none", "height", "level", "value")


@dataclass(frozen=True)
class Coloring:
    title: str
    values: Callable[[Array], Array]  #: of (n, 3) voxels
    colormap: str  #: the one that suits it
    direct: Direct | None = None  #: set if the values are colours
    class_names: Mapping[int, tuple[str, str]] = field(default_factory=dict)

    def palette(
        self, values: Array, colormap: str | None, limits: tuple[float, float] | None
    ) -> Palette:
        if self.direct:
            if colormap or limits:
                raise UsageError(
                    f"{self.title!r} is a colour already and takes no colour map or range; "
                    "choose another --color, such as height"
                )
            return self.direct
        suitable = "viridis" if limits and self.colormap == palettes.CLASSES else self.colormap
        if (name := colormap or suitable) == palettes.CLASSES:
            return palettes.fit_classes(self.title, to_host(values), self.class_names)
        return palettes.fit_ramp(self.title, to_host(values), name, limits)


def choose(grid: GridBuffer, backend: Backend, name: str, fallback: str, up: str = "z") -> Coloring:
    """``name`` is an array's, or built in. ``auto`` takes colours or classes, else ``fallback``."""
    arrays = named_arrays(grid)
    if name == "auto":
        name = _automatic(grid, arrays) or fallback
    if name in arrays:
        return _by_array(grid, backend, name, arrays[name])
    if name in ("value", value_name(grid)):
        return _by_value(grid, backend)
    if name == "height":
        return Coloring(f"height ({up})", partial(_heights, grid, up_vector(up)), "spectrum")
    if name == "level":
        return Coloring(name, partial(_depths, grid, backend), palettes.CLASSES, None, LEVELS)
    if name == "none":
        return Coloring(name, _clay, "", Direct(255))
    choices = ", ".join(dict.fromkeys([*BUILT_IN, *list(arrays)[:30]]))
    raise UsageError(f"{grid.source}: cannot colour by {name!r}; use one of {choices}")


def _automatic(grid: GridBuffer, arrays: Mapping[str, BlindArray]) -> str | None:
    if grid.grid_type == GridType.RGBA8:
        return "value"
    colors = [name for name, array in arrays.items() if is_color(array)]
    classes = [name for name in arrays if "class" in name.lower() or "label" in name.lower()]
    return next(iter(colors + classes), None)


def _by_array(grid: GridBuffer, backend: Backend, name: str, array: BlindArray) -> Coloring:
    def rows(ijk: Array) -> Array:
        if has_points(grid):
            return backend.lookup.take_rows(grid, array, backend.march.first_points(grid, ijk))
        return backend.lookup.take_rows(grid, array, backend.lookup.lookup(grid, ijk).value)

    base = array.dtype.base
    if is_color(array):
        return Coloring(name, rows, "", Direct(1 if base.kind == "f" else np.iinfo(base).max))
    if array.dtype.shape == (3,) and (array.semantic == Semantic.NORMAL or name == "normal"):
        return Coloring(name, rows, "", Direct(1, signed=True))
    return _by_number(name, rows, array.dtype, array.notes)


def _by_value(grid: GridBuffer, backend: Backend) -> Coloring:
    def values(ijk: Array) -> Array:
        value = backend.lookup.lookup(grid, ijk).value
        return value.view(np.uint8) if value.dtype == bool else value

    if grid.grid_type == GridType.RGBA8:
        return Coloring("value", values, "", Direct(255))
    if is_level_set(grid):
        return Coloring("distance", values, "diverging")
    return _by_number(value_name(grid), values, grid.layout.value, grid.notes.get("value", {}))


def _by_number(
    name: str, values: Callable[[Array], Array], dtype: np.dtype, notes: Mapping[str, str]
) -> Coloring:
    if dtype.shape:
        return Coloring(f"{name} (length)", lambda ijk: _lengths(values(ijk)), "viridis")
    source, reduce = notes.get("source", name), notes.get("reduce")
    if not (is_label(source) and reduce not in ("mean", "sum")):
        return Coloring(name, values, "viridis")
    names = palettes.LAS_CLASSES if source.lower() == "classification" else {}
    return Coloring(name, values, palettes.CLASSES, class_names=names)


def _depths(grid: GridBuffer, backend: Backend, ijk: Array) -> Array:
    return backend.lookup.lookup(grid, ijk).depth


def _lengths(vectors: Array) -> Array:
    with np.errstate(all="ignore"):
        wide = vectors.astype(np.float64)
        return namespace(wide).sqrt(sum(wide[:, n] * wide[:, n] for n in range(wide.shape[1])))


def _heights(grid: GridBuffer, up: np.ndarray, ijk: Array) -> Array:
    steps, start = (up @ grid.transform.matrix).tolist(), float(up @ grid.transform.origin)
    return sum((ijk[:, n].astype(np.float64) * steps[n] for n in range(3) if steps[n]), start)


def _clay(ijk: Array) -> Array:
    xp = namespace(ijk)
    return xp.broadcast_to(xp.asarray(np.array(palettes.CLAY, np.uint8)), (len(ijk), 3))
