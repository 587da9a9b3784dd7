"""Launchers for sort.cu: a stable sort of pairs, and the runs of equal keys that it leaves."""

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair, ceil_div
from vdbtool.kernels.gpu.launch import BLOCK, launch, read_back, resident_threads, zeros

_DIGIT_BITS = 8
_BATCH = 16 * BLOCK
_PROGRESS_WORDS = (4 * 256 + 4) // 2  # of struct Progress, before its status entries


def sort_pairs(keys: Array, values: Array | None, bits: int, base: int = 0) -> Pair:
    n = len(keys)
    passes = max(1, ceil_div(bits, _DIGIT_BITS))
    digits = n, base, ceil_div(bits, passes)
    batches = ceil_div(n, _BATCH)
    progress = zeros(_PROGRESS_WORDS + (batches << _DIGIT_BITS), np.uint64)
    counters = min(batches * BLOCK, resident_threads())
    launch("sort.count_digits", counters, keys, *digits, passes, progress)
    buffers = [(cupy.empty(n, np.uint32), cupy.empty(n, np.uint32)) for _ in range(min(passes, 2))]
    for digit in range(passes):
        out = buffers[digit % 2]
        launch("sort.scatter_pairs", batches * BLOCK, keys, values, *digits, digit, progress, *out)
        keys, values = out
    return out


def run_starts(keys: Array, count: int) -> Array:
    starts = cupy.empty(count + 1, np.uint32)
    launch("sort.find_run_starts", len(keys) // 4 + 1, keys, len(keys), count, starts)
    return starts


def longest_run(starts: Array, groups: Array | None = None) -> int:
    longest, count = zeros(1, np.uint32), len(starts if groups is None else groups) - 1
    launch("sort.find_longest_span", count, starts, groups, count, longest)
    return read_back(longest, 1)[0]
