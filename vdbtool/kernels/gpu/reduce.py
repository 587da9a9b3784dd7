"""Launchers for ``cuda/reduce.cu``."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.kernels.gpu.launch import c_type, launch, zeros
from vdbtool.kernels.gpu.sort import longest_run
from vdbtool.kernels.reductions import SUM_GROUP, Pick, key_dtype, wide_dtype

_NUMBERS, _ONES, _SUBTOTALS = range(3)
_LONGEST_WALK = 16 * SUM_GROUP


def to_keys(rows: Array, column: int) -> Array:
    keys = cupy.empty(len(rows), key_dtype(rows.dtype))
    _launch("make_keys", len(rows), rows.dtype, rows, len(rows), rows.shape[1], column, keys)
    return keys


def from_keys(keys: Array, dtype: np.dtype) -> Array:
    values = cupy.empty(len(keys), wide_dtype(dtype))
    _launch("read_keys", len(keys), dtype, keys, len(keys), values)
    return values


def sum_runs(rows: Array, starts: Array, wide: np.dtype, ones: bool = False) -> Array:
    term = _ONES if ones else _NUMBERS
    for level in _levels(starts, len(rows), rows.dtype, wide):
        runs, width = len(level) - 1, rows.shape[1]
        sums = cupy.empty((runs, width), wide)
        args = rows, width, level, runs, term, SUM_GROUP, sums
        _launch("sum_runs", sums.size, rows.dtype, *args, wide=wide)
        rows, term = sums, _SUBTOTALS
    return rows


def pick_runs(keys: Array, starts: Array, pick: Pick, dtype: np.dtype) -> Array:
    for level in _levels(starts, len(keys), dtype, None):
        picked = cupy.empty(len(level) - 1, keys.dtype)
        _launch("pick_runs", len(picked), dtype, keys, level, len(picked), int(pick), picked)
        keys = picked
    return keys


def middles(keys: Array, starts: Array, dtype: np.dtype) -> Pair:
    runs = len(starts) - 1
    lower, upper = cupy.empty(runs, keys.dtype), cupy.empty(runs, keys.dtype)
    _launch("find_middles", runs, dtype, keys, starts, runs, lower, upper)
    return lower, upper


def modes(keys: Array, run_of: Array, runs: int, dtype: np.dtype) -> Array:
    votes, elected = zeros(runs, np.uint64), cupy.empty(runs, keys.dtype)
    _launch("vote_modes", len(keys), dtype, keys, run_of, len(keys), votes)
    _launch("elect_modes", runs, dtype, keys, votes, runs, elected)
    return elected


def _levels(starts: Array, n: int, dtype: np.dtype, wide: np.dtype | None) -> Iterator[Array]:
    """The starts of each round of a reduction, so that no run is too long for a thread."""
    longest = longest_run(starts)
    while longest > _LONGEST_WALK:
        runs = len(starts) - 1
        n = runs + n // SUM_GROUP
        groups, first_groups = cupy.empty(n + 1, np.uint32), cupy.empty(runs + 1, np.uint32)
        args = starts, runs, SUM_GROUP, n, groups, first_groups
        _launch("split_runs", runs + 1, dtype, *args, wide=wide)
        yield groups
        starts, longest = first_groups, longest // SUM_GROUP + 2
    yield starts


def _launch(
    kernel: str, threads: int, dtype: np.dtype, *args: Any, wide: np.dtype | None = None
) -> None:
    wide = wide_dtype(dtype) if wide is None else wide
    launch("reduce." + kernel, threads, *args, VALUE=c_type(dtype), WIDE=c_type(wide))
