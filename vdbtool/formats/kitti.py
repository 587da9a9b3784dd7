"""KITTI's ``.bin``: nothing but float32 x, y, z and intensity."""

from collections.abc import Sequence

import numpy as np

from vdbtool.formats.clouds import records
from vdbtool.formats.clouds.names import field_names
from vdbtool.formats.clouds.reader import FieldReader
from vdbtool.formats.stream import Stream

_KITTI = ("x", "y", "z", "intensity")
_NUSCENES = (*_KITTI, "ring")


def open_reader(stream: Stream, columns: Sequence[str] | None) -> FieldReader:
    """With no header to go by, ``columns`` gives the number of fields as well as their names."""
    columns = columns or _usual_columns(stream)
    names = field_names(stream, columns, None)
    record = records.packed(names, [np.dtype("<f4")] * len(names))
    return records.RecordReader(stream, "kitti", record, None)


def _usual_columns(stream: Stream) -> Sequence[str]:
    if stream.source.lower().removesuffix(".gz").endswith(".pcd.bin"):
        return _NUSCENES
    head = stream.peek(1 << 14)
    with np.errstate(invalid="ignore"):
        values = abs(np.frombuffer(head, "<f4", len(head) // 4).astype(np.float64))
    absurd = (values > 1e9) | ((values > 0) & (values < 1e-20))
    if absurd.sum() > len(values) / 10:
        raise stream.fault("not KITTI points: its bytes make no sense as float32 coordinates")
    whole = np.floor(values) == values
    if len(values) >= 100 and whole[4::5].all() and not whole[::5].all():
        raise stream.fault(
            "every fifth value is whole, so points may have five fields and not KITTI's four",
            "say which with `columns='x,y,z,intensity,ring'` or `columns='x,y,z,intensity'`",
        )
    return _KITTI
