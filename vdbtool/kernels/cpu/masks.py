"""Bit masks as uint64 words, and the small sums over them that NumPy is slow to do plainly."""

import numpy as np

from vdbtool.arrays import Array

_OCTETS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_LOWEST_BIT = _OCTETS.argmax(axis=1).astype(np.int32)
_HIGHEST_BIT = 7 - _OCTETS[:, ::-1].argmax(axis=1).astype(np.int32)


def count_bits(masks: Array) -> Array:
    """The voxels of each leaf."""
    counts = np.bitwise_count(masks).view(np.uint64)[:, 0]  # eight bytes, each at most 64
    pairs = (counts & 0x00FF00FF00FF00FF) + (counts >> 8 & 0x00FF00FF00FF00FF)
    return (pairs * 0x0001000100010001 >> 48).view(np.int64)


def mask_boxes(masks: Array) -> Array:
    """(n, 2, 3): the least and the greatest active voxel of each leaf, from its origin.

    A mask has a word for each x, in that a byte for each y, and in that a bit for each z.
    """
    rows = _or_eights(masks.ravel()).view(np.uint8)
    xs, ys = (np.packbits(part != 0, bitorder="little") for part in (masks, rows))
    used = np.stack([xs, ys, _or_eights(rows)], axis=1)
    return np.stack([_LOWEST_BIT.take(used), _HIGHEST_BIT.take(used)], axis=1)


def _or_eights(bits: Array) -> Array:
    for _ in range(3):
        bits = bits[::2] | bits[1::2]
    return bits


def running_totals(counts: Array) -> Array:
    """Each row's running sums, in place. One multiplication does those of four uint16."""
    fours, each = counts.view(np.uint64), np.uint64(0x0001_0001_0001_0001)
    fours *= each
    carries = np.cumsum(fours[:, :-1] >> 48, axis=1)
    carries *= each
    fours[:, 1:] += carries
    return counts
