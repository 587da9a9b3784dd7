"""Reduce runs of values. ``starts`` says where each run begins, and where the last one ends.

Functions that take keys also take the ``dtype`` of the values that the keys stand for.
"""

import numpy as np

from vdbtool.arrays import Array, Pair, run_heads
from vdbtool.kernels.reductions import SUM_GROUP, Pick
from vdbtool.kernels.reductions import from_keys as from_keys
from vdbtool.kernels.reductions import to_keys as to_keys


def sum_runs(rows: Array, starts: Array, wide: np.dtype, ones: bool = False) -> Array:
    """(runs, width) sums that leave NaN out. With ``ones``, every other value is 1."""
    if len(starts) == 1:
        return np.empty((0, rows.shape[1]), wide)
    has_nan = rows.dtype.kind == "f" and np.isnan(rows).any()
    if ones and not has_nan:
        return np.diff(starts).astype(wide)[:, None].repeat(rows.shape[1], axis=1)
    if ones:
        rows = rows == rows
    elif has_nan:
        rows = np.where(np.isnan(rows), 0, rows)
    if wide.kind != "f" or rows.itemsize <= 2:  # exact, so in any order
        return np.stack([np.add.reduceat(c, starts[:-1], dtype=wide) for c in rows.T], axis=1)
    lengths = np.diff(starts).astype(np.int64)
    while True:  # bincount adds one value after another; reduceat would add pairwise
        groups = (lengths + SUM_GROUP - 1) // SUM_GROUP
        sizes = np.full(groups.sum(), SUM_GROUP)
        sizes[np.cumsum(groups) - 1] = (lengths - 1) % SUM_GROUP + 1
        group_of = np.repeat(np.arange(len(sizes)), sizes)
        rows = np.stack([np.bincount(group_of, column) for column in rows.T], axis=1)
        if len(rows) == len(lengths):
            return rows
        lengths = groups


def pick_runs(keys: Array, starts: Array, pick: Pick, dtype: np.dtype) -> Array:
    if len(starts) == 1:
        return keys
    begins, present = starts[:-1], _present(keys, dtype)
    if pick == Pick.MIN:
        return np.minimum.reduceat(keys, begins)
    if pick == Pick.MAX:
        turn = keys.dtype.type(dtype.kind == "f")  # takes NaN's key round to 0
        return np.maximum.reduceat(keys + turn, begins) - turn
    places = np.flatnonzero(np.concatenate([[True], present, [True]])) - 1
    if pick == Pick.FIRST:
        return keys[np.minimum(places[np.searchsorted(places, begins)], starts[1:] - 1)]
    return keys[np.maximum(places[np.searchsorted(places, starts[1:]) - 1], begins)]


def middles(keys: Array, starts: Array, dtype: np.dtype) -> Pair:
    """The two middle keys of each ascending run, which are one if its length is odd."""
    present = sum_runs(_present(keys, dtype)[:, None], starts, np.dtype(np.int64))
    count = np.maximum(present[:, 0], 1)
    return keys[starts[:-1] + (count - 1) // 2], keys[starts[:-1] + count // 2]


def modes(keys: Array, run_of: Array, runs: int, dtype: np.dtype) -> Array:
    """The commonest key of each ascending run, and the smallest of those that tie."""
    if not runs:
        return keys
    streaks = np.flatnonzero(run_heads(keys) | run_heads(run_of))
    lengths = np.diff(streaks, append=len(keys)) * _present(keys[streaks], dtype)
    votes = lengths.astype(np.uint64) << 32 | ~streaks.astype(np.uint32)
    best = np.maximum.reduceat(votes, np.flatnonzero(run_heads(run_of[streaks])))
    return keys[~best.astype(np.uint32)]


def _present(keys: Array, dtype: np.dtype) -> Array:
    return (keys != np.iinfo(keys.dtype).max) | (dtype.kind != "f")
