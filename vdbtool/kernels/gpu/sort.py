"""Launchers for sort.cu: a stable sort of pairs, and the runs of equal keys that it leaves."""

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.layout import LEAF
from vdbtool.kernels.gpu.launch import BLOCK, launch, read_back, resident_threads, zeros

_DIGIT_BITS = 8
_BATCH = 16 * BLOCK
_PROGRESS_WORDS = (4 * 256 + 4) // 2  # of struct Progress, before its status entries


def sort_pairs(keys: Array, values: Array, bits: int, base: int = 0) -> tuple[Array, Array]:
    """New uint32 arrays, stably ordered by keys that lie in [base, base + 2^bits).

    With None for ``values``, each key's row takes their place.
    """
    n = len(keys)
    passes = max(1, -(-bits // _DIGIT_BITS))
    digits = n, base, -(-bits // passes)
    batches = -(-n // _BATCH)
    progress = zeros(_PROGRESS_WORDS + (batches << _DIGIT_BITS), np.uint64)
    counters = min(batches * BLOCK, resident_threads())
    launch("sort.count_digits", counters, keys, *digits, passes, progress)
    buffers = [(cupy.empty(n, np.uint32), cupy.empty(n, np.uint32)) for _ in range(min(passes, 2))]
    for digit in range(passes):
        out = buffers[digit % 2]
        launch("sort.scatter_pairs", batches * BLOCK, keys, values, *digits, digit, progress, *out)
        keys, values = out
    return keys, values


def run_starts(keys: Array, count: int) -> Array:
    """Where 0, 1, ... ``count`` begin in sorted keys that take every value below ``count``."""
    starts = cupy.empty(count + 1, np.uint32)
    launch("sort.find_run_starts", len(keys) // 4 + 1, keys, len(keys), count, starts)
    return starts


def longest_run(starts: Array) -> int:
    return _longest_span(starts, None, 0, len(starts) - 1)


def fullest_leaf(starts: Array, leaf: Array) -> int:
    """The most points in any leaf, given each voxel's first point and the leaves' ranked words."""
    words = LEAF.slots // 32
    return _longest_span(starts, leaf.ravel()[1:], 2 * words, len(leaf) // words)


def _longest_span(starts: Array, firsts: Array, stride: int, count: int) -> int:
    longest = zeros(1, np.uint32)
    launch("sort.find_longest_span", count, starts, len(starts) - 1, firsts, stride, count, longest)
    return read_back(longest, 1)[0]
