"""Launchers for ``cuda/measure.cu`` and ``cuda/zeros.cu``."""

import math

import cupy
import numpy as np

from vdbtool.arrays import Array, ceil_div, to_host
from vdbtool.kernels.gpu.launch import BLOCK, WARP, c_type, launch, resident_threads, zeros
from vdbtool.kernels.reductions import HISTOGRAM_BINS, empty_range, from_keys, key_dtype


def ranges(rows: Array, finite: bool = False) -> np.ndarray:
    width, dtype = math.prod(rows.shape[1:]), rows.dtype
    rows = cupy.ascontiguousarray(rows, np.float32 if dtype == np.float16 else None)
    ends = zeros((2, width), key_dtype(rows.dtype))
    threads = ceil_div(min(len(rows) * width, resident_threads()), width * BLOCK) * width * BLOCK
    arguments = rows, len(rows), width, int(finite), ends
    launch("measure.find_ranges", threads, *arguments, VALUE=c_type(rows.dtype))
    keys = to_host(ends)
    keys[0] = ~keys[0]
    found = np.where(keys[0] > keys[1], empty_range(dtype)[:, None], from_keys(keys, rows.dtype))
    return found.astype(dtype).reshape(2, *rows.shape[1:])


def all_true(flags: Array) -> bool:
    """CuPy's own ``all`` takes seconds to compile, since it is built on CUB."""
    return bool(ranges(flags.ravel().view(np.uint8))[0])


def count_zeros(xyz: Array) -> int:
    total, threads = zeros(1, np.int64), min(len(xyz), resident_threads())
    launch("zeros.count_zeros", threads, xyz, len(xyz), total, REAL=c_type(xyz.dtype))
    return int(to_host(total)[0])


def histogram(counts: Array) -> np.ndarray:
    bins, threads = zeros(HISTOGRAM_BINS, np.int64), min(len(counts), resident_threads())
    launch("measure.count_by_bits", threads, counts, len(counts), bins, VALUE=c_type(counts.dtype))
    return to_host(bins)


def sums(counts: Array, starts: Array) -> Array:
    totals = cupy.empty(len(starts) - 1, np.int64)
    arguments = counts, starts, len(totals), totals
    launch("measure.sum_between", len(totals) * WARP, *arguments, VALUE=c_type(counts.dtype))
    return totals
