"""``[NAME=]SOURCE[:REDUCE[:DTYPE]]``: what a channel holds, and the defaults that suit a source."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.errors import UsageError, VdbtoolError, check_choice, naming, warn
from vdbtool.grid.blind import MAX_COMPONENTS, check_channel_name
from vdbtool.grid.layout import MAX_NAME_BYTES
from vdbtool.ops.reductions import (
    DTYPES,
    checked_reduction,
    default_dtype,
    default_reduction,
    names_a_label,
)
from vdbtool.ops.sources import (
    COORDINATES,
    Source,
    component_names,
    find_component,
    numbered_attributes,
)
from vdbtool.wording import some_of

COUNT, POSITION = "count", "position"

_POSITIONS = {**COORDINATES, POSITION: Source(None)}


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
    parts: tuple[Source, ...]  #: what is reduced, side by side; nothing for a count
    is_label: bool = False

    @property
    def attributes(self) -> list[str]:
        return [part.attribute for part in self.parts if part.attribute is not None]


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
        reduce = reduce and checked_reduction(reduce)
        check_choice("type", dtype or "float32", DTYPES)
    if source == COUNT and reduce not in ("", "sum"):
        raise UsageError(f"channel {text!r}: a count has no {reduce}", "write count or count:DTYPE")
    if not named and len(source.encode(errors="surrogateescape")) > MAX_NAME_BYTES:
        raise UsageError(f"channel {text[:40]!r}... needs a short name", "write NAME=SOURCE")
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
        return Channel(spec.name, COUNT, "sum", spec.dtype or np.dtype(np.uint32), ())
    parts = _parts_of(spec.source, attributes)
    position = np.dtype((position_dtype, 3))
    types = [position if name is None else attributes[name] for name, _ in parts]
    rows = _joined_dtype(parts, types)
    if math.prod(rows.shape) > MAX_COMPONENTS:
        cause = f"channel {spec.name!r} has {rows.shape[0]:,} components"
        raise UsageError(cause, f"use at most {MAX_COMPONENTS:,}")
    names = {part.attribute for part in parts}
    subject = (parts[0].attribute or POSITION).lower() if len(names) == 1 else ""
    is_joined_array = len(parts) > spec.source.count(",") + 1
    of_scalars = not is_joined_array and not any(each.shape for each in types)
    named_label = of_scalars and all(names_a_label(name or "") for name in names)
    is_whole = of_scalars and not rows.shape and (rows.kind != "f" or parts[0].attribute in whole)
    reduce = spec.reduce or default_reduction(subject, named_label, is_whole)
    base = spec.dtype or default_dtype(rows.base, reduce, subject, named_label)
    if subject == "color" and rows.base.kind == "f" and base.kind != "f":
        warn(
            f"channel {spec.name!r}: colours are rounded to {base} and not rescaled, so fractions "
            "up to 1 become 0 or 1; leave the type out to keep them"
        )
    return Channel(spec.name, spec.source, reduce, np.dtype((base, rows.shape)), parts, named_label)


def _joined_dtype(parts: Sequence[Source], types: Sequence[np.dtype]) -> np.dtype:
    """The type of a row of ``parts`` side by side. ``types`` are those of their attributes."""
    pairs = zip(parts, types, strict=True)
    width = sum(math.prod(whole.shape) if part.column is None else 1 for part, whole in pairs)
    base = np.result_type(*{each.base for each in types})
    return np.dtype((base, (width,) if width > 1 else ()))


def _parts_of(source: str, attributes: DTypes) -> tuple[Source, ...]:
    """Commas divide a source, unless they are in an attribute's own name."""
    if "," not in source or any(name.lower() == source.lower() for name in attributes):
        return _locate(source, attributes)
    names = [name if name in attributes else name.strip() for name in source.split(",")]
    if COUNT in names:
        raise UsageError(f"a count cannot be part of {source!r}", "give it a channel of its own")
    return tuple(part for name in names for part in _locate(name, attributes))


def _locate(source: str, attributes: DTypes) -> tuple[Source, ...]:
    coordinate = _POSITIONS.get(source.lower())
    is_escaped = source == POSITION.upper() and POSITION in attributes
    if coordinate and (source not in attributes or is_escaped):
        return (coordinate,)
    if source in attributes:
        if coordinate:
            other = f"for the coordinate, write {source.swapcase()}"
            warn(f"channel source {source} is the points' attribute of that name; {other}")
        return (Source(source),)
    if component := find_component(source, attributes):
        return (component,)
    alike = [name for name in attributes if name.lower() == source.lower()]
    if len(alike) == 1:
        return (Source(alike[0]),)
    if columns := numbered_attributes(source, attributes):
        return tuple(map(Source, columns))
    known = [COUNT, *_POSITIONS]
    for name, dtype in attributes.items():
        own = component_names(name, dtype)
        known += [name, *(own if len(own) <= 4 else [f"{own[0]} to {own[-1]}"])]
    remedy = f"the channel sources here are {some_of(known, 60)}"
    raise VdbtoolError(f"no attribute {source!r}", remedy)
