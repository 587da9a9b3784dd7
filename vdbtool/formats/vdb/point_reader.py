"""The points of a ``.vdb`` point grid, with their attributes decoded and under our names."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from vdbtool.errors import UnsupportedError, warn
from vdbtool.formats.vdb.cursor import check_items, check_room, damaged
from vdbtool.formats.vdb.layout import ATTRIBUTE_NAMES, TYPE_DTYPES
from vdbtool.formats.vdb.point_arrays import PointArrayData, VdbAttribute
from vdbtool.grid.blind import MAX_COMPONENTS
from vdbtool.wording import printable, some_of

MAX_POINTS = 2**32 - 1
_FIXED_POINT = {"fxpt8": "u1", "ufxpt8": "u1", "fxpt16": "<u2", "ufxpt16": "<u2"}
_OUR_NAMES = {theirs: ours for ours, theirs in ATTRIBUTE_NAMES.items()}
_RESERVED = ("position", "color", "normal", "x", "y", "z")
_POINT_BYTES = 64  # for each point's position, on its way from a voxel to the world


class VdbColumn(NamedTuple):
    dtype: np.dtype  #: of a row
    read: Callable[[], np.ndarray]


class VdbPoints:
    """``totals`` are each leaf's running totals, and ``counts`` the leaves' numbers of points.

    ``what`` names the grid in a warning.
    """

    def __init__(self, data: PointArrayData, what: str) -> None:
        self._data, self.totals = data, data.totals()
        self.counts = self.totals[:, -1].astype(np.int64)
        self.count, self.columns = int(self.counts.sum()), dict[str, VdbColumn]()
        check_items(self.count, "points", MAX_POINTS)
        left_out, group_arrays = [], []
        for number, attribute in enumerate(data.attributes):
            stride, item = data.stride(number) or 0, _stored_item(attribute)
            value = TYPE_DTYPES.get(attribute.type, np.dtype("u1"))
            width = stride * value.itemsize // value.base.itemsize
            if attribute.name == "P":
                if item is None or stride != 1 or value.shape != (3,) or value.base.kind != "f":
                    raise UnsupportedError(f"its positions are {' in '.join(attribute[1:])!r:.60}")
                self._position = number
            elif attribute.codec == "grp" and stride == 1:
                group_arrays.append(number)
            elif item is None or not 1 <= width <= MAX_COMPONENTS:
                left_out.append(repr(attribute.name))
            else:
                self._add_attribute(number, np.dtype((value.base, (width,) if width > 1 else ())))
        for name, bit in data.groups.items():
            if bit // 8 >= len(group_arrays):
                raise damaged(f"no attribute holds group {name!r}")
            read = partial(self._members, group_arrays[bit // 8], bit % 8)
            self._add(f"group_{name}", VdbColumn(np.dtype("u1"), read))
        if left_out:
            cause = "left out the attributes of an unknown type or a varying length"
            warn(printable(f"{what}: {cause}: {some_of(left_out)}"))
        row = sum(column.dtype.itemsize for column in self.columns.values())
        check_room(self.count * (_POINT_BYTES + 3 * row))

    def stored_offsets(self) -> np.ndarray:
        """Like ``offsets``, but fixed-point numbers stay integers. Ours have the same meaning."""
        if self.count and self._data.attributes[self._position].codec.startswith("fxpt"):
            return self._stored(self._position)
        return self.offsets().astype(np.float32, copy=False)

    def offsets(self) -> np.ndarray:
        """(n, 3): from the centre of each point's voxel to the point, in voxels."""
        return self._decoded(self._position) if self.count else np.empty((0, 3), np.float32)

    def _add_attribute(self, number: int, dtype: np.dtype) -> None:
        name, _, codec = self._data.attributes[number]
        taken = [attribute.name for attribute in self._data.attributes]
        is_ours = dtype.shape == (3,) and name in _OUR_NAMES and _OUR_NAMES[name] not in taken
        name = _OUR_NAMES[name] if is_ours else name
        read = self._decoded
        if name == "color" and codec == "ufxpt8":
            dtype, read = np.dtype(("u1", dtype.shape)), self._stored
        self._add(name, VdbColumn(dtype, lambda: read(number).reshape(self.count, *dtype.shape)))

    def _add(self, name: str, column: VdbColumn) -> None:
        if name in _RESERVED and not (name in ATTRIBUTE_NAMES and column.dtype.shape == (3,)):
            name += "_value"
        while name in self.columns:
            name += "_"
        self.columns[name] = column

    def _stored(self, number: int) -> np.ndarray:
        item = _stored_item(self._data.attributes[number])
        assert item is not None
        return self._data.stored(number, item, self.counts)

    def _members(self, number: int, bit: int) -> np.ndarray:
        return self._data.stored(number, np.dtype("u1"), self.counts) >> bit & 1

    def _decoded(self, number: int) -> np.ndarray:
        (_, kind, codec), stored = self._data.attributes[number], self._stored(number)
        if codec == "uvec":
            stored = _unit_vectors(stored)
        elif codec in _FIXED_POINT:
            stored = stored / np.float32(np.iinfo(stored.dtype).max)
            stored -= np.float32(0.5 if codec.startswith("fxpt") else 0)
        with np.errstate(invalid="ignore"):  # widening a signalling NaN
            return stored.astype(TYPE_DTYPES[kind].base, copy=False)


def _stored_item(attribute: VdbAttribute) -> np.dtype | None:
    """The type of one value in the file, unless the pair of type and codec is unknown."""
    _, kind, codec = attribute
    if (value := TYPE_DTYPES.get(kind)) is None or codec in ("null", "str"):
        return value
    if value.base.kind != "f":
        return np.dtype("<i2") if (kind, codec) == ("int32", "trnc") else None
    if codec == "uvec":
        return np.dtype("<u2") if value.shape == (3,) else None
    component = "<f2" if codec == "trnc" else _FIXED_POINT.get(codec)
    return np.dtype((component, value.shape)) if component else None


def _unit_vectors(codes: np.ndarray) -> np.ndarray:
    """| signs of x, y and z | x: 6 bits | y: 7 bits |, folded on the plane x + y + z = 126."""
    x, y = (codes >> 7 & 63).astype(np.float32), (codes & 127).astype(np.float32)
    x, y = np.where(x + y > 126, [127 - x, 127 - y], [x, y])
    vectors = np.stack([x, y, 126 - x - y], axis=1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.where(codes[:, None] >> np.array([15, 14, 13], np.uint16) & 1, -vectors, vectors)
