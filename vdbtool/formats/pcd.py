"""PCD, the Point Cloud Library's format: ASCII, binary and LZF-compressed."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vdbtool.formats.clouds import names, records
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.planes import FieldPlane, PlaneReader
from vdbtool.formats.clouds.poses import pose_of
from vdbtool.formats.clouds.reader import FieldReader
from vdbtool.formats.stream import BLOCK_BYTES, Stream
from vdbtool.formats.text.dialect import Dialect, decimal_mark
from vdbtool.formats.text.lines import HeaderLines, Lines, read_header, whole_number
from vdbtool.formats.text.rows import RowParser, RowReader
from vdbtool.wording import counted

_TYPES = {"f2", "f4", "f8", *(kind + size for kind in "iu" for size in "1248")}
_LZF_RATIO = 88  # at best, three bytes stand for 264


class _Field(NamedTuple):
    dtype: np.dtype
    names: list[str | None]  #: one for each of its COUNT values
    is_padding: bool

    @property
    def size(self) -> int:
        return self.dtype.itemsize * len(self.names)


class _Entries:
    """The header's lines, by their first word."""

    def __init__(self, stream: Stream, header: HeaderLines) -> None:
        self._stream = stream
        self._lines = {words[0].upper(): (line, words[1:]) for line, words in header.lines}

    def words(self, key: str) -> list[str]:
        return self._lines[key][1] if key in self._lines else []

    def numbers(self, key: str) -> list[int]:
        numbers = [whole_number(word) for word in self.words(key)]
        if None in numbers:
            raise self.fault(key, "must be whole numbers")
        return [number for number in numbers if number is not None]

    def fault(self, key: str, cause: str) -> Exception:
        where = f"line {self._lines[key][0]:,}: " if key in self._lines else ""
        return self._stream.fault(f"{where}{key} {cause}", "correct the header")


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    header = read_header(stream, "DATA")
    entries = _Entries(stream, header)
    fields = _fields(stream, entries, options.columns)
    count = _count(entries)
    if count and not options.will_pose and _is_moved(entries.words("VIEWPOINT")):
        pose = " ".join(entries.words("VIEWPOINT")[:7])
        stream.warn(
            f"its VIEWPOINT ({pose[:120]}) is not the identity and was not applied to its "
            f"{counted(count, 'point')}; a build applies it with `poses='stored'`"
        )
    reader = _body_reader(stream, header, entries, fields, count)
    reader.pose = _viewpoint(entries) if options.will_pose else None
    return reader


def _body_reader(
    stream: Stream, header: HeaderLines, entries: _Entries, fields: list[_Field], count: int
) -> FieldReader:
    match [word.lower() for word in entries.words("DATA")]:
        case ["ascii"]:
            return _text_reader(Lines(stream, header.next_line), fields, count)
        case ["binary"]:
            return records.RecordReader(stream, "pcd", records.packed(*_scalars(fields)), count)
        case ["binary_compressed"]:
            return _compressed_reader(stream, fields, count)
    raise entries.fault("DATA", "must be ascii, binary or binary_compressed")


def _fields(stream: Stream, entries: _Entries, columns: Sequence[str] | None) -> list[_Field]:
    own = entries.words("FIELDS") or entries.words("COLUMNS")
    sizes, kinds = entries.numbers("SIZE"), entries.words("TYPE")
    counts = entries.numbers("COUNT") or [1] * len(own)
    for key, length in {"SIZE": len(sizes), "TYPE": len(kinds), "COUNT": len(counts)}.items():
        if length != len(own):
            raise entries.fault(key, f"has {length} values for {len(own)} fields")
    names.check_field_count(stream, sum(counts))
    scalars = [part for group in map(names.components, own, counts) for part in group]
    chosen = iter(names.field_names(stream, scalars, columns))
    fields = []
    for name, size, kind, count in zip(own, sizes, kinds, counts, strict=True):
        if (code := f"{kind.lower()}{size}") not in _TYPES:
            raise entries.fault("TYPE", f"{kind[:40]} with SIZE {size} is not a type")
        parts = [next(chosen) for _ in range(count)]
        fields.append(_Field(np.dtype("<" + code), parts, name == names.SKIP))
    return fields


