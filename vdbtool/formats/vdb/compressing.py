"""Compress each of many small blocks by itself, as a ``.vdb`` file wants them.

A survey has millions of blocks, of about 100 bytes. A call of Blosc for each would spend its time
waiting for the GIL. But a frame is a header, a table and *pieces* that are compressed apart. So all
the pieces of one size go through Blosc together, as one frame, and each block's frame is then put
together from its own.

frame:  header | where each piece starts | the pieces, each after its size
"""

import zlib

import numpy as np

from vdbtool.arrays import run_heads, starts_of
from vdbtool.formats.vdb.layout import PADDED_BYTES, Compression
from vdbtool.formats.vdb.strings import Strings

_HEADER = np.dtype([("kind", "4u1"), ("size", "<i4"), ("piece_size", "<i4"), ("packed", "<i4")])
_KIND = 2, 1, 0x31  # the versions of Blosc's format and LZ4's; LZ4, shuffled, pieces not split
_MOST_ITEMS = 127  # in a piece. With more, Blosc would choose the size itself
_LEAST_ZIPPED = 16  # bytes. Less cannot shrink
_ZIP_LEVEL = 6


def compress(blocks: Strings, item_size: int, flags: Compression) -> tuple[Strings, np.ndarray]:
    """Each block, compressed if that makes it smaller, and whether it did."""
    is_blosc = Compression.BLOSC in flags
    tried = np.flatnonzero(blocks.lengths >= (PADDED_BYTES if is_blosc else _LEAST_ZIPPED))
    shrunk = np.zeros(len(blocks), bool)
    if not len(tried):
        return blocks, shrunk
    raw = blocks.take(tried)
    packed, done = _blosc_frames(raw, item_size) if is_blosc else (_zlib_streams(raw), True)
    better = np.flatnonzero(done & (packed.lengths < raw.lengths))
    shrunk[tried[better]] = True
    return blocks.replaced(tried[better], packed.take(better)), shrunk


def blosc_frame(data: np.ndarray, item_size: int, piece_size: int | None = None) -> bytes:
    """With OpenVDB's settings. One thread keeps the pieces in order."""
    from imagecodecs import blosc_encode

    items = data.view(f"S{item_size}").data  # Blosc is told the size of a buffer's items
    return blosc_encode(items, 9, compressor="lz4", shuffle=1, blocksize=piece_size, numthreads=1)


def _zlib_streams(blocks: Strings) -> Strings:
    data, starts = blocks.data.data, blocks.starts.tolist()
    spans = map(slice, starts, starts[1:])
    return Strings.of_list([zlib.compress(data[span], _ZIP_LEVEL) for span in spans])


def _blosc_frames(blocks: Strings, item_size: int) -> tuple[Strings, np.ndarray]:
    """Each block's frame, and whether it is whole: Blosc gives up on some pieces."""
    items = blocks.lengths // item_size
    counts = (items + _MOST_ITEMS - 1) // _MOST_ITEMS
    sizes = (items + counts - 1) // counts * item_size  # even, so that the last is not too small
    firsts, owners = starts_of(counts), np.arange(len(blocks)).repeat(counts)
    starts = blocks.starts[owners] + (np.arange(len(owners)) - firsts[owners]) * sizes[owners]
    pieces = _blosc_pieces(Strings.at(blocks.data, np.append(starts, blocks.starts[-1])), item_size)
    bodies, heads = Strings.at(pieces.data, pieces.starts[firsts]), _HEADER.itemsize + 4 * counts
    table = (pieces.starts[:-1] + (heads - bodies.starts[:-1])[owners]).astype("<i4")
    headers = np.empty(len(blocks), _HEADER)
    headers["kind"], headers["size"] = (*_KIND, item_size), blocks.lengths
    headers["piece_size"], headers["packed"] = sizes, heads + bodies.lengths
    frames = Strings.of_rows(headers).joined(Strings.of_runs(table, counts), bodies)
    return frames, np.minimum.reduceat(pieces.lengths, firsts[:-1]) > 0


def _blosc_pieces(pieces: Strings, item_size: int) -> Strings:
    """Each piece as a frame holds it, or empty if those of its size did not shrink together."""
    order = pieces.lengths.astype(np.uint16).argsort(kind="stable")
    by_size = pieces.take(order)
    sizes = by_size.lengths
    edges = np.append(np.flatnonzero(run_heads(sizes)), len(sizes)).tolist()
    lengths, bodies = np.zeros(len(sizes), np.int64), [np.empty(0, np.uint8)]
    for first, end in zip(edges, edges[1:], strict=False):
        size, data = int(sizes[first]), by_size.data[by_size.starts[first] : by_size.starts[end]]
        frame = blosc_frame(data, item_size, size)
        header = np.frombuffer(frame, _HEADER, 1)[0]
        if header["kind"].tolist() == [*_KIND, item_size] and header["piece_size"] == size:
            starts = np.frombuffer(frame, "<i4", end - first, _HEADER.itemsize)
            lengths[first:end] = np.diff(starts, append=len(frame))
            bodies.append(np.frombuffer(frame, np.uint8, offset=starts[0]))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return Strings.of_runs(np.concatenate(bodies), lengths).take(places)
