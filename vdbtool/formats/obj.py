"""Wavefront OBJ: the positions and colours of its ``v`` lines."""

import re

import numpy as np

from vdbtool.formats.clouds.names import field_names
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.reader import FieldReader
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.dialect import Dialect, decimal_mark
from vdbtool.formats.text.lines import Block, Lines
from vdbtool.formats.text.rows import RowParser, RowReader, next_row

_ALL_BUT_VERTICES = re.compile(rb"\n(?:[ \t]*+v[ \t]++|[^\n]*+)")
_RGB = ["red", "green", "blue"]
_AFTER_POSITION = {1: ["weight"], 3: _RGB, 4: [*_RGB, "alpha"]}


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    lines = Lines(stream)
    lines.rewrite(_vertices_alone)
    if not (width := len(next_row(lines, Dialect()))):
        raise stream.fault("an OBJ file with no vertices", "export it with them")
    others = _AFTER_POSITION.get(width - 3, [f"column_{n}" for n in range(4, width + 1)])
    names = field_names(stream, ["x", "y", "z", *others], options.columns)
    dialect = Dialect(decimal=decimal_mark(lines.peek().without_comments().text))
    parser = RowParser(stream, dialect, names, [np.dtype(np.float64)] * len(names))
    # Objects with colours may be mixed with others.
    parser.mend = lambda cells: [*cells, *["nan"] * width] if len(cells) in (3, 6) else None
    return RowReader(lines, "obj", parser, None)


def _vertices_alone(block: Block, ended: bool) -> tuple[bytes, bytes]:
    """A ``Rewriter``. Normals are left out with the faces, whose corners they belong to."""
    return _ALL_BUT_VERTICES.sub(b"\n", b"\n" + block.text)[1:], b""
