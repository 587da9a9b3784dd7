"""A few numbers about many rows."""

import numpy as np

from vdbtool.arrays import Array, starts_of
from vdbtool.kernels.reductions import HISTOGRAM_BINS, empty_range
from vdbtool.threads import blocks, in_threads, map_rows

_ROWS = 1 << 18


def ranges(rows: Array, finite: bool = False) -> Array:
    """The least and the greatest of each column, on the host: (2, ...), in the rows' type.

    NaN is passed over, and with ``finite`` so is each row that is not wholly finite. A column with
    nothing left has its ``empty_range``.
    """

    def measure(span: slice) -> Array:
        columns = np.ascontiguousarray(np.atleast_2d(rows[span].T))  # many times faster to reduce
        if finite and not np.isfinite(columns).all():
            columns = columns[:, np.isfinite(columns).all(axis=0)]
        return row_ranges(columns)

    found = in_threads(measure, blocks(len(rows), _ROWS) or [slice(0)])
    low, high = np.stack(found, axis=2).swapaxes(0, 1)
    return np.stack([row_ranges(low)[:, 0], row_ranges(high)[:, 1]]).reshape(2, *rows.shape[1:])


def row_ranges(values: Array) -> Array:
    """(n, 2): the least and the greatest of each row. NaN is passed over, and -0 is below 0."""
    top, bottom = empty_range(values.dtype)
    known = values == values if values.dtype.kind == "f" and np.isnan(values).any() else True
    low = values.min(axis=1, initial=top, where=known)  # fmin loses its place at a signalling NaN
    high = values.max(axis=1, initial=bottom, where=known)
    if values.dtype.kind == "f":
        for ends, zero in ((low, -0.0), (high, 0.0)):
            tied = values[ends == 0]
            has_zero = ((tied == 0) & (np.signbit(tied) == np.signbit(zero))).any(axis=1)
            ends[ends == 0] = np.where(has_zero, zero, -zero)
    return np.stack([low, high], axis=1)


def all_true(flags: Array) -> bool:
    """Whether every one of some booleans is true."""
    return bool(flags.all())


def count_zeros(xyz: Array) -> int:
    """How many of (n, 3) positions are exactly 0,0,0."""
    return int(np.count_nonzero(~xyz[np.flatnonzero(xyz[:, 0] == 0)].any(axis=1)))


def histogram(counts: Array) -> Array:
    """On the host: how many of ``counts`` are 0, 1, 2 to 3, 4 to 7, and so on."""

    def count(span: slice) -> Array:
        return np.bincount(np.frexp(_whole(counts[span]))[1], minlength=HISTOGRAM_BINS)

    return sum(in_threads(count, blocks(len(counts), _ROWS)), np.zeros(HISTOGRAM_BINS, np.int64))


def sums(counts: Array, starts: Array) -> Array:
    """The int64 total of each run of ``counts``, from one of ``starts`` to the next."""

    def add(span: slice) -> Array:
        edges = starts[span.start : span.stop + 1]
        return np.diff(starts_of(_whole(counts[edges[0] : edges[-1]])).take(edges - edges[0]))

    return map_rows(add, len(starts) - 1, 1 << 13)


def _whole(counts: Array) -> Array:
    """Counts of any type as integers. One that no voxel of a sound grid can have is 0."""
    if counts.dtype.kind == "u" and counts.itemsize < 8:
        return counts
    return np.where((counts >= 0) & (counts < 2.0**53), counts, 0).astype(np.int64)
