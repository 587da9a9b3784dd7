"""A file of rays, read as a point file of their origins in which each point has a direction."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from vdbtool.errors import VdbtoolError
from vdbtool.formats import npy, npz
from vdbtool.formats.clouds import names
from vdbtool.formats.clouds.fields import CloudFile
from vdbtool.formats.clouds.opening import open_cloud, point_reader
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.reader import FieldReader
from vdbtool.formats.positions import RAY_COLUMNS, WHAT_A_RAY_IS
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.positions import refuse_other_axes
from vdbtool.formats.text.reader import open_table, own_names
from vdbtool.formats.text.sample import ColumnSample
from vdbtool.formats.text.sniff import TextLayout, is_numbering, warn_of_numbering
from vdbtool.wording import counted, printable

_REMEDY = f"{WHAT_A_RAY_IS}; `columns=` can say which columns those are"


def open_rays(path: str, reading: ReadOptions) -> AbstractContextManager[CloudFile]:
    return open_cloud(path, reading, open_reader=_open_reader)


def direction_columns(cloud: CloudFile) -> tuple[str, ...]:
    """Three attributes, or else the one that holds the normals."""
    if found := names.find(names.RAY_DIRECTION, cloud.attributes):
        return found
    if "normal" in cloud.attributes:
        return ("normal",)
    cause = f"{cloud.name}: {_lacking('direction', ['x', 'y', 'z', *cloud.attributes])}"
    raise VdbtoolError(printable(cause), _REMEDY)


def _open_reader(module: str, stream: Stream, options: ReadOptions) -> FieldReader:
    """Unnamed columns are not guessed at as a cloud's are, where the last three may be a colour."""
    if module == "text.reader":
        return open_table(stream, options, names.RAY_ORIGIN, _text_columns)
    if module == "npz" and options.columns is None:
        return _arrays_reader(stream, npz.read_arrays(stream))
    if module == "npy" and options.columns is None:
        array = npy.read_array(stream)
        return _arrays_reader(stream, {"rays": array} if array else {})
    return point_reader(module, stream, options)


def _text_columns(stream: Stream, layout: TextLayout, sample: ColumnSample) -> list[str]:
    if layout.header is None:
        fields = _headless_columns(stream, layout, sample)
    else:
        fields = _with_origin_as_xyz(stream, own_names(stream, layout, sample))
    for name in names.find(names.RAY_DIRECTION, fields):  # a column of words would be left out
        if sample.is_text(index := fields.index(name)):
            word = next(c for c in sample.cells[index] if layout.dialect.number(c) is None)
            raise stream.fault(f"{name} is {word[:40]!r}, not a number", "correct that column")
    return fields


def _headless_columns(stream: Stream, layout: TextLayout, sample: ColumnSample) -> list[str]:
    refuse_other_axes(stream, layout.before)
    if layout.rows and is_numbering(layout.rows[0]):
        warn_of_numbering(stream, layout.first_line, "ray")
    width = sample.width if layout.width else len(RAY_COLUMNS)  # the parser names a bad line
    return [*_unnamed(stream, width, f"the rows from line {layout.first_line:,} have")]


def _arrays_reader(stream: Stream, arrays: dict[str, npy.NpyArray]) -> FieldReader:
    """One array of six columns, or arrays or records whose names say what they hold."""
    if not arrays:
        raise stream.fault("it holds no plain numbers", "save an n x 6 array of floats")
    first, *others = arrays.values()
    if not (others or first.is_structured):
        return first.reader(_unnamed(stream, first.width, "the array has"))
    _refuse_single_vectors(stream, arrays)
    if any((array.count, array.by_columns) != (first.count, first.by_columns) for array in others):
        counts = ", ".join(f"{name} has {array.count:,}" for name, array in arrays.items())
        cause = f"the arrays differ in their rows or their order in memory ({counts})"
        raise stream.fault(cause, "save a row for each ray in each")
    own = {name: array.own_names(name) for name, array in arrays.items()}
    renamed = _with_origin_as_xyz(stream, [field for fields in own.values() for field in fields])
    fields = iter(names.field_names(stream, renamed, None))
    readers = [array.reader([next(fields) for _ in own[name]]) for name, array in arrays.items()]
    size = sum(array.dtype.itemsize * array.width for array in arrays.values())
    return npz.JoinedReader(readers, size) if others else readers[0]


def _refuse_single_vectors(stream: Stream, arrays: dict[str, npy.NpyArray]) -> None:
    """One origin for all the directions would pass for a column of three rows."""
    parts = [*names.RAY_ORIGIN, *names.RAY_DIRECTION]
    for name, array in arrays.items():
        is_vector = (array.count, array.width) == (3, 1) and not array.is_structured
        if is_vector and names.find(parts, names.components(name, 3)):
            cause = f"the array {name} is a single vector"
            raise stream.fault(cause, "save a row for each ray, as numpy.tile(v, (n, 1)) makes")


def _unnamed(stream: Stream, width: int, subject: str) -> tuple[str, ...]:
    if width != len(RAY_COLUMNS):
        cause = f"{subject} {counted(width, 'column')}, not six"
        raise stream.fault(cause, _REMEDY if width > len(RAY_COLUMNS) else WHAT_A_RAY_IS)
    return RAY_COLUMNS


def _with_origin_as_xyz(stream: Stream, own: Sequence[str]) -> list[str]:
    """A file's names, with its origin under those of a position. Another ``x`` becomes ``x_2``."""
    origin = dict(zip(names.find(names.RAY_ORIGIN, own), "xyz", strict=False))
    if not origin or not names.find(names.RAY_DIRECTION, own):
        raise stream.fault(_lacking("direction" if origin else "origin", own), _REMEDY)
    others = {name: f"{name}_2" for name in own if names.key(name) in ("x", "y", "z")}
    return [(others | origin).get(name, name) for name in own]


def _lacking(part: str, found: Sequence[str]) -> str:
    return f"rays have no {part} (found {names.listed(found)})"
