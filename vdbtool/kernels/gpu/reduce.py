"""Launchers for ``cuda/reduce.cu``, ``cuda/pool.cu`` and ``cuda/thin.cu``."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.transform import Transform
from vdbtool.kernels.gpu.accessor import LATTICE, lattice
from vdbtool.kernels.gpu.launch import address, by_value, c_type, launch, zeros
from vdbtool.kernels.gpu.sort import longest_run
from vdbtool.kernels.reductions import SUM_GROUP, Between, Pick, key_dtype, wide_dtype

_NUMBERS, _ONES, _SUBTOTALS = range(3)
_LONGEST_WALK = 16 * SUM_GROUP
_PACK = 4  # the columns that a thread pools, if rows are aligned for it
_TALLY_BYTES = 16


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


def quantiles(keys: Array, starts: Array, fraction: float, dtype: np.dtype) -> Between:
    runs = len(starts) - 1
    found = Between(*(cupy.empty(runs, each) for each in (keys.dtype, keys.dtype, np.float64)))
    _launch("find_quantiles", runs, dtype, keys, starts, runs, fraction, *found)
    return found


def modes(keys: Array, run_of: Array, runs: int, dtype: np.dtype) -> Array:
    votes, elected = zeros(runs, np.uint64), cupy.empty(runs, keys.dtype)
    _launch("vote_modes", len(keys), dtype, keys, run_of, len(keys), votes)
    _launch("elect_modes", runs, dtype, keys, votes, runs, elected)
    return elected


def pool(
    rows: Array,
    order: Array,
    starts: Array,
    how: str,
    out: Array,
    weights: Array | None = None,
    longest: int | None = None,
) -> None:
    is_short = longest is not None and longest <= _LONGEST_WALK
    levels = [starts] if is_short else [*_levels(starts, len(order), rows.dtype, None)]
    means = None
    if how == "std":
        means = cupy.empty(out.shape, np.float64)
        _pool(rows, weights, order, levels, "mean", None, means)
        if len(levels) > 1:  # each group has its run's
            means = means[starts[:-1].searchsorted(levels[0][:-1], "right") - 1]
    _pool(rows, weights, order, levels, how, means, out)


def _pool(
    rows: Array,
    weights: Array | None,
    order: Array,
    levels: list[Array],
    how: str,
    means: Array | None,
    out: Array,
) -> None:
    width = rows.shape[1]
    is_aligned = all(address(each) % min(_PACK * each.itemsize, 16) == 0 for each in (rows, out))
    columns = _PACK if is_aligned and width % _PACK == 0 else 1
    defines: dict[str, Any] = {"VALUE": c_type(rows.dtype), "TO": c_type(out.dtype)}
    defines |= {"HOW": how.upper(), "COLUMNS": columns, "PACKS": width // columns}
    defines["WEIGHTED"], tallies = int(weights is not None), None
    for level in levels:
        runs, below = len(level) - 1, tallies
        tallies = None if level is levels[-1] else cupy.empty(runs * width * _TALLY_BYTES, np.uint8)
        threads = runs * width // columns
        if below is None:
            args = rows, weights, order, level, runs, means, tallies, out
            launch("pool.pool_rows", threads, *args, **defines)
        else:
            launch("pool.pool_tallies", threads, below, level, runs, tallies, out, **defines)


def nearest(xyz: Array, order: Array, starts: Array, transform: Transform) -> Array:
    space = by_value(LATTICE, *lattice(transform)), *transform.matrix.diagonal().tolist()
    for level in _levels(starts, len(order), xyz.dtype, None):
        chosen = cupy.empty(len(level) - 1, np.uint32)
        args = xyz, order, level, len(chosen), *space, chosen
        launch("thin.choose_nearest", len(chosen), *args, REAL=c_type(xyz.dtype))
        order = chosen
    return order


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
