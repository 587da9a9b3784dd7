"""How many fields the points have, in a file of floats that does not say."""

from typing import NamedTuple

import numpy as np

from vdbtool.arrays import are_whole, starts_of

_WIDEST = 16


class FloatSample(NamedTuple):
    values: np.ndarray
    start: int  #: the floats of the file before these

    def rows(self, width: int) -> np.ndarray:
        """Those that are finite, if points have this many fields."""
        values = self.values[-self.start % width :]
        rows = values[: len(values) // width * width].reshape(-1, width)
        finite = np.isfinite(rows)
        return rows if finite.all() else rows[finite.all(axis=1)]


def likely_widths(sample: FloatSample, usual: int, total: int | None) -> list[int]:
    """A value is most like the same field of the next point, and that says how far on it is.

    There are none unless the values plainly speak against ``usual``. ``total`` counts the file's.
    """
    values = sample.values
    widths = [w for w in range(3, _WIDEST + 1) if not (total or 0) % w and len(values) >= 4 * w]
    if not widths or (usual == 4 and _is_plainly_four(sample.rows(4))):
        return []
    margin = 1 - min(max(0.15, 3 / len(values) ** 0.5), 0.4)  # few values must differ more
    by_kind = (w for w in widths if w != usual and (w in (5, 6, 9) or w % usual == 0))
    found = [w for w in by_kind if _has_other_fields(sample.rows(w), usual)]
    for measured in (values, abs(values)):  # a shape about the origin differs only in its spreads
        apart = _Differences(measured)
        least = margin * min(apart[usual], apart[2 * usual])
        telling = (w for w in widths if w % usual)
        found += (
            w
            for w in telling
            if all(apart[n] < min(least, margin * apart[n - 1]) for n in (w, 2 * w))
        )
        if found:
            best = min(found, key=apart.__getitem__)
            # Where beams take turns, a value is most like that of the point after next.
            divisors = (w for w in widths if best % w == 0 and apart[w] < 1.5 * apart[w - 1])
            kinds = _kinds(sample.rows(best))
            alike = (w for w in divisors if w != usual and (kinds[:, w:] == kinds[:, :-w]).all())
            return sorted({next(alike, best), best})
    return []


def _is_plainly_four(rows: np.ndarray) -> bool:
    """Whether x and z differ in size, and every field has one size throughout. It is a quick test.

    At a width that 4 does not divide, those two would be one mixture of fields. At 8, 12 or 16, a
    field's size would depend on its row's place among 12.
    """
    if len(rows) < 1200:
        return False
    sizes = abs(rows[: len(rows) // 12 * 12]).reshape(-1, 12, 4).mean(axis=0)
    wobble, (x, y, z, _) = np.ptp(sizes, axis=0), sizes[0]
    is_steady = wobble <= np.maximum(sizes[0] / 4, min(x, y) / 30)  # on flat ground, z is all noise
    return bool(is_steady.all() and 8 * wobble.max() < abs(x - z))


class _Differences(dict[int, float]):
    """By distance, how much finite values differ. Ranks put fields of any scale on one footing."""

    def __init__(self, values: np.ndarray) -> None:
        _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
        finite, ranks = np.isfinite(values), starts_of(counts)[inverse]
        self._are_finite = finite.all()
        self._ranks = (
            ranks.astype(np.int32) if self._are_finite else np.where(finite, ranks, np.nan)
        )

    def __missing__(self, distance: int) -> float:
        gaps = abs(self._ranks[distance:] - self._ranks[:-distance])
        gaps = gaps if self._are_finite else gaps[gaps == gaps]
        return self.setdefault(distance, gaps.sum() / max(1, len(gaps)))


def _kinds(rows: np.ndarray) -> np.ndarray:
    """For each field: whether it is whole, whether it is within 1, and whether it is ever not 0.

    The last row marks the first of three fields that have length 1, as a normal does.
    """
    fields = np.ascontiguousarray(rows.T)  # many times faster to reduce
    squares = np.zeros((len(fields) + 2, len(rows)))
    np.square(fields, out=squares[:-2])
    unit = (abs(squares[:-2] + squares[1:-1] + squares[2:] - 1) < 0.02).all(axis=1)
    whole, small = (np.floor(fields) == fields).all(axis=1), (abs(fields) <= 1).all(axis=1)
    return np.array([whole, small, fields.any(axis=1), unit])


def _has_other_fields(rows: np.ndarray, usual: int) -> bool:
    """Whether what the usual width would take for coordinates is, at this one, something else.

    This width is 5, 6, 9 or a multiple of the usual one.
    """
    count, width = rows.shape
    if width == 5 and not are_whole(rows[:, 4]):  # as nearly always, which spares the rest
        return False
    if width in (6, 9) and (abs(rows[:, -3:]) > 1.02).any():
        return False
    whole, small, used, unit = _kinds(rows)
    if count < 8 or not used[:3].all():
        return False
    if width in (6, 9):
        return unit[width - 3] and not whole[width - 3 :].all() and not unit[0]
    if width == 5:
        return count >= 20 and whole[4] and not whole[0]
    x, y, z = usual, usual + 1, usual + 2  # of what would be the next point
    other = (whole | small) & used
    is_padded = used[x] and not (used[y] or used[z])  # as PCL lays points out in memory
    if is_padded or (other[x] and other[y] and not other[:2].any()):
        return True
    # Beams that take turns differ in range, but hardly in bearing.
    own, supposed = (np.arctan2(rows[:, at + 1], rows[:, at]) for at in (0, x))
    step, leap = (np.median(1 - np.cos(turn)) for turn in (np.diff(own), supposed - own))
    return count >= 100 and used[x] and leap > max(0.01, 6 * step)
