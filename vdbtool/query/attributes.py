"""The ranges of a cloud's attributes and the counts of its classes, gathered a batch at a time."""

from collections import Counter
from typing import Any

import numpy as np

from vdbtool.arrays import Array, are_whole, describe_column, to_host
from vdbtool.formats.clouds.names import is_id, is_label
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU

MOST_CLASSES = 4096  # an attribute with more values numbers things, and does not classify them


def names_classes(name: str) -> bool:
    """Whether the name is like ``classification`` or ``gt_label``."""
    return "class" in name.lower() or "label" in name.lower()


class AttributeSummary:
    """What one attribute holds. The result does not depend on how its rows are cut into batches."""

    def __init__(self, name: str, dtype: np.dtype) -> None:
        self._name, self._dtype = name, dtype
        self._ranges: list[np.ndarray] = []
        self._nans = 0
        is_class = not dtype.shape and (names_classes(name) or is_label(name) or is_id(name))
        self._classes: Counter[int] | None = Counter() if is_class else None

    def add(self, rows: Array, backend: Backend) -> None:
        if not len(rows):
            return
        self._ranges.append(backend.measure.ranges(rows))
        if rows.dtype.kind == "f":
            self._nans += int(backend.measure.histogram(np.isnan(rows).ravel().view(np.uint8))[1])
        if self._classes is not None:
            self._classes = _with_classes(self._classes, to_host(rows))

    def describe(self) -> dict[str, Any]:
        """The keys of ``stats --json``. With no rows, all that is measured is None."""
        least, greatest = self._range().tolist() if self._ranges else (None, None)
        nans, classes = self._nans if self._ranges else None, None
        if self._classes:
            classes = [{"value": value, "count": n} for value, n in sorted(self._classes.items())]
        measured = {"min": least, "max": greatest, "nan": nans, "classes": classes}
        return describe_column(self._name, self._dtype) | measured

    def _range(self) -> np.ndarray:
        """A component that is always NaN has NaN for both ends."""
        lows, highs = np.stack(self._ranges, axis=1)
        ends = np.stack([CPU.measure.ranges(lows)[0], CPU.measure.ranges(highs)[1]])
        return np.where(ends[0] > ends[1], np.nan, ends) if ends.dtype.kind == "f" else ends


def _with_classes(classes: Counter[int], labels: np.ndarray) -> Counter[int] | None:
    """``classes`` with these labels counted too, or None if they turn out to be no classes."""
    if labels.dtype in (np.uint8, np.uint16):  # several times faster than a sort
        counts = np.bincount(labels)
        values = np.flatnonzero(counts)
        counts = counts[values]
    else:
        values, counts = np.unique(labels[labels == labels], return_counts=True)
    if len(values) > MOST_CLASSES or not (np.isfinite(values).all() and are_whole(values)):
        return None
    classes.update(dict(zip(map(int, values.tolist()), counts.tolist(), strict=True)))
    return classes if len(classes) <= MOST_CLASSES else None
