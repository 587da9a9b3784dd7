"""The leaf data of a ``.vdb`` point grid: each voxel's number of points, and the attribute arrays.

voxel sizes | descriptor, array headers | page headers | masks, running totals | attribute data

Each part covers all the leaves before the next begins.
"""

from array import array
from typing import NamedTuple

import numpy as np

from vdbtool.errors import UnsupportedError
from vdbtool.formats.vdb import layout
from vdbtool.formats.vdb.cursor import VdbCursor, check_items, check_room, damaged, gather
from vdbtool.formats.vdb.frames import PIECE, unblosc
from vdbtool.formats.vdb.topology import LEAF_MASK, VdbTree, check_masks
from vdbtool.grid.layout import LEAF

MAX_ATTRIBUTES = 1024
_TOTALS = np.dtype(("<u4", LEAF.slots))
_HEADER = np.dtype([(name, "u8") for name in ("size", "flags", "layout", "length", "stride")])


class VdbAttribute(NamedTuple):
    name: str
    type: str
    codec: str


class PointArrayData:
    """The leaf data at a cursor, which is left after it. Nothing is decompressed until asked for.

    ``groups`` gives each group's bit among the ``grp`` attributes.
    """

    def __init__(self, cursor: VdbCursor, tree: VdbTree) -> None:
        self.attributes: list[VdbAttribute] = []
        self.groups: dict[str, int] = {}
        leaves = tree.counts.leaf
        cursor.skip(2 + 2 * leaves)  # the number of passes, and sizes that come again below
        self._headers = self._find_headers(cursor, leaves).T
        pages = [_page_headers(cursor, headers) for headers in self._headers]
        self._data, totals, masks = cursor.data, [], []
        for _ in range(leaves):
            masks.append(cursor.skip(LEAF_MASK.itemsize))
            if not (length := cursor.number("H")):
                raise damaged("a leaf has no running totals of points")
            length = -_TOTALS.itemsize if length == layout.RAW_TOTALS else length
            totals.append(_piece(cursor, length, _TOTALS.itemsize))
        check_masks(tree, gather(cursor.data, np.array(masks, np.int64), LEAF_MASK))
        self._totals = np.array(totals, PIECE)
        self._pieces = [
            np.array([_piece(cursor, *page) for page in own] or _unpaged(cursor, headers), PIECE)
            for own, headers in zip(pages, self._headers, strict=True)
        ]

    def _find_headers(self, cursor: VdbCursor, leaves: int) -> np.ndarray:
        """(leaves, attributes)"""
        fields, shared = array("Q"), False
        for leaf in range(leaves):
            if not shared:
                shared, attributes, groups = _descriptor(cursor)
                if leaf and (attributes, groups) != (self.attributes, self.groups):
                    raise UnsupportedError("its leaves have different attributes")
                self.attributes, self.groups = attributes, groups
            for _ in self.attributes:
                size, flags, form, length = cursor.numbers("QBBI")
                if form >= 16 or not 0 <= size - layout.ARRAY_SIZE_EXCESS < 2**31:
                    raise damaged("an attribute's header is wrong")
                stride = cursor.number("I") if form & layout.STRIDED else 1
                fields.extend((size - layout.ARRAY_SIZE_EXCESS, flags, form, length, stride))
        return np.frombuffer(fields, _HEADER).reshape(leaves, len(self.attributes))

    def totals(self) -> np.ndarray:
        """(leaves, 512): the leaf's points up to and including each slot."""
        check_room(4 * len(self._totals) * _TOTALS.itemsize)
        totals: np.ndarray = np.frombuffer(unblosc(self._data, self._totals), _TOTALS)
        if (totals[:, 1:] < totals[:, :-1]).any():
            raise damaged("a leaf's running totals of points fall")
        return totals

    def stride(self, number: int) -> int | None:
        """How many values each point has of an attribute, if all have the same number."""
        headers = self._headers[number]
        strides = np.unique(headers["stride"])
        is_constant = len(strides) == 1 and (headers["flags"] & layout.CONSTANT_STRIDE).all()
        return int(strides[0]) if is_constant and strides[0] else None

    def stored(self, number: int, item: np.dtype, counts: np.ndarray) -> np.ndarray:
        """An attribute's items for all the points, of which the leaves have ``counts``."""
        headers, name = self._headers[number], self.attributes[number].name
        lengths, stride = headers["length"].astype(np.int64), self.stride(number) or 0
        uniform = headers["layout"] & layout.UNIFORM != 0
        items = np.where(uniform, 1, lengths * stride)
        pieces, size = self._pieces[number].copy(), sum(items.tolist()) * item.itemsize
        if not (headers["layout"] & layout.PAGED).any():  # a frame's size is then not stated
            pieces["size"] = np.where(pieces["length"] > 0, items * item.itemsize, pieces["size"])
        if (lengths != np.maximum(counts, lengths.clip(max=1))).any() or pieces[
            "size"
        ].sum() != size:
            raise damaged(f"attribute {name!r} does not have a value for each point")
        values = np.frombuffer(unblosc(self._data, pieces), item)
        if not uniform.any() and counts.all():
            return values
        return values.repeat(np.where(uniform, counts * stride, counts > 0).repeat(items), axis=0)


