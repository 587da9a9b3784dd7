"""What unnamed columns hold, judged by the usual layouts and by a sample of their values."""

from collections.abc import Sequence

import numpy as np

from vdbtool.arrays import are_whole
from vdbtool.formats.clouds.colors import are_levels
from vdbtool.formats.stream import Stream

_RGB = ("red", "green", "blue")
_NORMAL = ("nx", "ny", "nz")
_INTENSITY = ("intensity",)

# What may follow x, y and z. Where several layouts fit the values, the first wins.
_LAYOUTS = (
    (_INTENSITY,),
    (_NORMAL,),
    (_RGB,),
    (_INTENSITY, _NORMAL),
    (_NORMAL, _INTENSITY),
    (_RGB, ("alpha",)),
    (_INTENSITY, _RGB),
    (_RGB, _INTENSITY),
    (_RGB, _NORMAL),
    (_NORMAL, _RGB),
    (_INTENSITY, _RGB, _NORMAL),
    (_RGB, _INTENSITY, _NORMAL),
    (_NORMAL, _RGB, ("alpha",)),
)


def placeholders(width: int) -> list[str]:
    return [f"column_{number}" for number in range(1, width + 1)]


def guess_names(stream: Stream, sample: np.ndarray) -> list[str]:
    """A name for each column of ``sample``. Those that fit no layout are numbered."""
    width = sample.shape[1]
    if width < 3:
        raise stream.fault("points need three columns, x, y and z", f"found {width}")
    if width > 3 and _numbers_rows(sample):
        raise stream.fault(
            "the first column numbers the rows, so it may hold point numbers and not x",
            "say which with `columns='_,x,y,z'` or `columns='x,y,z'`",
        )
    rest = _usual_names(sample[:, 3:])
    if rest is None and width >= 5 and _numbers_pixels(sample):
        short = dict(zip(_RGB, "rgb", strict=True))
        likely = "".join(f",{short.get(n, n)}" for n in _usual_names(sample[:, 5:]) or ())
        raise stream.fault(
            "the first two columns are whole, so they may be a scan's row and column, not x and y",
            f"say which with `columns='_,_,x,y,z{likely}'` or `columns='x,y,z'`",
        )
    return ["x", "y", "z", *(rest or placeholders(width)[3:])]


def _usual_names(values: np.ndarray) -> list[str] | None:
    fitting = (layout for layout in _LAYOUTS if _fits(layout, values))
    return next(([name for group in layout for name in group] for layout in fitting), None)


def _numbers_pixels(sample: np.ndarray) -> bool:
    """Whether pairs of whole numbers, mostly different, stand before coordinates."""
    pairs, coordinates = sample[:, :2], sample[:, 2:5]
    if len(pairs) < 3 or not (np.isfinite(pairs).all() and are_whole(pairs) and pairs.min() >= 0):
        return False
    if pairs.max() >= 2**16:  # eastings and northings
        return False
    return (
        2 * len(np.unique(pairs, axis=0)) >= len(pairs) and sum(map(are_whole, coordinates.T)) < 2
    )


def _numbers_rows(sample: np.ndarray) -> bool:
    """Whether whole numbers, in a run or mostly different, stand before coordinates."""
    first, coordinates = sample[:, 0], sample[:, 1:4]
    if len(first) < 3 or not np.isfinite(first).all() or not are_whole(first):
        return False
    if (first[1:] > first[:-1]).all() and (first[1:] == first[:-1] + 1).mean() > 0.5:
        return not are_whole(coordinates)
    # A surveyor's point numbers have gaps, come in any order, and may be used again.
    distinct = len(np.unique(first))
    if distinct > 2 and (first[1:] >= first[:-1]).all() and not any(map(are_whole, coordinates.T)):
        return True
    return (
        2 * distinct >= len(first) and distinct > 1 and not any(map(are_whole, coordinates.T[:2]))
    )


def _fits(layout: Sequence[tuple[str, ...]], values: np.ndarray) -> bool:
    ends = np.cumsum([len(group) for group in layout])
    if ends[-1] != values.shape[1]:
        return False
    return all(map(_could_be, layout, np.split(values, ends[:-1], axis=1)))


def _could_be(group: tuple[str, ...], values: np.ndarray) -> bool:
    values = values[np.isfinite(values).all(axis=1)]
    if group == _RGB:
        return are_levels(values) or bool(((values >= 0) & (values <= 1)).all())
    if group == _NORMAL:
        lengths = np.linalg.norm(values.clip(-2, 2), axis=1)
        return bool(lengths.any() and (abs(lengths[lengths > 0] - 1) < 0.02).all())
    if group == ("alpha",):  # PTS has the same width, with intensity first: only opaque is telling
        return len(values) > 0 and bool((values == 255).all())
    return True
