"""What the headers of several point files have in common."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.errors import warn
from vdbtool.formats.crs import are_same, title
from vdbtool.formats.las.notes import LasNotes, keys_in_words, shared_notes


class FileHeader(NamedTuple):
    name: str
    format: str
    position_dtype: np.dtype
    attributes: dict[str, np.dtype]
    points: int | None
    crs: str | None
    las: LasNotes
    box: np.ndarray | None = None
    pose: np.ndarray | None = None


def common_attributes(headers: list[FileHeader]) -> tuple[DTypes, dict[str, str]]:
    """The attributes that every file has, and for each of the others, a file that lacks it."""
    common, lacking = {}, {}
    for name in {name: None for header in headers for name in header.attributes}:
        shape = next(h.attributes[name].shape for h in headers if name in h.attributes)
        unlike = [h for h in headers if getattr(h.attributes.get(name), "shape", None) != shape]
        if unlike:
            lacking[name] = unlike[0].name
        else:
            base = reduce(np.promote_types, (h.attributes[name].base for h in headers))
            common[name] = np.dtype((base, shape))
            wide = (h.name for h in headers if h.attributes[name].base.str[1:] in ("i8", "u8"))
            if base.kind == "f" and (file := next(wide, None)):
                rounded = "float64 to suit the other inputs, which rounds whole numbers past 2^53"
                warn(f"{file}: its 64-bit {name} is read as {rounded}")
    return common, lacking


class Stated(NamedTuple):
    """What one input says of its points."""

    name: str
    crs: str | None
    las: LasNotes

    @property
    def system(self) -> str:
        keys = keys_in_words(self.las) if "geo_keys" in self.las else None
        return " with ".join(filter(None, [self.crs and title(self.crs), keys]))

    def is_placed_as(self, other: "Stated") -> bool:
        if self.crs != other.crs:
            return bool(self.crs and other.crs and are_same(self.crs, other.crs))
        return keys_in_words(self.las) == keys_in_words(other.las)


def common_statement(stated: Sequence[Stated], has_time: bool) -> tuple[str | None, LasNotes]:
    """The first coordinate system, and the LAS notes that all share. Conflicts get a warning."""
    las = shared_notes([each.las for each in stated])
    kinds = {"gps_time" in each.las: each.name for each in stated}
    if has_time and len(kinds) > 1:
        warn(
            f"{kinds[True]}: its GPS time is adjusted standard time, and that of {kinds[False]} is "
            "not said to be; they are joined as they are"
        )
    if not (placed := [each for each in stated if each.crs or "geo_keys" in each.las]):
        return None, las
    first = placed[0]
    if other := next((each for each in placed if not each.is_placed_as(first)), None):
        warn(
            f"{other.name}: its coordinate system is {other.system}, not that of {first.name}, "
            f"{first.system}, which the grid will state; positions are not converted"
        )
    return first.crs, las | {key: first.las[key] for key in ("geo_keys",) if key in first.las}
