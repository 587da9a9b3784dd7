"""Bare float32 records, as in KITTI's ``.bin``, whose fields are x, y, z and intensity."""

from collections.abc import Sequence

import numpy as np

from vdbtool.formats.clouds import records
from vdbtool.formats.clouds.folders import extension
from vdbtool.formats.clouds.names import field_names
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.reader import FieldReader
from vdbtool.formats.clouds.widths import FloatSample, likely_widths
from vdbtool.formats.stream import Stream, plain_name

_KITTI = ("x", "y", "z", "intensity")
_NUSCENES = (*_KITTI, "ring")
_SAMPLE_BYTES = 1 << 16
_FURTHEST = 1 << 23  # bytes of a pipe in which a sample is sought
_LIKELY = {
    3: "x,y,z",
    4: "x,y,z,intensity",
    5: "x,y,z,intensity,ring",
    6: "x,y,z,r,g,b",
    9: "x,y,z,r,g,b,nx,ny,nz",
}


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    """With no header to go by, ``--columns`` gives the number of fields as well as their names."""
    if not options.columns or extension(stream.source) != ".bin":
        _check_floats(stream)
    columns = options.columns or _usual_columns(stream)
    names = field_names(stream, columns, None)
    record = records.packed(names, [np.dtype("<f4")] * len(names))
    return records.RecordReader(stream, "kitti", record, None)


def _floats(data: bytes) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.frombuffer(data, "<f4", len(data) // 4).astype(np.float64)


def _check_floats(stream: Stream) -> None:
    values = abs(_floats(stream.peek(_SAMPLE_BYTES)))
    absurd = (values > 1e9) | ((values > 0) & (values < 1e-20))
    if absurd.sum() > len(values) / 10:
        raise stream.fault("not KITTI points: its bytes make no sense as float32 coordinates")


def _usual_columns(stream: Stream) -> Sequence[str]:
    is_nuscenes = plain_name(stream.source).lower().endswith(".pcd.bin")
    usual, owner = (_NUSCENES, "nuScenes'") if is_nuscenes else (_KITTI, "KITTI's")
    if not (widths := likely_widths(_sample(stream), len(usual), stream.size and stream.size // 4)):
        return usual
    width, others = widths[0], "".join(f" (or {other})" for other in widths[1:])
    columns = _LIKELY.get(width, "x,y,z" + ",_" * (width - 3))
    raise stream.fault(
        f"its values repeat as if points had {width} fields{others}, and not {owner} {len(usual)}",
        f"say which with `columns='{columns}'` or `columns='{','.join(usual)}'`",
    )


def _sample(stream: Stream) -> FloatSample:
    """A scan may begin with the sky, where every beam is 0 or NaN."""

    def used(values: np.ndarray) -> float:
        return np.count_nonzero(np.nan_to_num(values)) / max(1, len(values))

    if used(values := _floats(stream.peek(_SAMPLE_BYTES))) > 0.5:
        return FloatSample(values, 0)
    size = stream.size or len(stream.peek(_FURTHEST))
    starts = range(0, size, size // 64 * 4 + 4)
    read = stream.read_at if stream.size else lambda at, count: stream.peek(at + count)[at:]
    samples = (FloatSample(_floats(read(at, _SAMPLE_BYTES)), at // 4) for at in starts)
    return max(samples, key=lambda sample: used(sample.values) * len(sample.values))
