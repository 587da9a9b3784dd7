"""What LAS files say about their points, kept in a grid's notes so that an export can repeat it.

docs/format.md lists the keys. This module needs no laspy.
"""

import math
import struct
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from vdbtool.grid.buffer import GridBuffer

LasNotes: TypeAlias = Mapping[str, Any]
_UNITS = {9001: "metres", 9002: "feet", 9003: "US survey feet"}
_STORED = {np.dtype(code).name: code for code in "u1 i1 u2 i2 u4 i4 u8 i8 f4 f8".split()}


class NoData(NamedTuple):
    """How extra bytes store an attribute, and the stored ``value`` that marks a missing one."""

    dtype: str
    value: int | float
    scale: float | None = None
    offset: float | None = None

    @property
    def is_whole(self) -> bool:
        return np.dtype(self.dtype).kind != "f" and self.scale is None

    def as_floats(self) -> "NoData":
        return NoData("float64", float(self.value))

    def stored(self, values: np.ndarray) -> np.ndarray:
        """``values`` as they are stored, where NaN stands for those that are missing."""
        with np.errstate(all="ignore"):
            steps = values if self.scale is None else (values - (self.offset or 0)) / self.scale
            stored = (steps if self.dtype[0] == "f" else np.rint(steps)).astype(self.dtype)
        stored[values != values] = self.value
        return stored

    def holds(self, values: np.ndarray) -> bool:
        """Whether every value would be read back as it is."""
        stored = self.stored(values := values[values == values])
        with np.errstate(all="ignore"):
            read = stored if self.scale is None else stored * np.float64(self.scale) + self.offset
        return bool(((read == values) & (stored != self.value)).all())


def shared_notes(inputs: Sequence[LasNotes]) -> dict[str, Any]:
    """What all the inputs agree on."""
    shared = _agreed(inputs)
    if no_data := _agreed([notes.get("no_data", {}) for notes in inputs]):
        shared["no_data"] = no_data
    return shared


def _agreed(tables: Sequence[LasNotes]) -> dict[str, Any]:
    return {k: v for k, v in tables[0].items() if all(table.get(k) == v for table in tables)}


def notes_for(notes: LasNotes, attributes: Collection[str | None], positions: bool) -> LasNotes:
    """Those that matter to a grid of these attributes, which may keep the very ``positions``."""
    no_data = {name: how for name, how in notes.get("no_data", {}).items() if name in attributes}
    keys = [
        "geo_keys",
        "degrees",
        *["gps_time"] * ("gps_time" in attributes),
        *["scale", "offset"] * positions,
    ]
    kept = {key: notes[key] for key in keys if key in notes}
    return kept | {"no_data": no_data} if no_data else kept


def parse_geo_keys(directory: bytes) -> tuple[list[tuple[int, ...]], dict[int, int]]:
    """Each GeoTIFF key with its place, length and value; and those that are a code, by key."""
    entries = list(struct.iter_unpack("<4H", directory[8 : len(directory) // 8 * 8]))
    return entries, {key: value for key, place, _, value in entries if place == 0}


def keys_in_words(notes: LasNotes) -> str:
    """What GeoTIFF keys say beyond a system's code or name. Two inputs must agree on that too."""
    records = {int(n): bytes.fromhex(record) for n, record in notes.get("geo_keys", {}).items()}
    (_, codes), doubles = parse_geo_keys(records.get(34735, b"")), records.get(34736, b"")
    words = [f"heights in {_UNITS.get(codes.get(4099, 9001), codes.get(4099))}"]
    if codes.get(3072) == 32767:  # a custom projection
        numbers = [f"{n:.12g}" for n in np.frombuffer(doubles, "<f8", len(doubles) // 8)[:12]]
        method = [str(codes[key]) for key in (2048, 3074, 3075) if key in codes]
        unit = _UNITS.get(codes.get(3076, 9001), codes.get(3076))
        words.insert(0, f"a custom projection ({' '.join(method + numbers)}) in {unit}")
    return ", ".join(words)


def no_data_of(notes: LasNotes) -> dict[str, NoData]:
    return {name: NoData(**how) for name, how in notes.get("no_data", {}).items()}


def las_notes_of(grid: GridBuffer) -> LasNotes:
    if not _are_sound(notes := grid.notes.get("las", {})):
        raise grid.fault("its notes on LAS files cannot be read")
    return notes


def _are_sound(notes: Any) -> bool:
    try:
        for how in no_data_of(notes).values():
            np.dtype(_STORED[how.dtype]).type(how.value + 0)
            if how.scale is not None and not all(
                map(math.isfinite, (1 / how.scale, cast(float, how.offset)))
            ):
                return False
        for number, record in notes.get("geo_keys", {}).items():
            if number not in ("34735", "34736", "34737") or len(bytes.fromhex(record)) >> 16:
                return False
        lattice = np.array([notes.get(key, [1, 1, 1]) for key in ("scale", "offset")], np.float64)
        return lattice.shape == (2, 3) and bool(np.isfinite(lattice).all() and lattice[0].all())
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError):
        return False
