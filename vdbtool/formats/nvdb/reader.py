"""Read the grids of a ``.nvdb`` file. An uncompressed file is mapped, not read."""

import mmap
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.formats.nvdb.writer import BLOSC_FRAME_BYTES
from vdbtool.grid import layout
from vdbtool.grid.blind import decode_name
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import FILE_RECORD, HEADER, SEGMENT_HEADER, Codec
from vdbtool.output import StrPath

OPENVDB_MAGIC = b" BDV"


class StoredGrid(NamedTuple):
    """A grid in a file. It is decompressed only when it is opened."""

    name: str
    codec: Codec
    open: Callable[[], GridBuffer]


def read_grid(path: StrPath, name: str | None = None) -> GridBuffer:
    """The grid called ``name``, or the only one. ``-`` is stdin."""
    grids = pick_grids(path, name)
    if len(grids) > 1:
        raise _choose_one(path, "holds several grids", grids)
    return grids[0].open()


def pick_grids(path: StrPath, name: str | None = None) -> list[StoredGrid]:
    """The first grid called ``name``, or all of them."""
    grids = list_grids(path)
    matches = grids if name is None else [grid for grid in grids if grid.name == name][:1]
    if not matches:
        raise _choose_one(path, f"has no grid named {name!r}", grids)
    return matches


def _choose_one(path: StrPath, cause: str, grids: list[StoredGrid]) -> UsageError:
    names = ", ".join(repr(grid.name) for grid in grids[:20])
    return UsageError(f"{_label(path)}: {cause}; choose one of {names} with --grid")


def list_grids(path: StrPath) -> list[StoredGrid]:
    try:
        if path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise VdbtoolError("stdin: nothing is piped in; pipe a .nvdb file, or name one")
            content = _content(sys.stdin.buffer)
        else:
            with open(path, "rb") as file:
                content = _content(file)
    except (OSError, EOFError, zlib.error) as error:
        raise VdbtoolError(f"{_label(path)}: {getattr(error, 'strerror', '') or error}") from None
    return parse_grids(content, _label(path))


def parse_grids(content: np.ndarray, source: str) -> list[StoredGrid]:
    cursor = _Cursor(content, source)
    magic = content[:8].tobytes()
    if magic.startswith(OPENVDB_MAGIC):
        raise VdbtoolError(f"{source}: an OpenVDB file; convert it with nanovdb_convert")
    if magic not in (*layout.GRID_MAGICS, *layout.SEGMENT_MAGICS):
        cause = "not a NanoVDB file" if magic else "empty"
        raise VdbtoolError(f"{source}: {cause}; make a grid with vdbtool build")
    parse = _bare_grid if _is_bare(content) else _segment
    grids: list[StoredGrid] = []
    while cursor.position < len(content):
        grids += parse(cursor)
    if not grids:
        raise VdbtoolError(f"{source}: holds no grids")
    return grids


def _label(path: StrPath) -> str:
    return "stdin" if path == "-" else os.fspath(path)


def _content(file: BinaryIO) -> np.ndarray:
    info = os.fstat(file.fileno())
    mappable = stat.S_ISREG(info.st_mode) and info.st_size and not file.tell()
    raw = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if mappable else file.read()
    if raw[:2] != b"\x1f\x8b":
        return np.frombuffer(raw, np.uint8)
    import gzip

    return np.frombuffer(gzip.decompress(raw), np.uint8)


class _Cursor:
    def __init__(self, content: np.ndarray, source: str) -> None:
        self.content, self.source, self.position = content, source, 0

    def peek(self, what: str, size: int) -> np.ndarray:
        left = len(self.content) - self.position
        if size > left:
            raise VdbtoolError(
                f"{self.source}: truncated: {what} at byte {self.position:,} needs {size:,} bytes, "
                f"{left:,} found"
            )
        return self.content[self.position : self.position + size]

    def take(self, what: str, size: int) -> np.ndarray:
        taken = self.peek(what, size)
        self.position += size
        return taken

    def take_prefixed(self) -> np.ndarray:
        return self.take("compressed data", int(self.take("a length", 8).view("<u8")[0]))


