"""What callers of the Python API pass, made into what the library takes, or refused."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from vdbtool.api.interop import adopt, working_on
from vdbtool.arrays import Array, host_array, on_gpu, to_host
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.selection import Selection, selection_of
from vdbtool.errors import UsageError, warn
from vdbtool.formats.clouds import names
from vdbtool.kernels.device import backend_of
from vdbtool.ops.conditions import Box, parse_box
from vdbtool.ops.expression import Term, parse_condition
from vdbtool.wording import some_of


def wrong(what: str, wanted: str, given: object) -> UsageError:
    return UsageError(f"{what} must be {wanted}, not {' '.join(repr(given).split())[:60]}")


def path_of(given: object) -> str:
    if not isinstance(given, str | bytes | os.PathLike) or "\0" in os.fsdecode(given):
        raise wrong("a path", "text or a Path", given)
    return os.fsdecode(given)


def paths_of(given: Iterable[object]) -> list[str]:
    """Each is a path, or several as a list or from ``glob``."""
    is_one = str | bytes | os.PathLike
    groups = ([g] if isinstance(g, is_one) or not isinstance(g, Iterable) else g for g in given)
    return [path_of(path) for group in groups for path in group]


def text(option: str, given: object, default: Any = None) -> Any:
    if not isinstance(given, str) and given is not None:
        raise wrong(f"`{option}=`", "a string", given)
    return default if given is None else given


def number(option: str, given: Any, kind: type = float) -> Any:
    """None stays None. With ``int``, a number that is whole becomes one."""
    if given is None or type(given) is kind:
        return given
    value = given.item() if getattr(given, "shape", None) in ((), (1,)) else given
    with suppress(ArithmeticError, TypeError, ValueError):
        if not isinstance(value, str | bytes):
            return int(value) if kind is int and int(value) == value else float(value)
    raise wrong(f"`{option}=`", "a number", given)


def switch(option: str, given: Any) -> bool:
    try:
        return bool(given)
    except (RuntimeError, TypeError, ValueError):
        raise wrong(f"`{option}=`", "True or False", given) from None


def whole(option: str, given: object, default: int | None = None) -> Any:
    if not isinstance(value := number(option, given, int), int | None):
        raise wrong(f"`{option}=`", "a whole number", given)
    return default if value is None else value


def neighbors(given: object) -> int:
    return whole("neighbors", given, 26)


def numbers(option: str, given: Any, count: int) -> Any:
    """A tuple of ``count`` floats, from a list or an array on any device. None stays None."""
    if given is None:
        return None
    parts = given if type(given) is tuple else on_host(option, given)
    with suppress(ArithmeticError, TypeError, ValueError):
        if len(found := tuple(map(float, parts))) == count and not isinstance(given, str):
            return found
    raise wrong(f"`{option}=`", f"{count} numbers", given)


def on_host(option: str, given: Any) -> Any:
    """An option that may be a small array, such as a matrix, with that as NumPy's."""
    array = adopt(given, f"`{option}=`")
    return to_host(array) if on_gpu(array) else array


def voxel_size(given: Any) -> Any:
    """One number, or a tuple of three."""
    if given is None or type(given) is float:
        return given
    size = on_host("voxel_size", given)
    is_several = isinstance(size, list | tuple) or getattr(size, "size", 1) != 1
    return numbers("voxel_size", size, 3) if is_several else number("voxel_size", size)


def picture_size(given: Any) -> tuple[int | None, ...] | None:
    """A width and a height. One number is both."""
    sides = numbers("size", (given, given) if isinstance(given, Real) else given, 2)
    return sides and tuple(whole("size", side) for side in sides)


def selection(
    where: Any, crop: Any, transform: Any, poses: Any = None, text_encoding: str | None = None
) -> Selection:
    """A condition treats points that are not finite as NumPy's comparisons would."""
    placing = _matrices("transform", transform), _matrices("poses", poses)
    chosen = selection_of(where, on_host("crop", crop), *placing, text_encoding)
    return replace(chosen, keeps_non_finite=False)


def tests(where: object, crop: object) -> tuple[Term | None, Box | None]:
    """The condition and the box of a filter."""
    condition = None if where is None else parse_condition(text("where", where))
    return condition, None if crop is None else parse_box(on_host("crop", crop))


def booleans(given: object) -> Array:
    """An array on any device, from that or a list. Its type and shape are the filter's to check."""
    flags = adopt(given, "a filter")
    if on_gpu(flags):
        return flags
    if np.ma.is_masked(flags):
        raise UsageError("a filter has masked booleans", "fill them")
    return host_array(flags)


def _matrices(option: str, given: Any) -> Any:
    if isinstance(given, str | os.PathLike):
        return path_of(given)
    if isinstance(given, list | tuple):
        return [on_host(option, part) for part in given]
    return on_host(option, given)


