"""The names under which pictures and exports offer a grid's values, channels and attributes."""

from collections.abc import Iterable

import numpy as np

from vdbtool.arrays import Array
from vdbtool.errors import warn
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INDEX_TYPES, VALUE_DTYPES, BlindClass, GridClass, GridType, Semantic
from vdbtool.grid.values import has_points
from vdbtool.threads import blocks
from vdbtool.wording import some_of

_WIDEST_ROW = 32  # bytes: four doubles
_BRIGHTEST_FRACTION = 16  # float colours may overshoot 1, and 8-bit ones this dim are all but black


def value_name(grid: GridBuffer) -> str:
    if has_points(grid):
        return "count"
    if grid.grid_type == GridType.RGBA8:
        return "color"
    if grid.grid_type in INDEX_TYPES:
        return "index"
    return grid.notes.get("value", {}).get("name", "value")


def named_arrays(grid: GridBuffer) -> dict[str, BlindArray]:
    """An index grid's channels, or a point grid's attributes. A repeated name is numbered."""
    if has_points(grid):
        arrays = [a for a in grid.arrays[1:] if a.blind_class == BlindClass.ATTRIBUTE]
    else:
        arrays = grid.channels if grid.grid_type in INDEX_TYPES else []
    named: dict[str, BlindArray] = {}
    for number, array in enumerate(arrays):
        if array.stored.itemsize > _WIDEST_ROW and array.item_type not in VALUE_DTYPES:
            continue  # its items are of no known type
        name = array.name
        while name in named:
            name += f"_{number}"
        named[name] = array
    return named


def warn_of_unused(grid: GridBuffer, used: Iterable[BlindArray]) -> None:
    """Name the arrays that an export leaves out. A point grid's first is its positions."""
    offsets = {array.offset for array in used}
    arrays = (a for a in grid.arrays[has_points(grid) :] if a.blind_class != BlindClass.GRID_NAME)
    if left_out := [repr(array.name) for array in arrays if array.offset not in offsets]:
        remedy = "; build with `channels=` to give attributes to voxels" * has_points(grid)
        warn(f"{grid.source}: left out these arrays: {some_of(left_out, 40)}{remedy}")


def keeps_meaning(array: BlindArray) -> bool:
    """Whether a channel is still a colour or a position if its source is: a spread is not."""
    return array.notes.get("reduce") not in ("sum", "std")


def is_color(array: BlindArray) -> bool:
    meant = array.semantic == Semantic.COLOR or array.name == "color"
    return meant and array.dtype.shape in ((3,), (4,)) and keeps_meaning(array)


def white_of(grid: GridBuffer, array: BlindArray) -> int:
    return white_level(
        array.dtype, (grid.rows(array)[rows] for rows in blocks(array.length, 1 << 20))
    )


def white_level(dtype: np.dtype, batches: Iterable[Array]) -> int:
    """What stands for white among colours: 1, 255 or 65,535.

    The type does not tell, since ``color:mean:float32`` keeps the numbers of 8-bit colours.
    """
    if dtype.base.itemsize == 1:
        return 255
    white = 1 if dtype.base.kind == "f" else 255
    for colors in batches:
        if ((colors > 255) & (colors <= 65_535)).any():
            return 65_535
        if white == 1 and ((colors > _BRIGHTEST_FRACTION) & (colors <= 255)).any():
            white = 255
    return white


def is_level_set(grid: GridBuffer) -> bool:
    return grid.header["grid_class"] == GridClass.LEVEL_SET and grid.layout.value.kind == "f"
