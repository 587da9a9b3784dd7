"""One zlib stream, compressed on all cores. Its bytes do not depend on how many those are.

As in pigz, each block is deflated by itself and padded to a whole byte, so blocks can be joined.
"""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np

from vdbtool.threads import blocks, core_count, map_in_threads

_BLOCK_BYTES = 1 << 20
_LEVEL = 1  # grids are mostly zeros: higher levels gain little
_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"  # RFC 1950's; and RFC 1951's empty final block
_ADLER_PRIME = 65_521


def deflate(pieces: Iterable[np.ndarray]) -> Iterator[bytes]:
    """The parts of the stream for some byte arrays, each of which need last only until the next."""
    copies = (p[span].tobytes() for p in pieces for span in blocks(len(p), _BLOCK_BYTES))
    adler = zlib.adler32(b"")
    yield _HEADER
    with map_in_threads(_deflate_block, copies, core_count(), waiting=core_count()) as results:
        for packed, block_adler, size in results:
            adler = _join_adlers(adler, block_adler, size)
            yield packed
    yield _LAST_BLOCK + adler.to_bytes(4, "big")


def _deflate_block(block: bytes) -> tuple[bytes, int, int]:
    stream = zlib.compressobj(_LEVEL, wbits=-zlib.MAX_WBITS)  # with no header or checksum
    packed = stream.compress(block) + stream.flush(zlib.Z_SYNC_FLUSH)
    return packed, zlib.adler32(block), len(block)


def _join_adlers(first: int, second: int, second_size: int) -> int:
    """The Adler-32 of two strings end to end: zlib's ``adler32_combine``, which Python lacks."""
    carried = (first & 0xFFFF) - 1
    low, high = (second & 0xFFFF) + carried, (first >> 16) + (second >> 16) + second_size * carried
    return high % _ADLER_PRIME << 16 | low % _ADLER_PRIME
