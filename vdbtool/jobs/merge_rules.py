"""Which grids can be merged, how their values combine, and what their union holds."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from vdbtool.builder.channel_specs import COUNT, POSITION, Channel
from vdbtool.builder.contents import Contents
from vdbtool.errors import VdbtoolError
from vdbtool.formats.las.notes import las_notes_of
from vdbtool.grid.blind import BlindArray, encode_name
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import VALUE_DTYPES, BlindClass, GridType, Semantic, label
from vdbtool.grid.volume import GridInfo
from vdbtool.jobs.headers import Stated, common_statement
from vdbtool.ops.reductions import DTYPES
from vdbtool.ops.sources import Source
from vdbtool.query.points import PointArrays

_CHOICES = ("min", "max", "first", "last")  # a choice among choices is the choice among all


class MergeRules:
    """What the grids of a merge must have in common, taken from one. ``add`` each, that one too."""

    def __init__(self, model: GridBuffer, name: str | None = None) -> None:
        _check_kind(model)
        self.source, self.grid_type, self.transform = model.source, model.grid_type, model.transform
        self.name = model.name if name is None else name
        encode_name(self.name)
        self.arrays, self._channels, self._notes = model.arrays, model.channels, dict(model.notes)
        self._class = model.grid_class
        self._traits = _traits(model)
        self.backgrounds = [_background(model, array) for array in model.channels]
        self._encoding = PointArrays(model).encoding if self.grid_type == GridType.POINTS else None
        self._stated: list[Stated] = []
        self.leaves = 0
        self.points: int | None = 0  #: None if a grid from another writer does not say
        self.rounded: dict[str, str] = {}  #: sums too large for their float type, and where

    def add(self, grid: GridBuffer) -> None:
        _check_kind(grid)
        self._check_same(grid, "type", label(grid.grid_type), label(self.grid_type))
        self._check_same(grid, "transform", grid.transform.describe(), self.transform.describe())
        if not grid.counts.leaf:
            return
        traits = _traits(grid)
        for key in {**self._traits, **traits}:
            self._check_same(grid, key, traits.get(key, "absent"), self._traits.get(key, "absent"))
        self._stated.append(Stated(grid.source, grid.notes.get("crs"), las_notes_of(grid)))
        is_points = self.grid_type == GridType.POINTS
        points = grid.arrays[0].length if is_points else grid.notes.get("points")
        self.points = None if points is None or self.points is None else self.points + points
        self.leaves += grid.counts.leaf

    @cached_property
    def contents(self) -> Contents:
        """Each stored value is taken for one point, and reduced with those of the same voxel.

        Where no voxel has two, any reduction leaves the values as they are.
        """
        channels = []
        for name, (how, dtype) in self._values().items():
            reduce = "first" if _obstacle(how, dtype) else how["reduce"]
            channels.append(Channel(name, "", reduce, dtype, (Source(name),)))
        notes, is_float = dict(self._notes), self.grid_type == GridType.FLOAT
        if self.leaves:
            crs, las = common_statement(self._stated, has_time=True)
            shared = {"crs": crs, "las": las}
            notes = {key: v for key, v in (notes | shared).items() if v or key not in shared}
        identity = self.grid_type, self._class, self.name, self.transform
        info = GridInfo(*identity, notes=notes, has_ranges=is_float)
        return Contents(info, tuple(self.arrays), tuple(channels), self._encoding)

    def check_combining(self) -> None:
        """For grids that share voxels."""
        if self.contents.thin == "nearest" and self.arrays[0].semantic != Semantic.WORLD:
            raise VdbtoolError(
                f"{self.source}: the grids share voxels, and their encoding does not say exactly "
                "which point is nearest to a centre",
                "build from all the point files, or with a world encoding",
            )
        for name, (notes, dtype) in self._values().items():
            obstacle = _obstacle(notes, dtype)
            if not obstacle and name in self.rounded:
                obstacle = f"its sums in {self.rounded[name]} are too large to be exact as floats"
            if obstacle:
                raise VdbtoolError(
                    f"{self.source}: the grids share voxels, and {name!r} cannot be combined "
                    f"exactly: {obstacle}",
                    "build from all the point files, or use count, min, max, first, last or a "
                    "sum of whole numbers",
                )

    def _values(self) -> dict[str, tuple[Mapping[str, Any], np.dtype]]:
        """The notes on each channel, or on a float grid's values, and its true type."""
        if self.grid_type != GridType.FLOAT:
            return {a.name: (a.notes, a.dtype) for a in self._channels}
        notes = self._notes.get("value", {})
        dtype = notes["dtype"] if notes.get("dtype") in DTYPES else "float32"
        return {notes.get("name", "value"): (notes, np.dtype(dtype))}

    def _check_same(self, grid: GridBuffer, what: str, found: str, wanted: str) -> None:
        if found != wanted:
            cause = f"{grid.source}: its {what} is {found}, and that of {self.source} is {wanted}"
            raise VdbtoolError(cause, "build the grids with the same options")


