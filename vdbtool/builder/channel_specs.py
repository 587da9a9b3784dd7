"""``[NAME=]SOURCE[:REDUCE[:DTYPE]]``: what a channel holds, and the defaults that suit a source."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.errors import UsageError, VdbtoolError, check_choice, naming, warn
from vdbtool.formats.clouds.names import is_id
from vdbtool.grid.blind import check_channel_name

REDUCTIONS = ("mean", "sum", "min", "max", "first", "last", "median", "mode")
DTYPES = ("uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64")
COUNT, POSITION = "count", "position"

_STORED_AS = {"int8": "int16", "uint64": "int64", "float16": "float32"}
_COMPONENTS = {
    part: (vector, column)
    for vector, parts in (
        (POSITION, ("x", "y", "z")),
        ("color", ("red", "green", "blue")),
        ("normal", ("nx", "ny", "nz")),
    )
    for column, part in enumerate(parts)
}
_LABEL = re.compile(r"class(?!ic)|label|categor|instance|segment|semantic|return|flag")
_MEASURE = re.compile(r"^(color|alpha|nir|z|range|time)$|intens|reflect|amplitude|angle|height")


class ChannelSpec(NamedTuple):
    """A channel as it was asked for. None stands for a default."""

    name: str
    source: str
    reduce: str | None = None
    dtype: np.dtype | None = None


class Channel(NamedTuple):
    """A channel of a particular cloud, with nothing left open."""

    name: str
    source: str
    reduce: str
    dtype: np.dtype  #: of a row, so a vector's has a shape
    attribute: str | None  #: where the values are; None for a count or a position
    column: int | None  #: of a vector, if the source is only one of its components
    is_label: bool = False


def parse_channels(texts: Sequence[str]) -> tuple[ChannelSpec, ...]:
    specs = tuple(map(_parse, texts))
    names = [spec.name for spec in specs]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"two channels are named {name!r}", "rename one with NAME=SOURCE")
    return specs


def _parse(text: str) -> ChannelSpec:
    name, named, rest = text.partition("=")
    source, *words = (rest if named else text).split(":")
    if len(words) == 1 and words[0] in DTYPES:
        words.insert(0, "")
    if not source or len(words) > 2:
        raise UsageError(f"channel {text!r}: write it as [NAME=]SOURCE[:REDUCE[:DTYPE]]")
    reduce, dtype = [*words, "", ""][:2]
    with naming(f"channel {text!r}"):
        check_choice("reduction", reduce or "mean", REDUCTIONS)
        check_choice("type", dtype or "float32", DTYPES)
    if source == COUNT and reduce not in ("", "sum"):
        raise UsageError(f"channel {text!r}: a count has no {reduce}", "write count or count:DTYPE")
    name = name if named else source
    check_channel_name(name)
    return ChannelSpec(name, source, reduce or None, np.dtype(dtype) if dtype else None)


def resolve_channel(
    spec: ChannelSpec, position_dtype: np.dtype, attributes: DTypes, whole: Collection[str] = ()
) -> Channel:
    """``whole`` names the attributes that are floats only so that they can hold NaN."""
    if spec.source == COUNT:
        if COUNT in attributes:
            warn(f"channel {spec.name!r} counts the points; for their attribute count, write COUNT")
        return Channel(spec.name, COUNT, "sum", spec.dtype or np.dtype(np.uint32), None, None)
    attribute, column = _locate(spec.source, attributes)
    rows = np.dtype((position_dtype, 3)) if attribute is None else attributes[attribute]
    subject = (attribute or POSITION).lower()
    named_label = not rows.shape and bool(_LABEL.search(subject) or is_id(attribute or ""))
    # Whole numbers are taken for labels unless their name says that they measure something.
    is_whole = not rows.shape and (rows.kind != "f" or attribute in whole)
    reduce = spec.reduce or (
        "mode" if named_label or (is_whole and not _MEASURE.search(subject)) else "mean"
    )
    base = spec.dtype or _default_dtype(rows.base, reduce, subject, named_label)
    if subject == "color" and rows.base.kind == "f" and base.kind != "f":
        warn(
            f"channel {spec.name!r}: colours are rounded to {base} and not rescaled, so fractions "
            "up to 1 become 0 or 1; leave the type out to keep them"
        )
    dtype = np.dtype((base, rows.shape if column is None else ()))
    return Channel(spec.name, spec.source, reduce, dtype, attribute, column, named_label)


def _locate(source: str, attributes: DTypes) -> tuple[str | None, int | None]:
    vector, column = _COMPONENTS.get(source.lower(), (source, None))
    if source == POSITION.upper() and POSITION in attributes:
        return None, None
    if source in attributes and vector == POSITION:
        other = f"for the coordinate, write {source.swapcase()}"
        warn(f"channel source {source} is the points' attribute of that name; {other}")
    elif vector == POSITION:
        return None, column
    if source in attributes:
        return source, None
    if column is not None and vector in attributes and attributes[vector].shape:
        return vector, column
    alike = [name for name in attributes if name.lower() == source.lower()]
    if len(alike) == 1:
        return alike[0], None
    known = [COUNT, "x", "y", "z", POSITION]
    for name, dtype in attributes.items():
        known += [name, *(p for p, (v, _) in _COMPONENTS.items() if v == name and dtype.shape)]
    remedy = f"the channel sources here are {', '.join(known)}"
    raise VdbtoolError(f"no attribute {source!r}", remedy)


def _default_dtype(source: np.dtype, reduce: str, subject: str, is_label: bool) -> np.dtype:
    if reduce == "sum":
        return np.dtype(np.float64 if source.kind == "f" else np.int64)
    averaged = reduce == "mean" or (reduce == "median" and not is_label)
    if averaged and subject not in ("color", "alpha"):
        return np.promote_types(source, np.float32)
    return np.dtype(_STORED_AS.get(source.name, source.name))