def _descriptor(cursor: VdbCursor) -> tuple[bool, list[VdbAttribute], dict[str, int]]:
    """Whether later leaves share it, the attributes in their order, and the groups."""
    bits, count = cursor.numbers("BQ")
    if bits & ~(layout.SHARED_DESCRIPTOR | layout.DESCRIPTOR_TRAILER):
        raise damaged(f"its attributes' descriptor has the unknown flags {bits}")
    check_items(count, "attributes", MAX_ATTRIBUTES)
    kinds = [(cursor.string(), cursor.string()) for _ in range(count)]
    names = {number: name for name, number in _numbered(cursor, count).items()}
    if sorted(names) != [*range(count)] or "P" not in names.values():
        raise damaged("its attributes are misnumbered, or lack the positions")
    groups = _numbered(cursor, check_items(cursor.number("Q"), "groups", MAX_ATTRIBUTES))
    cursor.metadata()
    if bits & layout.DESCRIPTOR_TRAILER:
        cursor.skip(cursor.number("Q"))
    attributes = [VdbAttribute(names[number], *kind) for number, kind in enumerate(kinds)]
    return bool(bits & layout.SHARED_DESCRIPTOR), attributes, groups


def _numbered(cursor: VdbCursor, count: int) -> dict[str, int]:
    return {cursor.string(): cursor.number("Q") for _ in range(count)}


def _page_headers(cursor: VdbCursor, headers: np.ndarray) -> list[tuple[int, int]]:
    """The length and the size of each page, as a ``PIECE`` has them."""
    paged, pages = headers["layout"] & layout.PAGED != 0, []
    if paged.any() and not paged.all():
        raise UnsupportedError("an attribute is in pages for only some leaves")
    left = int(headers["size"][paged].sum())
    while left:
        stored = cursor.number("i")
        size = cursor.number("i") if stored > 0 else -stored
        if not 0 < size <= left:
            raise damaged("a page of an attribute has the wrong size")
        pages.append((stored, size))
        left -= size
    return pages


def _unpaged(cursor: VdbCursor, headers: np.ndarray) -> list[tuple[int, int, int]]:
    pieces = []
    for size, form in headers[["size", "layout"]].tolist():
        is_frame = not form & layout.UNIFORM and cursor.number("B") == 1
        pieces.append(_piece(cursor, size if is_frame else -size, size))
    return pieces


def _piece(cursor: VdbCursor, length: int, size: int) -> tuple[int, int, int]:
    """Pass over a ``PIECE``."""
    return cursor.skip(abs(length)), length, size
