"""A stable sort of pairs, and the runs of equal keys that it leaves."""

import numpy as np

from vdbtool.arrays import Array, Pair, run_heads
from vdbtool.kernels.cpu.rows import gather
from vdbtool.threads import blocks, in_threads, thread_count

_WORTH_SPLITTING = 1 << 20


def sort_in_place(keys: Array) -> Array:
    """Split at the median until each core has a part, then sort the parts."""

    def halve(part: Array) -> list[Array]:
        part.partition(len(part) // 2)
        return np.split(part, [len(part) // 2])

    parts = [keys]
    while 2 * len(parts) <= thread_count() and len(parts[0]) > _WORTH_SPLITTING:
        parts = [half for halves in in_threads(halve, parts) for half in halves]
    in_threads(Array.sort, parts)
    return keys


def sort_pairs(keys: Array, values: Array | None, bits: int, base: int = 0) -> Pair:
    """New uint32 arrays, stably ordered by keys that lie in [base, base + 2^bits).

    With None for ``values``, each key's row takes their place.
    """
    order, ordered = in_threads(np.ascontiguousarray, _rows_and_keys(keys).T)
    return ordered, order if values is None else gather(values, order)


def sort_rows(keys: Array, rows: Array | None, count: int, out: Array, spare_keys: bool) -> Array:
    """Put in ``out`` the rows whose keys are under ``count``, stably ordered; give ``run_starts``.

    With None for ``rows``, their numbers take their place. ``spare_keys`` may be overwritten.
    """
    order, ordered = _rows_and_keys(keys).T
    if rows is None:
        out[...] = order[: len(out)]
    else:
        gather(rows, order[: len(out)], out)
    return run_starts(ordered, count)


def _rows_and_keys(keys: Array) -> Array:
    """With its row in the low half, a key sorts stably under NumPy's fast, unstable sort."""
    halves = np.empty((len(keys), 2), np.uint32)

    def pack(span: slice) -> None:
        halves[span, 0] = np.arange(span.start, span.stop, dtype=np.uint32)
        halves[span, 1] = keys[span]

    in_threads(pack, blocks(len(keys)))
    sort_in_place(halves.view(np.uint64)[:, 0])
    return halves


def run_starts(keys: Array, count: int) -> Array:
    """Where 0, 1, ... ``count`` begin in sorted keys that take every value below ``count``."""
    return np.append(np.flatnonzero(run_heads(keys)), len(keys))[: count + 1].astype(np.uint32)
