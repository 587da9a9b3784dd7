"""Open the grids of a ``.nvdb`` file, or of a ``.vdb`` file, which ``formats/vdb`` converts."""

import mmap
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import ceil_div
from vdbtool.errors import TooLargeError, UsageError, VdbtoolError, warn
from vdbtool.formats.nvdb.writer import BLOSC_FRAME_BYTES
from vdbtool.formats.stream import LFS_POINTER, Stream, open_stream, refuse_typing
from vdbtool.formats.vdb.layout import MAGIC as OPENVDB_MAGIC
from vdbtool.formats.vdb.layout import Compression
from vdbtool.grid import layout
from vdbtool.grid.blind import decode_name
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import FILE_RECORD, HEADER, SEGMENT_HEADER, Codec
from vdbtool.output import StrPath
from vdbtool.threads import thread_count
from vdbtool.wording import byte_size

_SIGNATURE_BYTES = 32
_NUMBERED = r"(?s)(?:(?P<name>.*)\[)?(?P<number>[0-9]{1,9})(?(name)])"
_GROWTH_BYTES = 1 << 28  # of a pipe, between two looks at the memory that is free


class StoredGrid(NamedTuple):
    """A grid in a file. It is decompressed only when it is opened."""

    name: str
    codec: Codec
    open: Callable[[], GridBuffer]
    is_vdb: bool = False


class GridFile:
    """The grids of a file or a pipe. A plain file that is ``mapped`` is read only as it is used."""

    def __init__(self, stream: Stream, mapped: bool = True, spool: bool = False) -> None:
        """``spool`` copies a pipe to disk, so that it need not fit in memory."""
        stream, self._mapping = unpacked(stream), None
        check_signature(stream.peek(_SIGNATURE_BYTES), stream.source)
        stream = stream.on_disk() if spool else stream
        self.source, self._path = stream.source, stream.path
        self._status = os.stat(stream.path) if stream.path else None
        if stream.path and stream.size and mapped:
            with open(stream.path, "rb") as file:
                self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            content = np.frombuffer(self._mapping, np.uint8)
        elif stream.size:
            content = stream.read_array(stream.size)
        else:
            content = _read_to_end(stream)
        self.grids = parse_grids(content, self.source)

    def pick(self, name: str | int | None = None) -> list[StoredGrid]:
        """All the grids, or the first of this name, or else the one of this number, from 0.

        ``NAME[N]``, as OpenVDB writes it, is number N among those called NAME.
        """
        if name is None:
            return self.grids
        matches = [grid for grid in self.grids if grid.name == name]
        if len(matches) > 1:
            taken = f"took the first of {len(matches):,} grids named {name!r}"
            warn(f"{self.source}: {taken}; `grid=` also takes the number of a grid, from 0")
        if not matches and (asked := re.fullmatch(_NUMBERED, str(name))):
            named = [grid for grid in self.grids if asked["name"] in (None, grid.name)]
            matches = named[int(asked["number"]) :]
        if not matches:
            raise self._choose_one(f"has no grid named {name!r}")
        return matches[:1]

    def one(self, name: str | int | None = None) -> GridBuffer:
        """The grid that ``name`` picks, or the only one."""
        if len(grids := self.pick(name)) > 1:
            raise self._choose_one("holds several grids")
        return grids[0].open()

    def check_unchanged(self) -> None:
        """Raise if the file has been written to. To read a mapped part that is gone is fatal."""
        changed = self._mapping is not None and self._mapping.size() < len(self._mapping)
        with suppress(OSError):  # one that has been removed, or replaced by renaming, is unharmed
            now, then = os.stat(self._path or ""), self._status
            if then and os.path.samestat(now, then):
                changed = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
        if changed:
            cause = f"{self.source}: was cut short or overwritten while in use"
            raise VdbtoolError(cause, "start again, and replace a grid by renaming another over it")

    def drop_pages(self) -> None:
        """Stop what has been read of a mapped file from counting as this process's memory."""
        if self._mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            self._mapping.madvise(mmap.MADV_DONTNEED)

    def _choose_one(self, cause: str) -> UsageError:
        names = [repr(grid.name) for grid in self.grids[:20]]
        remedy = f"choose one of {', '.join(names)} with `grid=`"
        if len({grid.name for grid in self.grids}) < len(self.grids):
            remedy += f", or give its number, 0 to {len(self.grids) - 1}"
        return UsageError(f"{self.source}: {cause}", remedy)


def open_grids(path: StrPath, mapped: bool = True) -> GridFile:
    """``-`` is standard input."""
    refuse_typing(os.fspath(path), "a .nvdb or .vdb file")
    with open_stream(os.fspath(path)) as stream:
        return GridFile(stream, mapped)


def _read_to_end(stream: Stream) -> np.ndarray:
    """A pipe, or a compressed file, may have no end that memory could hold."""
    content, allowed = bytearray(), _GROWTH_BYTES
    for piece in iter(stream.read_some, b""):
        content += piece
        if len(content) > allowed:
            from vdbtool.kernels.device import CPU

            if not CPU.has_room(2 * _GROWTH_BYTES):
                cause = f"{stream.source}: holds over {byte_size(allowed)}, more than memory does"
                raise TooLargeError(cause, "save it as a plain file, which is read as it is used")
            allowed += _GROWTH_BYTES
    return np.frombuffer(content, np.uint8)