def columns_of(table: Any) -> dict[Any, Any] | None:
    """The columns of a mapping, a structured array, or a pandas, Polars or Arrow table."""
    if isinstance(table, Mapping):
        return dict(table)
    if type(table) is np.ndarray and table.dtype.names is None:
        return None
    labels = getattr(getattr(table, "dtype", None), "names", None)
    labels = labels or getattr(table, "column_names", getattr(table, "columns", None))
    return None if labels is None else {label: table[label] for label in labels}


def attributes_of(given: object) -> dict[str, Array]:
    is_nothing = given is None or (isinstance(given, list | tuple) and not given)
    columns = {} if is_nothing else columns_of(given)
    if columns is None or not all(isinstance(name, str) for name in columns):
        raise wrong("attributes", "arrays by name, or a data frame", given)
    return {name: adopt(column, f"attribute {name!r}") for name, column in columns.items()}


def cloud_of(points: Any, attributes: object) -> PointCloud:
    if attributes is None and on_gpu(points):
        return PointCloud(adopt(points, "points"))
    if isinstance(points, str | os.PathLike):
        raise UsageError("build takes points, not a path", f"give it read_points({str(points)!r})")
    if not isinstance(points, PointCloud):
        points = PointCloud(points)
    xyz, own = positions_of(points.xyz, names.POSITION, keep=True)
    own |= attributes_of(points.attributes) | attributes_of(attributes)
    crs: Any = points.crs  # pyproj's and rasterio's spell themselves as they were given
    crs = f"EPSG:{crs}" if isinstance(crs, int) else crs and str(crs)
    return PointCloud(xyz, own, crs, points.las or {})


def positions_of(
    given: Any, spellings: names.Spellings, keep: bool = False
) -> tuple[Array, dict[str, Array]]:
    """An array, adopted; or a table's positions by name, and with ``keep`` its other numbers.

    A data frame of just three columns is an array too, whose order a caller may have chosen.
    """
    if (columns := columns_of(given)) is None:
        return adopt(given, "positions"), {}
    named = {str(label): adopt(column, f"column {label!r}") for label, column in columns.items()}
    axes = names.find(spellings, named)
    if len(named) == 3 and not (axes and (isinstance(given, Mapping) or hasattr(given, "dtype"))):
        misplaced = (
            {names.key(name)} & {*"xyz"} - {axis} for name, axis in zip(named, "xyz", strict=True)
        )
        if axes not in ((), tuple(named)) or any(misplaced):
            warn(f"the three columns {', '.join(named)} are taken in that order, as x, y and z")
        axes = tuple(named)
    if not axes:
        raise UsageError(f"the table has no x, y and z (found {some_of([*named]) or 'nothing'})")
    xyz = _stacked([named.pop(axis) for axis in axes])
    others = {name: _numbers(column) for name, column in named.items() if keep}
    if words := [name for name, rows in others.items() if rows is None]:
        warn(f"left out the columns that are not numbers: {some_of(words)}")
    kept = {name: rows for name, rows in others.items() if rows is not None}
    for vector, spelled in (("color", names.COLOR), ("normal", names.NORMAL)):
        if vector not in kept and (parts := names.find(spelled, kept)):
            kept[vector] = _stacked([kept.pop(part) for part in parts])
    return xyz, kept


def rays_of(origins: Any, directions: Any) -> tuple[Array, Array | None]:
    """Arrays, adopted; or tables' columns by name. With no ``directions``, one may hold both."""
    if directions is None:
        if (columns := columns_of(origins)) is None or [*columns] == [*range(6)]:
            return adopt(origins, "origins"), None
        directions = origins
    starts = _by_name(origins, names.RAY_ORIGIN, "origins", "x, y and z")
    spellings = (*names.RAY_DIRECTION, *(() if directions is origins else names.POSITION))
    return starts, _by_name(directions, spellings, "directions", "dx, dy and dz")


def _by_name(given: Any, spellings: names.Spellings, what: str, wanted: str) -> Array:
    if (columns := columns_of(given)) is None or [*columns] == [*range(3)]:
        return adopt(given, what)
    named = {str(label): column for label, column in columns.items()}
    if not (axes := names.find(spellings, named)):
        cause = f"the table has no {wanted} for the {what} (found {some_of([*named])})"
        raise UsageError(cause, "rename its columns, or give an array")
    return _stacked([adopt(named[axis], f"column {axis!r}") for axis in axes])


def _numbers(column: Any) -> Array | None:
    rows = column if on_gpu(column) or np.ma.isMaskedArray(column) else host_array(column)
    return rows if rows.dtype.kind in "biuf" else None


def _stacked(columns: list[Any]) -> Array:
    parts = [rows for rows in map(_numbers, columns) if rows is not None and rows.ndim == 1]
    if len(parts) != len(columns) or len({*map(len, parts)}) > 1:
        raise UsageError(
            "x, y and z, like a colour's parts, must be columns of numbers of one length"
        )
    if any(map(np.ma.is_masked, parts)):
        return np.ma.stack([to_host(part) if on_gpu(part) else part for part in parts], axis=1)
    backend = backend_of(next(filter(on_gpu, parts), None))
    with working_on(backend):
        return np.stack([*map(backend.asarray, parts)] if backend.is_gpu else parts, axis=1)
