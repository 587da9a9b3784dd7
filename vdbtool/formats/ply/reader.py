"""PLY: the vertices of an ASCII or binary file. What follows them is never parsed."""

from functools import partial

import numpy as np

from vdbtool.formats.clouds import records
from vdbtool.formats.clouds.names import POSITION, field_names, find
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.reader import FieldReader
from vdbtool.formats.ply import lists as ply_lists
from vdbtool.formats.ply import splats
from vdbtool.formats.ply.header import Element, read_ply_header
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.dialect import Dialect, decimal_mark
from vdbtool.formats.text.lines import Block, Lines, whole_number
from vdbtool.formats.text.rows import RowParser, RowReader, next_row

_CORNER_LISTS = ("vertex_indices", "vertex_index")


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    header = read_ply_header(stream)
    at = _find_vertices(stream, header.elements)
    vertices = header.elements[at]
    before, after = _stored(header.elements[:at]), _stored(header.elements[at + 1 :])
    names = field_names(stream, [p.name for p in vertices.scalars], options.columns)
    if header.is_text:
        lines = Lines(stream, header.next_line)
        for element in before:
            _skip_text(lines, element)
        return _TextVertices(lines, vertices, names, after)
    boxes = None
    for element in before:
        if options.columns is None and splats.are_boxes(element, vertices):
            boxes = splats.read_boxes(stream, element, vertices)
        else:
            _skip_binary(stream, element)
    record = records.packed(names, [p.dtype for p in vertices.scalars])
    check_tail = partial(_check_binary_tail, stream, vertices, after)
    if vertices.has_lists:
        return ply_lists.ListReader(stream, vertices, record, check_tail)
    reader = records.RecordReader(
        stream, "ply", record, vertices.count, noun="vertices", check_tail=check_tail
    )
    return reader if boxes is None else splats.PackedSplats(reader, boxes)


def _find_vertices(stream: Stream, elements: list[Element]) -> int:
    named = [e.name.lower() in ("vertex", "vertices") for e in elements]
    placed = [bool(find(POSITION, (p.name for p in e.scalars))) for e in elements]
    for matches in (named, placed):
        if any(matches):
            return matches.index(True)
    found = ", ".join(e.name for e in elements[:12]) or "no elements"
    raise stream.fault(f"no vertex element (found {found})", "export it with its vertices")


def _stored(elements: list[Element]) -> list[Element]:
    return [element for element in elements if element.count and element.properties]


class _TextVertices(RowReader):
    def __init__(
        self, lines: Lines, vertices: Element, names: list[str | None], after: list[Element]
    ) -> None:
        dialect = Dialect(decimal=decimal_mark(lines.peek().without_comments().text))
        pick = partial(_scalar_cells, vertices) if vertices.has_lists else None
        dtypes = [p.dtype for p in vertices.scalars]
        if not pick and vertices.count and 0 < len(next_row(lines, dialect)) < len(dtypes):
            lines.rewrite(partial(_join_vertices, len(dtypes)))
        parser = RowParser(lines.stream, dialect, names, dtypes, pick)
        super().__init__(lines, "ply", parser, vertices.count, "vertices")
        self._after = after

    def check_end(self) -> None:
        """A face starts with the length of its list, and a surplus vertex seldom does."""
        if not self._after:
            super().check_end()
        elif self._after[0].properties[0].length_dtype and (cells := self.next_row()):
            length = whole_number(cells[0])
            if len(cells) == len(self.parser.names) and not (length and length < len(cells)):
                raise self.surplus()


def _join_vertices(width: int, block: Block, ended: bool) -> tuple[bytes, bytes]:
    """A ``Rewriter`` for vertices that take several lines. Each must end where a line does."""
    done: list[bytes] = []
    held: list[bytes] = []
    cells = 0
    for line in block.without_comments().text.splitlines():
        if held or line.strip():
            held.append(line)
            cells += len(line.split())
        else:
            done.append(b"\n")
        if cells >= width or len(held) > 2 * width:
            joined = b" ".join(held) + b"\n" * len(held)
            done.append(joined if cells == width else b"\n".join([*held, b""]))
            held, cells = [], 0
    rest = b"\n".join([*held, b""])
    return (b"".join(done) + rest, b"") if ended else (b"".join(done), rest)


def _scalar_cells(element: Element, cells: list[str]) -> list[str]:
    """A row without its lists. Some writers declare a last list and never write it."""
    scalars: list[str] = []
    at = 0
    for prop in element.properties:
        if prop.length_dtype is None:
            scalars += cells[at : at + 1]
        elif at < len(cells):
            length = whole_number(cells[at])
            if length is None or at + length >= len(cells):
                return cells[: len(element.scalars) - 1]
            at += length
        at += 1
    return scalars + cells[at:]


def _skip_text(lines: Lines, element: Element) -> None:
    left = element.count
    while left:
        if not next_row(lines, Dialect()):
            raise _ends_early(lines.stream, element)
        for block in lines.take(left):
            left -= sum(bool(text.strip()) for _, text in block.without_comments().numbered())


def _skip_binary(stream: Stream, element: Element) -> None:
    if element.has_lists:
        for _ in ply_lists.walk(stream, element):
            pass
    elif stream.skip(_fixed_size(element)) < _fixed_size(element):
        raise _ends_early(stream, element)


def _fixed_size(element: Element) -> int:
    return element.count * sum(p.dtype.itemsize for p in element.properties)


def _ends_early(stream: Stream, element: Element) -> Exception:
    records = f"{element.count:,} {element.name} records"
    return stream.truncated(f"it ends within the {records} that come before the vertices")


def _check_binary_tail(
    stream: Stream, vertices: Element, after: list[Element], tail: bytes, offset: int
) -> None:
    """Catch a wrong vertex count by what is found where the vertices should end."""
    declared = f"{vertices.count:,} vertices"
    if not any(element.has_lists for element in after):
        size = sum(map(_fixed_size, after))
        record_size = sum(p.dtype.itemsize for p in vertices.scalars)
        records.refuse_more(stream, declared, record_size, tail[size:], offset + size)
    elif not _could_be_face(after[0], tail, vertices.count):
        cause = f"{declared} declared, but no face begins after them at byte {offset:,}"
        raise stream.fault(cause, "correct the count in the header")


def _could_be_face(element: Element, data: bytes, vertex_count: int) -> bool:
    corners = element.properties[0]
    if corners.length_dtype is None or corners.name not in _CORNER_LISTS:
        return True
    start = corners.length_dtype.itemsize
    if len(data) < start:
        return True  # the faces are missing, but every vertex is there
    length = int(np.frombuffer(data, corners.length_dtype, 1)[0])
    present = min(length, (len(data) - start) // corners.dtype.itemsize)
    indices = np.frombuffer(data, corners.dtype, max(present, 0), start)
    return length > 0 and bool(((indices >= 0) & (indices <= vertex_count)).all())
