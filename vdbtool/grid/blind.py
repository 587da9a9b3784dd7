"""Blind arrays: the per-point and per-voxel columns that follow the tree, and our notes on them.

What NanoVDB has no field for goes in a last array named ``vdbtool``, as JSON (docs/format.md).
NanoVDB's items are scalars or 3-vectors. A *flat* array has rows of another width: its record
counts single numbers, and its notes say how many of them make a row.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.grid.layout import MAX_NAME_BYTES, VALUE_DTYPES, BlindClass, Semantic

NOTES_NAME = "vdbtool"
NOTES_VERSION = 2  # only for a grid with a flat array, which a reader of version 1 would misread
MAX_COMPONENTS = 1024  # in a row
_JSON = json.JSONEncoder(sort_keys=True)

_ITEM_TYPES = {dtype: item_type for item_type, dtype in VALUE_DTYPES.items()}
_SEMANTICS = {"position": Semantic.POSITION, "color": Semantic.COLOR, "normal": Semantic.NORMAL}

#: Types that the format lacks are stored in a wider one, so that any reader sees the right
#: numbers. 64-bit integers have none: their values must lie within ``exact_range``.
_WIDER_SCALAR = {"int8": "int16", "uint16": "uint32", "uint64": "int64"}
_WIDER_VECTOR = dict.fromkeys(("int8", "int16"), "float32")
_WIDER_VECTOR |= dict.fromkeys(("int32", "uint32", "int64", "uint64"), "float64")


class BlindArray(NamedTuple):
    """One array's description. ``dtype`` is that of a row, so a vector's has a shape."""

    name: str
    dtype: np.dtype  #: as users see it
    stored: np.dtype  #: as the buffer holds it
    length: int
    blind_class: int
    semantic: int
    item_type: int
    notes: Mapping[str, Any]  #: a channel's "source" and "reduce"
    offset: int = 0  #: from the start of the grid, once the array has a place

    @property
    def nbytes(self) -> int:
        return self.length * self.stored.itemsize

    @property
    def items(self) -> tuple[int, int]:
        """How many items its record states, and the bytes of each."""
        if "components" in self.notes:
            return self.length * self.stored.shape[0], self.stored.base.itemsize
        return self.length, self.stored.itemsize

    def placed(self, length: int, offset: int = 0) -> "BlindArray":
        """Three times as quick as ``_replace``, which a small build would notice."""
        name, dtype, stored, _, blind_class, semantic, item_type, notes, _ = self
        return BlindArray(
            name, dtype, stored, length, blind_class, semantic, item_type, notes, offset
        )


def new_array(
    name: str,
    dtype: np.dtype,
    count: int,
    blind_class: BlindClass,
    semantic: Semantic | None = None,
    **notes: Any,
) -> BlindArray:
    """Describe an array that is about to be written."""
    encode_name(name)
    stored = storage_dtype(dtype)
    if semantic is None:
        meaning = notes.get("source", name) if dtype.shape == (3,) else None
        semantic = _SEMANTICS.get(meaning or "", Semantic.UNKNOWN)
    if stored != dtype:
        notes["dtype"] = dtype.base.name
    item = stored
    if stored.shape not in ((), (3,)):
        item, notes["components"] = stored.base, str(stored.shape[0])
    return BlindArray(name, dtype, stored, count, blind_class, semantic, _ITEM_TYPES[item], notes)


def storage_dtype(dtype: np.dtype) -> np.dtype:
    """The type in which a grid holds rows of ``dtype``."""
    if dtype in _ITEM_TYPES:
        return dtype
    name = _wider(dtype).get(dtype.base.name, dtype.base.name)
    stored = np.dtype((name, dtype.shape))
    is_item = (stored if dtype.shape == (3,) else stored.base) in _ITEM_TYPES
    if not is_item or len(dtype.shape) > 1 or math.prod(dtype.shape) > MAX_COMPONENTS:
        remedy = f"use numbers, at most {MAX_COMPONENTS:,} to a row"
        raise VdbtoolError(f"a grid cannot store {dtype}", remedy)
    return stored


def _wider(dtype: np.dtype) -> dict[str, str]:
    return _WIDER_VECTOR if dtype.shape == (3,) else _WIDER_SCALAR


def exact_range(dtype: np.dtype) -> tuple[int, int]:
    """The least and greatest integer that survives being stored as an integer ``dtype``."""
    info, stored = np.iinfo(dtype.base), storage_dtype(dtype).base
    limit = 2**53 if stored.kind == "f" else 2**63
    return max(info.min, -limit), min(info.max, limit - 1)


def encode_name(name: str) -> bytes:
    encoded = name.encode(errors="surrogateescape")
    if len(encoded) > MAX_NAME_BYTES or b"\0" in encoded:
        remedy = f"use at most {MAX_NAME_BYTES} bytes (it has {len(encoded)}) and no NUL"
        raise VdbtoolError(f"the name {name[:40]!r} cannot be stored", remedy)
    return encoded


def check_channel_name(name: str) -> None:
    if name in ("", NOTES_NAME):
        raise UsageError(f"a channel cannot be named {name!r}", "choose another with NAME=SOURCE")
    encode_name(name)


def decode_name(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace")


def encode_notes(notes: Mapping[str, Any], arrays: list[Mapping[str, Any]]) -> bytes:
    """``arrays`` has an entry for each blind array before the notes, in their order."""
    version = NOTES_VERSION if any("components" in array for array in arrays) else 1
    return _JSON.encode({**notes, "version": version, "arrays": arrays}).encode()


def decode_notes(raw: bytes) -> dict[str, Any]:
    """Raises ``ValueError`` unless the keys that we know hold what they should."""
    try:
        notes = json.loads(raw)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not isinstance(notes, dict) or not isinstance(notes.get("version"), int):
        raise ValueError("no version")
    if notes["version"] > NOTES_VERSION:
        raise ValueError(f"version {notes['version']} needs a newer vdbtool")
    for key, kind in dict(arrays=list, value=dict, crs=str, points=int, thin=str).items():
        if not isinstance(notes.get(key, kind()), kind):
            raise ValueError(f"{key!r} is not a {kind.__name__}")
    for entry in (*notes.get("arrays", ()), notes.get("value", {})):
        if not isinstance(entry, dict) or not all(isinstance(v, str) for v in entry.values()):
            raise ValueError("an array's description is not a table of strings")
    return notes


def with_notes(record: BlindArray, notes: Mapping[str, Any]) -> BlindArray:
    """An array with the width and the true type that its notes give it.

    Raises ``ValueError`` if its items do not make rows of that width.
    """
    stored, length = record.stored, record.length
    if (text := notes.get("components")) is not None:
        width = int(text) if text.isdecimal() and len(text) < 9 else 0
        if stored.shape or not 2 <= width <= MAX_COMPONENTS or length % width:
            raise ValueError(f"is not made of rows of {text[:20]!r} numbers")
        stored, length = np.dtype((stored, (width,))), length // width
    name = notes.get("dtype", "")
    is_widened = _wider(stored).get(name) == stored.base.name
    dtype = np.dtype((name, stored.shape)) if is_widened else stored
    return record._replace(dtype=dtype, stored=stored, length=length, notes=notes)
