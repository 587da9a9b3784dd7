"""The attributes of an OpenVDB point grid that stand for a table's columns."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from vdbtool.formats.table import Table, free_name
from vdbtool.formats.vdb.encoding import TYPE_NAMES
from vdbtool.formats.vdb.halves import fits_half, measure
from vdbtool.formats.vdb.layout import ATTRIBUTE_NAMES

OFFSETS = "P"  #: the column, and the attribute, of each point's place in its voxel
_VEC3S = np.dtype("3f4")
#: OpenVDB has no unsigned attributes, and some of its tools take no short ones.
_WIDER = dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16"), "i4")
_WIDER |= dict(uint32="i8", uint64="i8", float16="f4")


class PointAttribute(NamedTuple):
    name: str
    column: str
    value_type: str
    codec: str
    stored: np.dtype  #: what the file holds for a point
    encode: Callable[[np.ndarray], np.ndarray]  #: from the column's rows to that
    stride: int = 1  #: values for each point


def point_attributes(table: Table, half: bool) -> list[PointAttribute]:
    """``P`` and then the others, under names that OpenVDB takes."""
    found = []
    for column, dtype in table.columns.items():
        if column == OFFSETS and half:
            words = np.dtype("3u2")
            found.append(PointAttribute(column, column, "vec3s", "fxpt16", words, _as_words))
        elif column == "color" and dtype.shape in ((3,), (4,)):
            found += _colors(table, dtype)
        elif column == "normal" and dtype.shape == (3,):
            found.append(_plain(table, column, _VEC3S)._replace(name=ATTRIBUTE_NAMES[column]))
        else:
            base = _WIDER.get(dtype.base.name, dtype.base)
            found.append(_plain(table, column, np.dtype((base, dtype.shape))))
    names: list[str] = []
    for attribute in found:
        names.append(free_name(attribute.name, names, partial(re.sub, r"[^A-Za-z0-9_:|]", "_")))
    found = [attribute._replace(name=name) for attribute, name in zip(found, names, strict=True)]
    return [_halved(table, attribute) for attribute in found] if half else found


def _plain(table: Table, column: str, stored: np.dtype) -> PointAttribute:
    """A row that is no vector of OpenVDB's is so many scalars."""

    def encode(rows: np.ndarray) -> np.ndarray:
        if rows.dtype == np.uint64:
            return table.exactly(column, rows, stored.base, "no .vdb type can", "export to NPZ")
        return rows.astype(stored.base, copy=False)

    value = stored if stored in TYPE_NAMES else stored.base
    stride = stored.itemsize // value.itemsize
    return PointAttribute(column, column, TYPE_NAMES[value], "null", stored, encode, stride)


def _colors(table: Table, dtype: np.dtype) -> list[PointAttribute]:
    """From 0 to 1. Levels of 8 or 16 bits are stored as they are, as fixed-point numbers."""
    white = max(table.map(["color"], lambda rows: table.white_of(rows["color"])), default=255)
    is_fixed = dtype.base.name in ("uint8", "uint16")
    base = np.min_scalar_type(white) if is_fixed else np.dtype("f4")
    codec = f"ufxpt{8 * base.itemsize}" if is_fixed else "null"

    def encode(part: int | slice, rows: np.ndarray) -> np.ndarray:
        levels = rows[:, part].astype(base)
        return levels if is_fixed else levels / np.float32(white)

    name, three = ATTRIBUTE_NAMES["color"], np.dtype((base, 3))
    color = PointAttribute(name, "color", "vec3s", codec, three, partial(encode, slice(3)))
    alpha = PointAttribute("Alpha", "color", "float", codec, base, partial(encode, 3))
    return [color, alpha] if dtype.shape == (4,) else [color]


def _as_words(offsets: np.ndarray) -> np.ndarray:
    return np.rint((offsets + 0.5).clip(0, 1) * 65_535).astype(np.uint16)


def _halved(table: Table, attribute: PointAttribute) -> PointAttribute:
    if attribute.stored.base != np.float32:
        return attribute
    column, encode = attribute.column, attribute.encode
    measures = table.map([column], lambda rows: measure(encode(rows[column])))
    if not fits_half(f"{table.source}: {attribute.name!r}", measures):
        return attribute
    stored = np.dtype(("f2", attribute.stored.shape))
    return attribute._replace(codec="trnc", stored=stored, encode=lambda r: encode(r).astype("f2"))