def _is_bare(content: np.ndarray) -> bool:
    """Whether the file is grids with no container, which ``NanoVDB0`` alone does not tell."""
    if len(content) < HEADER.itemsize:
        return False
    header = content[: HEADER.itemsize].view(HEADER)[0]
    if header["magic"] != layout.MAGIC:
        return header["magic"] in layout.GRID_MAGICS
    return header["version"] >> 21 == 32 and header["grid_index"] < header["grid_count"]


def _bare_grid(cursor: _Cursor) -> Iterator[StoredGrid]:
    size = int(cursor.peek("a grid header", HEADER.itemsize).view(HEADER)["grid_size"][0])
    grid = GridBuffer(cursor.take("a grid", size), cursor.source)
    yield StoredGrid(grid.name, Codec.NONE, lambda: grid)


def _segment(cursor: _Cursor) -> Iterator[StoredGrid]:
    source, start = cursor.source, cursor.position
    segment = cursor.take("a segment header", SEGMENT_HEADER.itemsize).view(SEGMENT_HEADER)[0]
    if segment["magic"] not in layout.SEGMENT_MAGICS or segment["codec"] > max(Codec):
        raise VdbtoolError(f"{source}: damaged file: no segment header at byte {start:,}")
    codec, records = Codec(segment["codec"]), []
    for _ in range(segment["grid_count"]):
        record = cursor.take("a grid's record", FILE_RECORD.itemsize).view(FILE_RECORD)[0]
        name = cursor.take("a grid's name", int(record["name_size"]))
        records.append((decode_name(name.tobytes()), int(record["grid_size"])))
    for grid_name, size in records:  # payload sizes in records are not reliable: walk the prefixes
        if codec == Codec.NONE:
            opener = partial(GridBuffer, cursor.take("a grid", size), source)
        else:
            count = 1 if codec == Codec.ZIP else -(-size // BLOSC_FRAME_BYTES)
            frames = [cursor.take_prefixed() for _ in range(count)]
            opener = partial(_decompress, codec, frames, size, source)
        yield StoredGrid(grid_name, codec, opener)


def _decompress(codec: Codec, frames: list[np.ndarray], size: int, source: str) -> GridBuffer:
    """Memory grows with what the frames really hold, never with the size that a record claims."""
    data = bytearray()
    try:
        for frame in frames:
            left = size - len(data)
            for piece in _unzip(frame, left) if codec == Codec.ZIP else _unblosc(frame, left):
                data += piece
        if len(data) != size:
            raise ValueError(f"not the {size:,} bytes declared")
    except (zlib.error, ValueError) as error:
        raise VdbtoolError(f"{source}: damaged {layout.label(codec)} data: {error}") from None
    return GridBuffer(np.frombuffer(data, np.uint8), source)


def _unzip(frame: np.ndarray, left: int) -> Iterator[bytes]:
    stream, step = zlib.decompressobj(), 1 << 16
    for start in range(0, len(frame), step):
        piece = stream.decompress(frame[start : start + step].data)
        yield piece
        if (left := left - len(piece)) < 0:
            return
    if not stream.eof:
        raise ValueError("the stream ends early")


def _unblosc(frame: np.ndarray, left: int) -> Iterator[bytes]:
    import blosc

    raw = frame.tobytes()
    if not blosc.cbuffer_validate(raw):
        raise ValueError("a frame's header is wrong")
    if blosc.get_cbuffer_sizes(raw)[0] != min(left, BLOSC_FRAME_BYTES):
        raise ValueError("a frame has the wrong size")
    try:
        yield blosc.decompress(raw)
    except blosc.blosc_extension.error:
        raise ValueError("a frame is corrupt") from None
