"""The reductions that a channel can have, and the defaults that suit a source."""

import re
from typing import NamedTuple

import numpy as np

from vdbtool.errors import UsageError
from vdbtool.formats.clouds.names import is_id

REDUCTIONS = ("mean", "sum", "min", "max", "first", "last", "median", "mode", "std")
DTYPES = ("uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64")

_PERCENTILE = re.compile(r"p([0-9]+(?:\.[0-9]+)?)")
_STORED_AS = {"int8": "int16", "uint64": "int64", "float16": "float32"}
_LABEL = re.compile(r"class(?!ic)|label|categor|instance|segment|semantic|return|flag")
_MEASURE = re.compile(r"^(color|alpha|nir|z|range|time)$|intens|reflect|amplitude|angle|height")


class Reduction(NamedTuple):
    """How a channel's value for a voxel follows from several values."""

    name: str  #: the channel's
    reduce: str
    dtype: np.dtype  #: of a row of the result
    is_label: bool = False  #: if so, a median is one of the values
    is_normal: bool = False  #: if so, a mean has unit length


def fraction_of(reduce: str) -> float | None:
    """How far along the ascending values a percentile such as ``p95`` is, from 0 to 1."""
    return float(found[1]) / 100 if (found := _PERCENTILE.fullmatch(reduce)) else None


def checked_reduction(text: str) -> str:
    """A percentile has one spelling, so that a merge knows ``p95.0`` for ``p95``."""
    found = _PERCENTILE.fullmatch(text)
    if found and float(found[1]) <= 100:
        return "p" + np.format_float_positional(float(found[1]), trim="-")
    if text not in REDUCTIONS:
        remedy = f"use {', '.join(REDUCTIONS)}, or a percentile from p0 to p100"
        raise UsageError(f"unknown reduction {text!r}", remedy)
    return text


def names_a_label(name: str) -> bool:
    return bool(_LABEL.search(name.lower()) or is_id(name))


def default_reduction(subject: str, is_label: bool, is_whole: bool) -> str:
    """Whole numbers are taken for labels unless their name says that they measure something."""
    return "mode" if is_label or (is_whole and not _MEASURE.search(subject)) else "mean"


def default_dtype(source: np.dtype, reduce: str, subject: str, is_label: bool) -> np.dtype:
    if reduce == "sum":
        return np.dtype(np.float64 if source.kind == "f" else np.int64)
    averaged = reduce == "mean" or (reduce == "median" and not is_label)
    averaged |= fraction_of(reduce) is not None
    if reduce == "std" or (averaged and subject not in ("color", "alpha")):
        return np.promote_types(source, np.float32)
    return np.dtype(_STORED_AS.get(source.name, source.name))
