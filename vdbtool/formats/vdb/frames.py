"""Expand the many small pieces in which a ``.vdb`` file is compressed, each to a known size."""

import zlib
from itertools import pairwise

import numpy as np

from vdbtool.arrays import starts_of
from vdbtool.formats.vdb.cursor import damaged, gather
from vdbtool.formats.vdb.layout import PADDED_BYTES

#: Where some bytes are, how many they are (negated if they are not compressed), and their size
#: when expanded.
PIECE = np.dtype([("start", "i8"), ("length", "i8"), ("size", "i8")])

#: The header of a Blosc 1 frame. Unless it is a plain copy, each block's offset follows as a u32.
_FRAME = np.dtype([("format", "<u4"), ("size", "<u4"), ("block", "<u4"), ("length", "<u4")])
_IS_COPY = 2 << 16  # in the format
_OFFSET = np.dtype("<u4")
_MERGED_BYTES = 1 << 16  # frames up to this size are merged


def unzip(data: memoryview, pieces: np.ndarray) -> bytes:
    """The contents of zlib streams, end to end."""
    contents: list[bytes | memoryview] = []
    for start, length, size in pieces.tolist():
        content: bytes | memoryview = data[start : start + abs(length)]
        if length > 0:
            stream = zlib.decompressobj()
            try:
                content = stream.decompress(content, size + 1)
            except zlib.error as error:
                raise damaged(f"zipped values are corrupt ({error})") from None
            if len(content) != size or not stream.eof:
                raise damaged(f"zipped values are not the {size:,} bytes expected")
        contents.append(content)
    return b"".join(contents)


def unblosc(data: memoryview, pieces: np.ndarray) -> bytes:
    """The contents of Blosc frames, end to end. It is quickest if those of one size are together.

    To call Blosc takes longer than to expand a leaf. So a run of frames that have one block each,
    and the same header, becomes the blocks of one frame: 0.14 s for 100,000 leaves, and not 0.6.
    """
    headers, sizes = _checked_headers(data, pieces), pieces["size"]
    is_copy = headers["format"] & _IS_COPY != 0
    is_plain = is_copy | (pieces["length"] <= 0) | (sizes == 0)
    starts = pieces["start"] + is_copy * _FRAME.itemsize
    ends = starts + np.where(is_plain, sizes, headers["length"])
    stored = [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    merges = ~is_plain & (headers["block"] == sizes) & (headers["size"] == sizes)
    merges &= (sizes <= _MERGED_BYTES) & (headers["length"] > _FRAME.itemsize + _OFFSET.itemsize)
    is_like = merges[1:] & merges[:-1] & (np.diff(sizes) == 0) & (np.diff(headers["format"]) == 0)
    heads = np.flatnonzero(np.append(len(pieces) > 0, ~(is_like | (is_plain[1:] & is_plain[:-1]))))
    contents: list[bytes | memoryview] = []
    for first, end in pairwise([*heads.tolist(), len(pieces)]):
        if is_plain[first]:
            contents += stored[first:end]
        elif end == first + 1:
            contents.append(_expand(stored[first], int(sizes[first])))
        else:
            offsets = gather(data, starts[first:end] + _FRAME.itemsize, _OFFSET)
            frame = _merged(headers[first:end], offsets, stored[first:end])
            contents.append(_expand(frame, int(sizes[first]) * (end - first)))
    return b"".join(contents)


def _checked_headers(data: memoryview, pieces: np.ndarray) -> np.ndarray:
    """Blosc would believe them. Those of pieces that are not compressed are zeros."""
    headers, is_frame = np.zeros(len(pieces), _FRAME), pieces["length"] > 0
    starts, lengths, sizes = (pieces[field][is_frame] for field in ("start", "length", "size"))
    if (lengths < _FRAME.itemsize).any():
        raise damaged("a Blosc frame is cut short")
    headers[is_frame] = found = gather(data, starts, _FRAME)
    fits = (found["size"] == sizes) | ((sizes < PADDED_BYTES) & (found["size"] == PADDED_BYTES))
    least = _FRAME.itemsize + np.where(found["format"] & _IS_COPY, sizes, 0)
    if not (fits & (least <= found["length"]) & (found["length"] <= lengths)).all():
        raise damaged("a Blosc frame has the wrong size")
    return headers


def _merged(headers: np.ndarray, offsets: np.ndarray, frames: list[memoryview]) -> bytes:
    """The frames go in whole. ``offsets`` are those of their blocks within them."""
    if (offsets >= headers["length"]).any():
        raise damaged("a Blosc frame is corrupt")
    starts = starts_of(headers["length"]) + _FRAME.itemsize + offsets.nbytes
    header = headers[:1].copy()
    header["size"], header["length"] = header["size"] * len(frames), starts[-1]
    return b"".join([header.tobytes(), (starts[:-1] + offsets).astype(_OFFSET).tobytes(), *frames])


def _expand(frame: bytes | memoryview, size: int) -> bytes:
    from imagecodecs import BloscError, blosc_decode

    try:
        content = blosc_decode(frame, numthreads=1)
    except (BloscError, ValueError):
        content = b""
    if len(content) < size:
        raise damaged("a Blosc frame is corrupt")
    return bytes(content[:size])
