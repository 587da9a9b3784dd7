"""Files into columns, and grids into pieces."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.records import PIECE_BYTES, RecordField, Records
from vdbtool.progress import Advance
from vdbtool.threads import blocks, in_threads

_STAGE_BYTES = 1 << 20


def pieces(data: Array) -> Iterator[Array]:
    """A byte array on the host, in pieces that are each valid until the next."""
    return (np.asarray(data[span]) for span in blocks(len(data), PIECE_BYTES))


def upload(rows: np.ndarray, out: Array) -> None:
    """Copy a host array into ``out``, which may be of a wider type."""
    out[...] = rows


def read_records(run: Records, out: Mapping[str, Array], progress: Advance) -> int:
    """Fill ``out`` with the run's columns, and say how many records are flagged withheld."""
    stretches, size = run.stretches(_STAGE_BYTES)
    block_rows = max(1, _STAGE_BYTES // run.size)

    def unpack(first: int, raw: np.ndarray, block: slice) -> int:
        records = raw.reshape(-1, run.size)[block]
        for name, field in run.columns.items():
            _unpack_column(records, field, run.big_endian, out[name][first:][block])
        flag = run.withheld
        return int(np.count_nonzero(records[:, flag.offsets[0]] & flag.mask)) if flag else 0

    def carry(stretch: slice) -> int:
        withheld = 0
        for rows, raw in run.pieces(stretch, np.empty(size, np.uint8), progress):
            cached = blocks(rows.stop - rows.start, block_rows)  # a decompressor's piece is several
            withheld += sum(in_threads(partial(unpack, rows.start, raw), cached))
        return withheld

    return sum(in_threads(carry, stretches))


def _unpack_column(records: np.ndarray, field: RecordField, big_endian: bool, out: Array) -> None:
    """``records`` has a row of bytes for each."""
    stored = np.dtype(np.int32) if field.scaling else field.dtype.base
    stored = stored.newbyteorder(">" if big_endian else "<")
    for place, offset in enumerate(field.offsets):
        values = np.ndarray(len(records), stored, records.data, offset, records.strides[:1])
        column = out.reshape(len(records), -1)[:, place]
        if field.scaling:
            scale, origin = field.scaling[place]
            with np.errstate(over="ignore"):
                np.add(values * np.float64(scale), origin, out=column)
        elif field.mask:
            np.floor_divide(values & field.mask, field.mask & -field.mask, out=column)
        else:
            column[:] = values
