"""What the two back ends' reductions agree on."""

from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from vdbtool.arrays import Array, Pair, distinct
from vdbtool.grid.transform import Transform
from vdbtool.threads import BLOCK_ROWS

#: A float sum adds this many values one after another, then those sums likewise, and so on.
#: That fixes every rounding, yet spreads a voxel of millions of points over many threads.
SUM_GROUP = 128

HISTOGRAM_BINS = 65  # a count's bin is the number of its bits


class Pick(IntEnum):
    """Which of a run's values to keep. ``reduce.cu`` has the same numbers."""

    MIN = 0
    MAX = 1
    FIRST = 2
    LAST = 3


#: The reductions that ``pool`` does, in one pass over the rows or, for ``std``, two.
POOLINGS = ("min", "max", "first", "last", "sum", "mean", "std")


class Between(NamedTuple):
    """For each run, a place ``weights`` of the way from the ``lower`` key to the ``upper``."""

    lower: Array
    upper: Array
    weights: Array


class RowsStage(Protocol):
    def gather(self, rows: Array, order: Array, out: Array | None = None) -> Array: ...
    def store(self, rows: Array, limits: tuple[int, int] | None, out: Array) -> int | None: ...
    def encode(
        self, xyz: Array, order: Array, transform: Transform, within_voxel: bool, out: Array
    ) -> None: ...


class ReduceStage(Protocol):
    def to_keys(self, rows: Array, column: int) -> Array: ...
    def from_keys(self, keys: Array, dtype: np.dtype) -> Array: ...
    def sum_runs(self, rows: Array, starts: Array, wide: np.dtype, ones: bool = False) -> Array: ...
    def pick_runs(self, keys: Array, starts: Array, pick: Pick, dtype: np.dtype) -> Array: ...
    def quantiles(
        self, keys: Array, starts: Array, fraction: float, dtype: np.dtype
    ) -> Between: ...
    def modes(self, keys: Array, run_of: Array, runs: int, dtype: np.dtype) -> Array: ...
    def pool(
        self,
        rows: Array,
        order: Array,
        starts: Array,
        how: str,
        out: Array,
        weights: Array | None = None,
        longest: int | None = None,
    ) -> None: ...
    def nearest(self, xyz: Array, order: Array, starts: Array, transform: Transform) -> Array: ...


def run_blocks(starts: np.ndarray, width: int = 1) -> list[slice]:
    """All the runs, a few at a time, so that their rows of ``width`` stay in a core's cache."""
    rows = BLOCK_ROWS if width <= 3 else BLOCK_ROWS // width
    firsts = starts.searchsorted(np.arange(0, starts[-1], rows, dtype=starts.dtype))
    return [slice(*ends) for ends in pairwise(distinct(np.append(firsts, len(starts) - 1)))]


def take_runs(rows: np.ndarray, order: np.ndarray, starts: np.ndarray, runs: slice) -> Pair:
    """The rows of some runs in order, and where each run begins among them."""
    own = starts[runs.start : runs.stop + 1]
    return rows.take(order[own[0] : own[-1]], axis=0), own - own[0]


def key_dtype(dtype: np.dtype) -> np.dtype:
    """The type of the *keys* of values: unsigned integers that sort as they do, with NaN last."""
    return np.dtype(np.uint64 if dtype.itemsize > 4 else np.uint32)


def wide_dtype(dtype: np.dtype) -> np.dtype:
    """The 64-bit type that holds every value of ``dtype``."""
    if dtype.kind == "f":
        return np.dtype(np.float64)
    return dtype if dtype == np.uint64 else np.dtype(np.int64)


def to_keys(rows: np.ndarray, column: int) -> np.ndarray:
    """The keys of one column of (n, width) values."""
    values, sign = rows[:, column], _sign(rows.dtype)
    if values.dtype.kind != "f":
        return values.astype(sign.dtype) + sign
    bits = values.view(sign.dtype)
    keys = np.where(bits & sign, ~bits, bits | sign)
    keys[np.isnan(values)] = np.iinfo(keys.dtype).max
    return keys


def from_keys(keys: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The values again, in their wide type."""
    sign = _sign(dtype)
    if dtype.kind != "f":
        return (keys - sign).astype(dtype).astype(wide_dtype(dtype))
    return np.where(keys & sign, keys ^ sign, ~keys).view(dtype).astype(np.float64)


def _sign(dtype: np.dtype) -> np.unsignedinteger:
    return key_dtype(dtype).type(0 if dtype.kind == "u" else 1 << 8 * dtype.itemsize - 1)


def empty_range(dtype: np.dtype) -> np.ndarray:
    """The least and the greatest of no values: the type's top and its bottom."""
    if dtype.kind == "f":
        return np.array([np.inf, -np.inf], dtype)
    return np.array([np.iinfo(dtype).max, np.iinfo(dtype).min], dtype)