def _is_moved(viewpoint: list[str]) -> bool:
    """A pose is a translation and then a quaternion, whose first number is its real part."""
    numbers = [Dialect().number(word) or 0 for word in viewpoint]
    return any(abs(number) > 1e-9 for number in numbers[:3] + numbers[4:7])


def _viewpoint(entries: _Entries) -> np.ndarray | None:
    if not (words := entries.words("VIEWPOINT")):
        return None
    numbers = np.array([Dialect().number(word.replace(",", ".")) for word in words], np.float64)
    if len(numbers) != 7 or not (np.isfinite(numbers).all() and numbers[3:].any()):
        raise entries.fault("VIEWPOINT", "must be seven numbers: tx ty tz qw qx qy qz")
    return pose_of(numbers[3:].tolist(), numbers[:3].tolist())


def _count(entries: _Entries) -> int:
    points, width = entries.numbers("POINTS"), entries.numbers("WIDTH")
    if not points and not width:
        raise entries.fault("POINTS", "is missing")
    return points[0] if points else width[0] * (entries.numbers("HEIGHT") or [1])[0]


def _scalars(fields: list[_Field]) -> tuple[list[str | None], list[np.dtype]]:
    return [n for f in fields for n in f.names], [f.dtype for f in fields for _ in f.names]


def _text_reader(lines: Lines, fields: list[_Field], count: int) -> FieldReader:
    text = lines.peek().without_comments().text
    rows = [cells for line in text.split(b"\n", 1000)[:-1] if (cells := line.split())]
    columns, dtypes = _scalars(fields)
    if rows and len(rows[0]) < len(columns):  # some writers leave the padding out of the rows
        columns, dtypes = _scalars([field for field in fields if not field.is_padding])
    if packed := names.find(names.PACKED_COLOR, filter(None, columns)):
        # A packed colour declared as a float is printed either as one or as the integer it is.
        at = columns.index(packed[0])
        cells = [row[at] for row in rows if len(row) == len(columns)]
        if dtypes[at] == np.float32 and all(map(bytes.isdigit, cells)) and set(cells) != {b"0"}:
            dtypes[at] = np.dtype(np.uint32)
    parser = RowParser(lines.stream, Dialect(decimal=decimal_mark(text)), columns, dtypes)
    return RowReader(lines, "pcd", parser, count)


def _compressed_reader(stream: Stream, fields: list[_Field], count: int) -> FieldReader:
    data = memoryview(_decompress(stream) if count or any(stream.peek(8)[4:]) else b"")
    if len(data) != count * sum(field.size for field in fields):
        fields = [field for field in fields if not field.is_padding]
    if len(data) != (expected := count * sum(field.size for field in fields)):
        declared = f"{count:,} points declared ({expected:,} bytes)"
        cause = f"{declared}, but the compressed block holds {len(data):,} bytes"
        raise stream.fault(cause, "correct the header")
    point_size, tail = sum(field.size for field in fields), stream.peek(BLOCK_BYTES)
    records.refuse_more(stream, f"{count:,} points", point_size, tail, stream.position)
    planes = []
    offset = 0
    for field in fields:
        for index, name in enumerate(field.names):
            if name is not None:
                start = offset + index * field.dtype.itemsize
                planes.append(FieldPlane(name, field.dtype, start, field.size))
        offset += count * field.size
    return PlaneReader("pcd", planes, count, lambda start, size: data[start : start + size])


def _decompress(stream: Stream) -> bytes | bytearray:
    """The body is a single LZF block, after its sizes, so it cannot be read in pieces."""
    from imagecodecs import LzfError, lzf_decode

    at = f"the compressed block at byte {stream.position:,}"
    sizes = stream.read(8)
    packed_size, size = struct.unpack("<II", sizes.ljust(8, b"\xff"))
    block = stream.read_declared(packed_size)
    if len(block) < packed_size:
        raise stream.truncated(f"{at} ends after {len(block):,} bytes")
    try:
        data = lzf_decode(block, out=size) if 0 < size <= _LZF_RATIO * len(block) else None
    except LzfError:
        data = None
    if data is None or len(data) != size:
        raise stream.fault(f"{at} is corrupt", "copy the file again")
    return data
