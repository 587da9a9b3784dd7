"""Compress each of many small blocks by itself, as a ``.vdb`` file wants them.

A survey has millions of blocks, of about 100 bytes. A call of Blosc for each would spend its time
waiting for the GIL. But a frame is a header, a table and *pieces* that are compressed apart. So all
the pieces of one size go through Blosc together, as one frame, and each block's frame is then put
together from its own.

frame:  header | where each piece starts | the pieces, each after its size
"""

import math
import zlib
from itertools import pairwise

import numpy as np
from imagecodecs import blosc_encode
from numpy.lib.stride_tricks import sliding_window_view

from vdbtool.arrays import run_heads, starts_of
from vdbtool.formats.vdb.layout import PADDED_BYTES, Compression
from vdbtool.formats.vdb.strings import Strings

_HEADER = np.dtype([("kind", "4u1"), ("size", "<i4"), ("piece_size", "<i4"), ("packed", "<i4")])
_KIND = 2, 1, 0x31  # the versions of Blosc's format and LZ4's; LZ4, shuffled, pieces not split
_UNSHUFFLED = 2, 1, 0x30
_REPEAT_BYTES = 34  # of the frame of a repeated item, besides the item
_LZ4_LEAST_MATCH, _LZ4_LAST, _LZ4_MORE = 4, 5, 15  # a count of 15 in a token goes on in a byte
_MOST_ITEMS = 127  # in a piece. With more, Blosc would choose the size itself
_LEAST_ZIPPED = 16  # bytes. Less cannot shrink
_ZIP_LEVEL = 6


def compress(blocks: Strings, item_size: int, flags: Compression) -> tuple[Strings, np.ndarray]:
    """Each block, compressed if that makes it smaller, and whether it did."""
    lengths = blocks.lengths
    if Compression.BLOSC in flags:
        large = lengths >= PADDED_BYTES
        ways = {
            _blosc_frames: large,
            _repeat_frames: ~large & (lengths > _REPEAT_BYTES + item_size),
        }
    else:
        ways = {_zlib_streams: lengths >= _LEAST_ZIPPED}
    changes, shrunk = [], np.zeros(len(blocks), bool)
    for way, suited in ways.items():
        if len(tried := np.flatnonzero(suited)):
            packed = way(blocks.take(tried), item_size)
            better = np.flatnonzero((packed.lengths > 0) & (packed.lengths < lengths[tried]))
            changes.append((tried[better], packed.take(better)))
            shrunk[tried[better]] = True
    return blocks.replaced(changes), shrunk


def blosc_frame(data: np.ndarray, item_size: int, piece_size: int | None = None) -> bytes:
    """With OpenVDB's settings. One thread keeps the pieces in order."""
    items = data.view(f"S{item_size}").data  # Blosc is told the size of a buffer's items
    return blosc_encode(items, 9, compressor="lz4", shuffle=1, blocksize=piece_size, numthreads=1)


def _zlib_streams(blocks: Strings, item_size: int) -> Strings:
    data, starts = blocks.data.data, blocks.starts.tolist()
    spans = map(slice, starts, starts[1:])
    return Strings.of_list([zlib.compress(data[span], _ZIP_LEVEL) for span in spans])


def _repeat_frames(blocks: Strings, item_size: int) -> Strings:
    """The frames of blocks that repeat one item, and empty strings for the others.

    Blosc reads such short frames, but will not make them. In LZ4, the one piece is the item, a
    match with itself, and the five bytes with which a piece must end.
    """
    data, starts = blocks.data, blocks.starts
    if item_size >= _LZ4_MORE:
        return Strings.of_runs(data[:0], np.zeros(len(blocks), np.int64))
    words = data.view(f"u{math.gcd(item_size, 4)}")
    step, firsts = item_size // words.itemsize, starts[:-1] // words.itemsize
    differs = np.append(np.zeros(step, bool), words[step:] != words[:-step])
    differs[firsts[:, None] + np.arange(step)] = False
    repeats = ~np.logical_or.reduceat(differs, firsts)
    starts, ends = starts[:-1][repeats], starts[1:][repeats]
    piece = [("token", "u1"), ("item", "u1", item_size), ("back", "<u2"), ("more", "u1")]
    piece += [("last_token", "u1"), ("last", "u1", _LZ4_LAST)]
    frames = np.empty(len(ends), [*_HEADER.descr, ("start", "<i4"), ("bytes", "<i4"), *piece])
    frames["kind"], frames["packed"] = (*_UNSHUFFLED, item_size), frames.itemsize
    frames["size"] = frames["piece_size"] = ends - starts
    frames["start"], frames["bytes"] = _HEADER.itemsize + 4, np.dtype(piece).itemsize
    frames["token"], frames["last_token"] = item_size << 4 | _LZ4_MORE, _LZ4_LAST << 4
    frames["item"] = sliding_window_view(data, item_size)[starts]
    frames["back"] = item_size
    frames["more"] = ends - starts - (item_size + _LZ4_LEAST_MATCH + _LZ4_MORE + _LZ4_LAST)
    frames["last"] = sliding_window_view(data, _LZ4_LAST)[ends - _LZ4_LAST]
    return Strings.of_runs(frames, repeats)


def _blosc_frames(blocks: Strings, item_size: int) -> Strings:
    """Each block's frame, or an empty string if Blosc gave up on one of its pieces."""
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
    is_whole = np.minimum.reduceat(pieces.lengths, firsts[:-1]) > 0
    return Strings.of_runs(frames.take(np.flatnonzero(is_whole)).data, frames.lengths * is_whole)


def _blosc_pieces(pieces: Strings, item_size: int) -> Strings:
    """Each piece as a frame holds it, or empty if those of its size did not shrink together."""
    order = pieces.lengths.astype(np.uint16).argsort(kind="stable")
    by_size = pieces.take(order)
    sizes = by_size.lengths
    edges = np.append(np.flatnonzero(run_heads(sizes)), len(sizes)).tolist()
    lengths, bodies = np.zeros(len(sizes), np.int64), [np.empty(0, np.uint8)]
    for first, end in pairwise(edges):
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
