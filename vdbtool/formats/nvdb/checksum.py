"""NanoVDB's grid checksum. We write the rule of versions after 32.6.0, and check the older too."""

import zlib
from collections.abc import Iterable

import numpy as np

from vdbtool.grid.layout import HEADER, pack_version

LAST_OF_OLD_RULE = pack_version(32, 6, 0)
_BLOCK = 4096


def head_checksum(header: bytes) -> int:
    """Covers both headers, except the magic and the checksum itself."""
    return zlib.crc32(header[16 : HEADER.itemsize])


def tail_checksum(pieces: Iterable[np.ndarray], size: int) -> int:
    """The CRC of the CRCs of each block of the ``size`` bytes after the headers.

    The last block absorbs the remainder. Every piece but the last must be whole blocks.
    """
    last_block = size // _BLOCK - 1
    if last_block < 0:
        return 0
    tail = last = done = 0
    for piece in pieces:
        view = piece.data
        whole = max(0, min(len(view), last_block * _BLOCK - done))
        blocks = [zlib.crc32(view[start : start + _BLOCK]) for start in range(0, whole, _BLOCK)]
        tail = zlib.crc32(np.array(blocks, "<u4").data, tail)
        last = zlib.crc32(view[whole:], last)
        done += len(view)
    return zlib.crc32(last.to_bytes(4, "little"), tail)


def old_tail_checksums(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> set[int]:
    """Up to 32.6.0, the CRC of the CRCs of the upper, lower and leaf nodes, which lie here.

    Some releases list those as uint32 and some as uint64, so there are two right answers.
    """
    spans = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
    crcs = [zlib.crc32(data.data[start:end]) for start, end in spans]
    return {zlib.crc32(np.array(crcs, dtype).data) for dtype in ("<u4", "<u8")}
