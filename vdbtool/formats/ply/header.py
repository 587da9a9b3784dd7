"""A PLY header, in all the spellings that real writers use."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vdbtool.formats.clouds.names import check_field_count
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.lines import read_header, whole_number

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    spelling: code
    for code, spellings in {
        "i1": "char int8",
        "u1": "uchar uint8 bool byte",
        "i2": "short int16",
        "u2": "ushort uint16",
        "i4": "int int32",
        "u4": "uint uint32",
        "i8": "int64",
        "u8": "uint64",
        "f2": "half float16",
        "f4": "float float32",
        "f8": "double float64",
    }.items()
    for spelling in (code, *spellings.split())
}


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None = None  #: set for a list


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def scalars(self) -> list[Property]:
        return [p for p in self.properties if p.length_dtype is None]

    @property
    def has_lists(self) -> bool:
        return len(self.scalars) < len(self.properties)


class PlyHeader(NamedTuple):
    is_text: bool
    elements: list[Element]
    next_line: int


def read_ply_header(stream: Stream) -> PlyHeader:
    header = read_header(stream, "end_header")
    order = None
    elements: list[Element] = []
    for line, words in header.lines[1:-1]:
        try:
            match [words[0].lower(), *words[1:]]:
                case ["format", encoding, *_]:
                    order = _byte_order(encoding)
                case ["element", name, word] if order:
                    if (count := whole_number(word)) is None:
                        raise ValueError(f"{word[:40]!r} is not a count")
                    elements.append(Element(name, count))
                case ["property", *rest] if order and elements:
                    elements[-1].properties.append(_property(rest, order))
                    check_field_count(stream, len(elements[-1].properties))
                case ["format" | "element" | "property", *_]:
                    raise ValueError("expected format, then element NAME COUNT, then properties")
                # Any other line is a comment, whether or not it says so.
        except ValueError as error:
            raise stream.fault(f"line {line:,}: {error}", "correct the header") from None
    return PlyHeader(order == "=", elements, header.next_line)


def _byte_order(encoding: str) -> str:
    if encoding.lower() not in _BYTE_ORDERS:
        raise ValueError(f"format {encoding[:40]!r} is none of {', '.join(_BYTE_ORDERS)}")
    return _BYTE_ORDERS[encoding.lower()]


def _property(words: list[str], order: str) -> Property:
    if len(words) >= 4 and words[0].lower() == "list":
        length_dtype = _dtype(words[1], order)
        if length_dtype.kind == "f":
            raise ValueError("a list's length must have an integer type")
        return Property(" ".join(words[3:]), _dtype(words[2], order), length_dtype)
    if len(words) < 2:
        raise ValueError("a property needs a type and a name")
    return Property(" ".join(words[1:]), _dtype(words[0], order))


def _dtype(spelling: str, order: str) -> np.dtype:
    code = _TYPES.get(spelling.lower().removesuffix("_t"))
    if code is None:
        raise ValueError(f"unknown property type {spelling[:40]!r}")
    return np.dtype(order + code)
