"""The names under which pictures and exports offer a grid's values, channels and attributes."""

from vdbtool.errors import warn
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INDEX_TYPES, BlindClass, GridClass, GridType, Semantic
from vdbtool.grid.values import has_points

_WIDEST_ROW = 32  # bytes: four doubles


def value_name(grid: GridBuffer) -> str:
    if has_points(grid):
        return "count"
    if grid.grid_type == GridType.RGBA8:
        return "color"
    return (
        "index"
        if grid.grid_type in INDEX_TYPES
        else grid.notes.get("value", {}).get("name", "value")
    )


def named_arrays(grid: GridBuffer) -> dict[str, BlindArray]:
    """An index grid's channels, or a point grid's attributes. A repeated name is numbered."""
    if has_points(grid):
        arrays = [a for a in grid.arrays[1:] if a.blind_class == BlindClass.ATTRIBUTE]
    else:
        arrays = grid.channels if grid.grid_type in INDEX_TYPES else []
    named: dict[str, BlindArray] = {}
    for number, array in enumerate(arrays):
        if array.stored.itemsize > _WIDEST_ROW:
            warn(f"{grid.source}: left out {array.name!r}, whose items are of no known type")
            continue
        name = array.name
        while name in named:
            name += f"_{number}"
        named[name] = array
    return named


def is_color(array: BlindArray) -> bool:
    meant = array.semantic == Semantic.COLOR or array.name == "color"
    levels = array.dtype.base.kind == "f" or array.dtype.base.name in ("uint8", "uint16")
    return meant and levels and array.dtype.shape in ((3,), (4,))


def is_level_set(grid: GridBuffer) -> bool:
    return grid.header["grid_class"] == GridClass.LEVEL_SET and grid.layout.value.kind == "f"
