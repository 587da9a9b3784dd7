"""Files to the device and grids back, through pinned memory: eight times the pageable speed."""

from collections.abc import Callable, Iterator, Mapping
from queue import SimpleQueue
from typing import NamedTuple

import cupy
import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.kernels.gpu.launch import by_value, launch, struct, synchronize, zeros
from vdbtool.kernels.gpu.staging import WORTH_STAGING, pinned, staged_copy
from vdbtool.kernels.records import PIECE_BYTES, RecordField, Records
from vdbtool.progress import Advance
from vdbtool.threads import blocks, in_threads, thread_count

COLUMN = struct(
    record_bytes="u4", number_bytes="u4", row_bytes="u4", big_endian="u4", mask="u4", offsets="3u4"
)
SCALED = struct(record_bytes="u4", width="u4", offsets="3u4", scaling="(3,2)f8")
_STAGE_BYTES = 4 << 20  # pinning takes 0.5 ms a megabyte, and larger pieces are read no faster


class _Stage(NamedTuple):
    """What one thread needs to carry a piece to the device."""

    host: np.ndarray
    device: cupy.ndarray
    stream: cupy.cuda.Stream


def upload(rows: np.ndarray, out: cupy.ndarray) -> None:
    host = np.ascontiguousarray(rows, out.dtype).reshape(out.shape)
    if host.nbytes > WORTH_STAGING:
        staged_copy(host, out)
    else:
        out.set(host)


def read_records(run: Records, out: Mapping[str, Array], progress: Advance) -> int:
    """While some threads read, others' pieces are copied and unpacked."""
    unpackers = [(out[name], _unpacker(run, field)) for name, field in run.columns.items()]
    withheld = zeros(1, np.uint64) if run.withheld else None
    stretches, size = run.stretches(_STAGE_BYTES)
    gpu, stages = cupy.cuda.runtime.getDevice(), SimpleQueue[_Stage]()
    for _ in range(min(thread_count(), len(stretches))):
        is_alone = len(stretches) == 1
        stream = cupy.cuda.get_current_stream() if is_alone else cupy.cuda.Stream(non_blocking=True)
        stages.put(_Stage(pinned(size), cupy.empty(size, np.uint8), stream))
    synchronize()  # earlier work may still use this pooled memory

    def carry(stretch: slice) -> None:
        stage = stages.get()
        try:
            with cupy.cuda.Device(gpu), stage.stream:
                for rows, raw in run.pieces(stretch, stage.host, progress):
                    stage.device.data.copy_from_host_async(raw.ctypes.data, len(raw))
                    for column, unpack in unpackers:
                        unpack(stage.device, column[rows])
                    if flag := run.withheld:
                        count, bit = rows.stop - rows.start, (run.size, *flag.offsets, flag.mask)
                        launch("records.count_flagged", count, stage.device, count, *bit, withheld)
                    stage.stream.synchronize()
        finally:
            stages.put(stage)

    in_threads(carry, stretches)
    return 0 if withheld is None else int(to_host(withheld)[0])


def pieces(data: cupy.ndarray) -> Iterator[np.ndarray]:
    """A byte array on the host, piece by piece. Each is copied while the one before it is used."""
    spans, stream = blocks(len(data), PIECE_BYTES), cupy.cuda.get_current_stream()
    buffers = [pinned(span.stop - span.start) for span in spans[:2]]
    arrived = None
    try:
        for number, span in enumerate(spans):
            piece = buffers[number % 2][: span.stop - span.start]
            (data.data + span.start).copy_to_host_async(piece.ctypes.data, len(piece))
            if arrived is not None:
                yield arrived
            stream.synchronize()
            arrived = piece
        if arrived is not None:
            yield arrived
    finally:
        stream.synchronize()


def _unpacker(run: Records, field: RecordField) -> Callable[[Array, Array], None]:
    """A function that fills some rows of a column from as many records."""
    width, offsets = len(field.offsets), (*field.offsets, 0, 0)[:3]
    if field.scaling:
        scaling = np.resize(field.scaling, 6).tolist()
        kernel, each = "records.unpack_scaled", width
        layout = by_value(SCALED, run.size, width, *offsets, *scaling)
    else:
        sizes = run.size, field.dtype.base.itemsize, field.dtype.itemsize
        kernel, each = "records.unpack_column", field.dtype.itemsize
        layout = by_value(COLUMN, *sizes, run.big_endian, field.mask or 0xFF, *offsets)

    def unpack(records: Array, out: Array) -> None:
        launch(kernel, each * len(out), records, each * len(out), layout, out)

    return unpack
