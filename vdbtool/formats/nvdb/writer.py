"""Write a grid as a ``.nvdb`` file, piece by piece, so that no second copy of it is held."""

import os
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np

from vdbtool.arrays import Array
from vdbtool.errors import UsageError
from vdbtool.formats.nvdb.blosc import blosc_frame
from vdbtool.formats.nvdb.checksum import LAST_OF_OLD_RULE, head_checksum, tail_checksum
from vdbtool.formats.nvdb.deflate import deflate
from vdbtool.grid import layout
from vdbtool.grid.blind import decode_name, encode_name
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import FILE_RECORD, HEADER, SEGMENT_HEADER, Codec
from vdbtool.kernels.device import backend_of
from vdbtool.kernels.records import PIECE_BYTES
from vdbtool.output import StrPath, temporary_file, temporary_space
from vdbtool.progress import Advance, ignore

BLOSC_FRAME_BYTES = 1 << 30  # fixed by the format
_SHORTEST_FILE = layout.GRID_HEADER_BYTES  # NanoVDB 32.9 cannot read a shorter one
_EXPORT = ", and make the {} from that with vdbtool export"
_OTHER_ENDINGS = {
    **dict.fromkeys((".vdb", ".ply", ".las", ".laz", ".csv", ".npz"), _EXPORT),
    **dict.fromkeys((".pcd", ".xyz", ".pts", ".npy"), ""),
    **dict.fromkeys((".gz", ".zip"), ", and compress it with `codec='zip'`"),
    ".png": ", and draw that with vdbtool render",
}


def check_grid_ending(path: StrPath) -> None:
    """Keep a grid out of a file whose name promises something else."""
    if (ending := os.path.splitext(path)[1].lower()) in _OTHER_ENDINGS:
        remedy = "end the name with .nvdb" + _OTHER_ENDINGS[ending].format(ending)
        raise UsageError(f"{path}: the grid is written as NanoVDB", remedy)


def write_grid(
    file: BinaryIO,
    grid: GridBuffer,
    *,
    codec: Codec = Codec.NONE,
    checksum: bool = False,
    advance: Advance = ignore,
    temp_dir: str | None = None,
) -> None:
    """Write one segment that holds ``grid``. ``file`` need not be seekable."""

    def pieces(data: Array) -> Iterator[np.ndarray]:
        for piece in backend_of(data).transfer.pieces(data):
            yield piece
            advance(len(piece))

    tail = grid.data[HEADER.itemsize :]
    header = _lone_header(grid, tail_checksum(pieces(tail), len(tail)) if checksum else None)
    if codec != Codec.NONE:
        with temporary_file(temp_dir, in_memory=4 * PIECE_BYTES) as payload:
            compress = _zip if codec == Codec.ZIP else _blosc
            with temporary_space(temp_dir):
                compress(chain([header], pieces(tail)), payload)
                start = preamble(grid, codec, payload.seek(0, 2))
            if len(start) + payload.tell() >= _SHORTEST_FILE:
                file.write(start)
                payload.seek(0)
                shutil.copyfileobj(payload, file, PIECE_BYTES)
                return
    file.write(preamble(grid, Codec.NONE, len(grid.data)))
    for piece in chain([header], pieces(tail)):
        file.write(piece.data)


def _lone_header(grid: GridBuffer, tail: int | None) -> np.ndarray:
    """The header's bytes for a grid alone in its segment, with a checksum if given its tail."""
    raw = grid.read("the header", 0, np.dtype("u1"), HEADER.itemsize).copy()
    header = raw.view(HEADER)[0]
    header["magic"], header["grid_index"], header["grid_count"] = layout.MAGIC, 0, 1
    header["checksum"] = layout.NO_CHECKSUM
    if tail is not None and header["version"] > LAST_OF_OLD_RULE:
        header["checksum"] = head_checksum(raw.tobytes()), tail
    return raw


def preamble(grid: GridBuffer, codec: Codec, payload_size: int) -> bytes:
    """The segment header, the grid's record and its name."""
    name = grid.name.encode()
    segment, record = np.zeros((), SEGMENT_HEADER), np.zeros((), FILE_RECORD)
    segment[()] = layout.MAGIC, grid.header["version"], 1, codec
    for field in set(FILE_RECORD.names or ()) & set(HEADER.names or ()) - {"node_counts"}:
        record[field] = grid.header[field]
    record["node_counts"] = *grid.header["node_counts"], 1
    record["index_box"] = grid.root["box"]
    record["payload_size"] = payload_size
    record["name_hash"] = name_hash(name)
    record["name_size"] = len(name) + 1
    record["codec"] = codec
    return segment.tobytes() + record.tobytes() + name + b"\0"


def preamble_size(name: str) -> int:
    stored = decode_name(encode_name(name)).encode()
    return SEGMENT_HEADER.itemsize + FILE_RECORD.itemsize + len(stored) + 1


def name_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (67 * value + byte + (value >> 56)) % 2**64
    return value


def _zip(pieces: Iterable[np.ndarray], payload: BinaryIO) -> None:
    """A length, then one zlib stream."""
    payload.write(bytes(8))
    for part in deflate(pieces):
        payload.write(part)
    length = payload.tell() - 8
    payload.seek(0)
    payload.write(length.to_bytes(8, "little"))


def _blosc(pieces: Iterable[np.ndarray], payload: BinaryIO) -> None:
    """A length and a Blosc frame for each GiB."""

    def write_frame(raw: memoryview | bytearray) -> None:
        frame = blosc_frame(raw)
        payload.write(len(frame).to_bytes(8, "little"))
        payload.write(frame)

    pending = bytearray()
    for piece in pieces:
        pending += piece.data
        if len(pending) >= BLOSC_FRAME_BYTES:
            write_frame(memoryview(pending)[:BLOSC_FRAME_BYTES])
            pending = pending[BLOSC_FRAME_BYTES:]
    if pending:
        write_frame(pending)
