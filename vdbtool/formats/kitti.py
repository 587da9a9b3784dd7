"""Bare float32 records, as in KITTI's ``.bin``, whose fields are x, y, z and intensity."""

from collections.abc import Sequence

import numpy as np

from vdbtool.formats.clouds import records
from vdbtool.formats.clouds.folders import extension
from vdbtool.formats.clouds.names import field_names
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.reader import FieldReader
from vdbtool.formats.stream import Stream, plain_name

_KITTI = ("x", "y", "z", "intensity")
_NUSCENES = (*_KITTI, "ring")
_SAMPLE_BYTES = 1 << 16
_WIDEST = 16
_LIKELY = {3: "x,y,z", 5: "x,y,z,intensity,ring", 6: "x,y,z,r,g,b", 9: "x,y,z,r,g,b,nx,ny,nz"}


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    """With no header to go by, ``--columns`` gives the number of fields as well as their names."""
    if not options.columns or extension(stream.source) != ".bin":
        _check_floats(stream)
    columns = options.columns or _usual_columns(stream)
    names = field_names(stream, columns, None)
    record = records.packed(names, [np.dtype("<f4")] * len(names))
    return records.RecordReader(stream, "kitti", record, None)


def _sample(stream: Stream) -> np.ndarray:
    head = stream.peek(_SAMPLE_BYTES)
    with np.errstate(invalid="ignore"):
        return np.frombuffer(head, "<f4", len(head) // 4).astype(np.float64)


def _check_floats(stream: Stream) -> None:
    values = abs(_sample(stream))
    absurd = (values > 1e9) | ((values > 0) & (values < 1e-20))
    if absurd.sum() > len(values) / 10:
        raise stream.fault("not KITTI points: its bytes make no sense as float32 coordinates")


def _usual_columns(stream: Stream) -> Sequence[str]:
    if plain_name(stream.source).lower().endswith(".pcd.bin"):
        return _NUSCENES
    width = _likely_width(_sample(stream), stream.size)
    if width == len(_KITTI):
        return _KITTI
    columns = _LIKELY.get(width, "x,y,z" + ",_" * (width - 3))
    raise stream.fault(
        f"its values repeat as if points had {width} fields, and not KITTI's 4",
        f"say which with `columns='{columns}'` or `columns='x,y,z,intensity'`",
    )


def _likely_width(values: np.ndarray, size: int | None) -> int:
    """A value is most like the same field of the next point, and that says how far on it is.

    Ranks put fields of any scale on one footing. Few values must differ more to be believed.
    """
    widths = [
        w for w in range(3, _WIDEST + 1) if not (size or 0) % (4 * w) and len(values) >= 4 * w
    ]
    if not widths:
        return 4
    ranks = np.searchsorted(np.sort(values), values)
    apart = {w: abs(ranks[w:] - ranks[:-w]).mean() for w in range(2, 2 * max(widths) + 1)}
    margin = 1 - min(max(0.15, 3 / len(values) ** 0.5), 0.4)

    def repeats_after(lag: int) -> bool:
        return apart[lag] < margin * min(apart[4], apart[lag - 1])

    telling = [w for w in widths if w % 4 and repeats_after(w) and repeats_after(2 * w)]
    wide = [w for w in widths if _has_other_fields(values, w)]
    if not telling and not wide:
        return 4
    best = min(telling + wide, key=apart.__getitem__)
    # Where beams take turns, a value is most like that of the point after next.
    divisors = (w for w in widths if best % w == 0 and w != 4 and apart[w] < 1.5 * apart[w - 1])
    kinds = _kinds(values, best)
    return next((w for w in divisors if (kinds[:, w:] == kinds[:, :-w]).all()), best)


def _kinds(values: np.ndarray, width: int) -> np.ndarray:
    """For each field: whether it is whole, whether it is within 1, and whether it is ever not 0."""
    rows = values[: len(values) // width * width].reshape(-1, width)
    return np.array([(np.floor(rows) == rows).all(0), (abs(rows) <= 1).all(0), rows.any(0)])


def _has_other_fields(values: np.ndarray, width: int) -> bool:
    """Whether what four fields would take for coordinates is, at this width, something else.

    Beams take turns, so that alternate points differ: only a difference in kind is telling.
    """
    (whole, small, used), count = _kinds(values, width), len(values) // width
    if width == 5:
        return count >= 20 and whole[4] and not whole[0]
    other = (whole | small) & used
    return width in (8, 12, 16) and count >= 8 and other[4:6].all() and not other[:2].any()