def _obstacle(notes: Mapping[str, Any], dtype: np.dtype) -> str | None:
    """Why two grids' values for a voxel do not give the value for all of its points."""
    reduce, source = notes.get("reduce"), notes.get("source", "").lower()
    if reduce in _CHOICES or (reduce == "sum" and source == COUNT):
        return None
    if reduce == "sum":
        parts = map(str.strip, source.split(","))
        is_whole = dtype.base.kind != "f" and {"x", "y", "z", POSITION}.isdisjoint(parts)
        return None if is_whole else "a sum of floats has been rounded already"
    if reduce is None:
        return "the grid does not say how its values were made"
    return f"the {reduce} of all the points does not follow from each grid's {reduce}"


def _check_kind(grid: GridBuffer) -> None:
    kind = grid.grid_type
    if kind not in (GridType.POINTS, GridType.INDEX, GridType.FLOAT):
        cause = f"{label(kind)} grids cannot be merged, only points, index and float"
        raise VdbtoolError(f"{grid.source}: {cause}")
    if kind == GridType.FLOAT and grid.root["background"] != 0:
        raise VdbtoolError(
            f"{grid.source}: its background is {grid.root['background']:g}, so its inactive "
            "voxels mean something",
            "only float grids with a background of 0 can be merged",
        )
    if kind == GridType.POINTS:
        arrays = PointArrays(grid)
        known = [arrays.positions, *arrays.attributes]
        if arrays.encoding.is_id and "thin" in grid.notes:
            cause = (
                "a thinned grid of ids cannot be merged, as it does not say how many rows it had"
            )
            raise VdbtoolError(f"{grid.source}: {cause}", "build from all the point files")
    else:
        known = grid.channels if kind == GridType.INDEX else []
    names = [array.name for array in grid.arrays]
    for array in grid.arrays:
        if array.blind_class == BlindClass.GRID_NAME:
            raise VdbtoolError(f"{grid.source}: a grid with so long a name cannot be merged")
        if array not in known or array.item_type not in VALUE_DTYPES or names.count(array.name) > 1:
            raise VdbtoolError(
                f"{grid.source}: its array {array.name!r} cannot be merged, as it is not one of a "
                "kind with a row of numbers for each point or voxel"
            )


def _traits(grid: GridBuffer) -> dict[str, str]:
    """All that must be the same in two grids of one type, in words."""
    traits = {"class": label(grid.grid_class)}
    arrays = grid.arrays
    if grid.grid_type == GridType.POINTS:
        traits, arrays = {"encoding": PointArrays(grid).encoding.name, **traits}, arrays[1:]
        traits["thinning"] = grid.notes.get("thin", "none")
    if value := grid.notes.get("value"):
        traits["value"] = ":".join(value.get(key, "") for key in ("source", "reduce", "dtype"))
    for array in arrays:
        words = [array.notes.get("source"), array.notes.get("reduce"), array.dtype.base.name]
        text = ":".join(filter(None, words)) + "".join(f"[{n}]" for n in array.dtype.shape)
        if array in grid.channels and (background := _background(grid, array)).any():
            text += f" with background {background[0].tolist()}"
        traits[f"{'channel' if array in grid.channels else 'attribute'} {array.name!r}"] = text
    return traits


def _background(grid: GridBuffer, channel: BlindArray) -> np.ndarray:
    if not channel.length:
        raise grid.missing_row(channel)
    return grid.rows(channel)[:1].copy()
