"""Launchers for ``cuda/sort.cu`` and ``cuda/runs.cu``."""

from functools import cache

import cupy
import numpy as np
from cupy.cuda import runtime

from vdbtool.arrays import Array, Pair, ceil_div
from vdbtool.kernels.gpu.launch import (
    WARP,
    address,
    addresses,
    by_value,
    cleared,
    launch,
    launch_together,
    read_back,
    shared_bytes,
    struct,
    zeros,
)

BUFFER = struct(head="u8", tail="u8", split="i8")
SORTING = struct(
    **dict.fromkeys(("keys", "rows", "keys_out", "starts", "rows_out"), "u8"),
    **dict.fromkeys(("odd", "even"), BUFFER),
    **dict.fromkeys(("count", "kept", "base", "span"), "u4"),
    **dict.fromkeys(("bits", "passes"), "i4"),
)

_DIGIT_BITS = 9
_THREADS = 1 << _DIGIT_BITS
_PROGRESS_BYTES = 4 * (4 * _THREADS + 64)  # of struct Progress, before its status entries
_PLACES_BYTES = 2 * (_THREADS // WARP) * (_THREADS + 8)  # of struct Staging, after its records
_STATIC_BYTES = 4 << 10  # of shared memory, at most
_BATCH_BYTES = 64 << 10  # with more, an H100's multiprocessor would hold only one block


def sort_pairs(keys: Array, values: Array | None, bits: int, base: int = 0) -> Pair:
    keys_out, out = cupy.ndarray(len(keys), np.uint32), cupy.ndarray(len(keys), np.uint32)
    _sort(keys, values, base, (1 << bits) - 1, keys_out, None, out)
    return keys_out, out


def sort_rows(keys: Array, rows: Array | None, count: int, out: Array, spare_keys: bool) -> Array:
    starts = (cupy.ndarray if len(out) else zeros)(count + 1, np.uint32)
    _sort(keys, rows, 0, count - 1, None, starts, out, keys if spare_keys else None)
    return starts


def _sort(
    keys: Array,
    rows: Array | None,
    base: int,
    span: int,
    keys_out: Array | None,
    starts: Array | None,
    out: Array,
    spare: Array | None = None,
) -> None:
    count, kept = len(keys), len(out)
    if not kept:
        return
    record = 8 if out.nbytes <= 4 * kept else 16
    batch = _batch(record, runtime.getDevice())
    passes = max(1, ceil_div(span.bit_length(), _DIGIT_BITS))
    bits, batches = ceil_div(span.bit_length(), passes), ceil_div(count, batch)
    progress = cleared(_PROGRESS_BYTES + (8 * batches << bits))

    # Until the last pass, the output is most of one buffer; after the first, keys can be some too.
    odd, odd_memory = _buffer(
        kept if passes > 1 else 0, record, batch, spare if passes == 3 else None
    )
    even, even_memory = _buffer(kept if passes > 2 else 0, record, batch, out)
    arrays = addresses(keys, rows, keys_out, starts, out)
    sorting = by_value(SORTING, *arrays, *odd, *even, count, kept, base, span, bits, passes)
    launch_together(
        "sort.sort_rows",
        batches * _THREADS,
        sorting,
        progress,
        block=_THREADS,
        shared=batch * record + _PLACES_BYTES,
        UNIT=f"u{8 * out.itemsize}",
        WIDTH=out.size // kept,
        ITEMS=batch // _THREADS,
    )
    del odd_memory, even_memory


@cache
def _batch(record: int, gpu: int) -> int:
    """The rows that a block orders at a time."""
    room = min(_BATCH_BYTES, shared_bytes() - _PLACES_BYTES - _STATIC_BYTES)
    return room // (record * _THREADS) * _THREADS


def _buffer(
    count: int, record: int, batch: int, lent: Array | None
) -> tuple[tuple[int, int, int], object]:
    """The fields of a kernel's ``Buffer`` that begins in ``lent``, and the memory for the rest."""
    if not count:
        return (0, 0, 0), None
    split = 0 if lent is None else min(lent.nbytes // record, count) // batch * batch
    rest = cupy.cuda.alloc(record * (count - split))
    return (address(lent), (rest.ptr - record * split) % 2**64, split), rest


def run_starts(keys: Array, count: int) -> Array:
    starts = cupy.empty(count + 1, np.uint32)
    launch("runs.find_run_starts", len(keys) // 4 + 1, keys, len(keys), count, starts)
    return starts


def longest_run(starts: Array) -> int:
    longest, count = zeros(1, np.uint32), len(starts) - 1
    launch("runs.find_longest_run", count, starts, count, longest)
    return read_back(longest, 1)[0]
