"""Reduce runs of values. ``starts`` says where each run begins, and where the last one ends.

Functions that take keys also take the ``dtype`` of the values that the keys stand for.
"""

import numpy as np

from vdbtool.arrays import Array, run_heads
from vdbtool.grid.transform import Transform, nearest_voxel
from vdbtool.kernels.reductions import SUM_GROUP, Between, Pick, run_blocks, take_runs
from vdbtool.kernels.reductions import from_keys as from_keys
from vdbtool.kernels.reductions import to_keys as to_keys
from vdbtool.threads import in_threads

_FLOAT = np.dtype(np.float64)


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
        if rows.shape[1] > 3:  # few columns are quicker one by one
            return np.add.reduceat(rows, starts[:-1], dtype=wide)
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


def quantiles(keys: Array, starts: Array, fraction: float, dtype: np.dtype) -> Between:
    """The place that is ``fraction`` of the way from each ascending run's first key to its last."""
    present = sum_runs(_present(keys, dtype)[:, None], starts, np.dtype(np.int64))
    place = (np.maximum(present[:, 0], 1) - 1) * fraction
    below, above = np.floor(place).astype(np.int64), np.ceil(place).astype(np.int64)
    return Between(keys[starts[:-1] + below], keys[starts[:-1] + above], place - below)


def modes(keys: Array, run_of: Array, runs: int, dtype: np.dtype) -> Array:
    """The commonest key of each ascending run, and the smallest of those that tie."""
    if not runs:
        return keys
    streaks = np.flatnonzero(run_heads(keys) | run_heads(run_of))
    lengths = np.diff(streaks, append=len(keys)) * _present(keys[streaks], dtype)
    votes = lengths.astype(np.uint64) << 32 | ~streaks.astype(np.uint32)
    best = np.maximum.reduceat(votes, np.flatnonzero(run_heads(run_of[streaks])))
    return keys[~best.astype(np.uint32)]


def pool(
    rows: Array,
    order: Array,
    starts: Array,
    how: str,
    out: Array,
    weights: Array | None = None,
    longest: int | None = None,
) -> None:
    """Reduce each column of the runs of ``rows[order]`` into ``out``, whose type holds any result.

    ``how`` is one of ``POOLINGS``. All sums are of doubles. For a sum, mean or std, a row may count
    as often as a double in ``weights`` says, and one of weight 0 is left out. A bound on the
    ``longest`` run spares a GPU from waiting to learn it.
    """
    width = rows.shape[1]

    def pool_some(runs: slice) -> None:
        taken, own = take_runs(rows, order, starts, runs)
        # The columns are laid end to end, as one column with that many more runs.
        begins = np.arange(width)[:, None] * len(taken) + own[:-1]
        often = None
        if weights is not None:
            often = np.tile(take_runs(weights, order, starts, runs)[0], width)[:, None]
        pooled = _pooled(taken.T.reshape(-1, 1), np.append(begins, taken.size), how, often)
        out[runs] = pooled.reshape(width, -1).T
        if out.dtype.kind == "f":
            out[runs][np.isnan(out[runs])] = np.nan  # one bit pattern

    in_threads(pool_some, run_blocks(starts, width))


@np.errstate(all="ignore")
def _pooled(values: Array, starts: Array, how: str, weights: Array | None) -> Array:
    if how.upper() in Pick.__members__:
        keys = pick_runs(to_keys(values, 0), starts, Pick[how.upper()], values.dtype)
        return from_keys(keys, values.dtype)
    if weights is not None:
        values = np.where(weights > 0, values, np.nan)

    def total(terms: Array) -> Array:
        return sum_runs(terms if weights is None else terms * weights, starts, _FLOAT)

    sums = total(values)
    if how == "sum":
        return sums
    counts = (
        sum_runs(values, starts, _FLOAT, ones=True) if weights is None else total(values == values)
    )
    means = sums / counts
    if how == "mean":
        return means
    deviations = values - means.repeat(np.diff(starts), axis=0)
    variances = total(deviations * deviations) / counts
    # An infinite value's deviation is a NaN that must not be left out.
    spoiled = np.logical_or.reduceat(np.isnan(deviations) & (values == values), starts[:-1])
    return np.where(spoiled, np.nan, np.sqrt(variances))


def nearest(xyz: Array, order: Array, starts: Array, transform: Transform) -> Array:
    """Of each run of ``order``, the first row that is nearest to the centre of its voxel."""
    chosen = np.empty(len(starts) - 1, np.uint32)

    def choose_some(runs: slice) -> None:
        points, own = take_runs(xyz, order, starts, runs)
        x, y, z = (points - transform.to_world(nearest_voxel(transform.to_index(points)))).T
        squared = x * x + y * y + z * z
        least = np.minimum.reduceat(squared, own[:-1]).repeat(np.diff(own))
        places = np.flatnonzero(squared == least)
        chosen[runs] = order[starts[runs.start] + places[places.searchsorted(own[:-1])]]

    in_threads(choose_some, run_blocks(starts))
    return chosen


def _present(keys: Array, dtype: np.dtype) -> Array:
    return (keys != np.iinfo(keys.dtype).max) | (dtype.kind != "f")
