"""Columns into the fixed-size records of a point file."""

from collections.abc import Mapping

import numpy as np

from vdbtool.arrays import Array


def to_doubles(values: Array) -> Array:
    """Numbers as float64, for arithmetic that gives the same on both back ends."""
    with np.errstate(invalid="ignore"):
        return values.astype(np.float64, order="F", copy=False)  # NumPy is slow along rows of three


def interleave(columns: Mapping[str, Array], record: np.dtype) -> Array:
    """The bytes of a ``record`` for each row. Fields that ``columns`` lacks are zero.

    Each column is (n,), perhaps with gaps, and has its field's type already.
    """
    records = np.zeros(len(next(iter(columns.values()))), record)
    for name, values in columns.items():
        records[name] = values
    return records.view(np.uint8)
