"""Files into columns, and grids into pieces."""

from collections.abc import Iterator

import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.records import PIECE_BYTES, Records
from vdbtool.progress import Advance
from vdbtool.threads import blocks, in_threads

_STAGE_BYTES = 1 << 20


def pieces(data: Array) -> Iterator[Array]:
    """A byte array on the host, in pieces that are each valid until the next."""
    return (np.asarray(data[span]) for span in blocks(len(data), PIECE_BYTES))


def read_records(run: Records, progress: Advance) -> dict[str, Array]:
    """The run's columns."""
    out = {name: np.empty(run.length, column.dtype) for name, column in run.columns.items()}
    stretches, size = run.stretches(_STAGE_BYTES)

    def carry(stretch: slice) -> None:
        for rows, raw in run.pieces(stretch, np.empty(size, np.uint8)):
            count = rows.stop - rows.start
            for name, (dtype, offsets) in run.columns.items():
                stored = dtype.base.newbyteorder() if run.big_endian else dtype.base
                numbers = out[name][rows].reshape(count, -1)
                for place, offset in enumerate(offsets):
                    numbers[:, place] = np.ndarray(count, stored, raw.data, offset, (run.size,))
            progress(len(raw))

    in_threads(carry, stretches)
    return out
