"""One Blosc frame, compressed on all cores. Its bytes do not depend on how many those are."""

import struct

import numpy as np

from vdbtool.arrays import ceil_div
from vdbtool.threads import core_count

_HEADER = struct.Struct("<2xBxII4x")  # the flags, the bytes before compression, and a block's
_STORED = 2  # the flag of a frame that holds its data as it is, with no table of blocks
_MOST_THREADS = 256  # that Blosc takes


def blosc_frame(raw: memoryview | bytearray) -> bytes:
    """With NanoVDB's settings."""
    from imagecodecs import blosc_encode

    words = np.frombuffer(raw, "u1" if len(raw) % 4 else "u4")  # the size of item to shuffle
    # One thread alone has another rule for giving up on data that barely shrinks.
    threads = min(max(2, core_count()), _MOST_THREADS)
    frame = blosc_encode(words.data, 9, compressor="lz4", shuffle=1, numthreads=threads)
    return _in_order(memoryview(frame))


def _in_order(frame: memoryview) -> bytes:
    """A frame with its blocks in the data's order. Threads store them as they finish."""
    flags, size, block_size = _HEADER.unpack_from(frame)
    if flags & _STORED:
        return bytes(frame)
    starts = np.frombuffer(frame, "<i4", ceil_div(size, block_size), _HEADER.size)
    edges = np.append(np.sort(starts), len(frame))
    ends = edges[edges.searchsorted(starts, "right")]
    table = edges[0] + (ends - starts).cumsum() - (ends - starts)
    stored = (frame[start:end] for start, end in zip(starts, ends, strict=True))
    return b"".join([frame[: _HEADER.size], table.astype("<i4").tobytes(), *stored])