def read_grid(path: StrPath, name: str | None = None) -> GridBuffer:
    return open_grids(path).one(name)


def is_grid(stream: Stream) -> bool:
    return stream.peek(len(OPENVDB_MAGIC)).startswith((b"NanoVDB", OPENVDB_MAGIC))


def unpacked(stream: Stream) -> Stream:
    """A stream decompressed. Most grids need no such thing, and are spared the library's import."""
    return stream if is_grid(stream) else stream.decompressed()


def check_signature(head: bytes, source: str) -> None:
    """Refuse what is no grid by its first bytes, before the rest is read or inflated."""
    if head.startswith(LFS_POINTER):
        raise VdbtoolError(f"{source}: a Git LFS pointer", "fetch the real file with git lfs pull")
    if head[:8] not in (*layout.GRID_MAGICS, *layout.SEGMENT_MAGICS, OPENVDB_MAGIC):
        cause = "not a NanoVDB file, nor an OpenVDB one" if head else "empty"
        raise VdbtoolError(f"{source}: {cause}", "make a grid with vdbtool build")


def parse_grids(content: np.ndarray, source: str) -> list[StoredGrid]:
    cursor = _Cursor(content, source)
    check_signature(content[:_SIGNATURE_BYTES].tobytes(), source)
    parse = _bare_grid if _is_bare(content) else _segment
    if content[: len(OPENVDB_MAGIC)].tobytes() == OPENVDB_MAGIC:
        parse = _openvdb_grids
    grids: list[StoredGrid] = []
    while cursor.position < len(content):
        grids += parse(cursor)
    if not grids:
        raise VdbtoolError(f"{source}: holds no grids")
    return grids


class _Cursor:
    def __init__(self, content: np.ndarray, source: str) -> None:
        self.content, self.source, self.position = content, source, 0

    def peek(self, what: str, size: int) -> np.ndarray:
        left = len(self.content) - self.position
        if size > left:
            needs = f"{what} at byte {self.position:,} needs {size:,} bytes, {left:,} found"
            raise VdbtoolError(f"{self.source}: truncated: {needs}")
        return self.content[self.position : self.position + size]

    def take(self, what: str, size: int) -> np.ndarray:
        taken = self.peek(what, size)
        self.position += size
        return taken


def _is_bare(content: np.ndarray) -> bool:
    """Whether the file is grids with no container, which ``NanoVDB0`` alone does not tell."""
    if len(content) < HEADER.itemsize:
        return False
    header = content[: HEADER.itemsize].view(HEADER)[0]
    if header["magic"] != layout.MAGIC:
        return header["magic"] in layout.GRID_MAGICS
    return header["version"] >> 21 == 32 and header["grid_index"] < header["grid_count"]


def _openvdb_grids(cursor: _Cursor) -> Iterator[StoredGrid]:
    from vdbtool.formats.vdb.reader import list_grids
    from vdbtool.formats.vdb.volumes import open_entry

    for entry in list_grids(cursor.take("the file", len(cursor.content)), cursor.source):
        codec = Codec.ZIP if Compression.ZIP in entry.flags else Codec.NONE
        codec = Codec.BLOSC if Compression.BLOSC in entry.flags else codec
        yield StoredGrid(entry.name, codec, partial(open_entry, entry), is_vdb=True)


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
            count = 1 if codec == Codec.ZIP else ceil_div(size, BLOSC_FRAME_BYTES)
            lengths = (int(cursor.take("a length", 8).view("<u8")[0]) for _ in range(count))
            frames = [cursor.take("compressed data", length) for length in lengths]
            opener = partial(_decompress, codec, frames, size, source)
        yield StoredGrid(grid_name, codec, opener)


def _decompress(codec: Codec, frames: list[np.ndarray], size: int, source: str) -> GridBuffer:
    """Memory grows with what the frames really hold, never with the size that a record claims."""
    data = bytearray()
    try:
        for frame in frames:
            left = size - len(data)
            for piece in _unzip(frame, left) if codec == Codec.ZIP else _unblosc(frame, left):
                if len(data) < HEADER.itemsize <= len(data) + len(piece):
                    _check_start((data + piece[: HEADER.itemsize])[: HEADER.itemsize], size)
                data += piece
        if len(data) != size:
            raise ValueError(f"not the {size:,} bytes declared")
    except (zlib.error, ValueError) as error:
        raise VdbtoolError(f"{source}: damaged {layout.label(codec)} data: {error}") from None
    return GridBuffer(np.frombuffer(data, np.uint8), source)


def _check_start(start: bytearray, size: int) -> None:
    [header] = np.frombuffer(start, HEADER)
    if header["magic"] not in layout.GRID_MAGICS or header["grid_size"] != size:
        raise ValueError(f"it does not begin as a grid of {size:,} bytes does")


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
    from imagecodecs import BloscError, blosc_decode

    size, _, stored = struct.unpack("<4x3I", frame[:16].tobytes().ljust(16, b"\0"))
    if stored != len(frame):  # Blosc would believe it, and read past the end
        raise ValueError("a frame's header is wrong")
    if size != min(left, BLOSC_FRAME_BYTES):
        raise ValueError("a frame has the wrong size")
    try:
        yield bytes(blosc_decode(frame.data, numthreads=thread_count()))
    except BloscError:
        raise ValueError("a frame is corrupt") from None
