"""NanoVDB's memory layout, version 32.9.2, stated once.

A grid is one flat little-endian buffer, each part starting at a multiple of 32:

    grid header | tree header | root | root table | uppers | lowers | leaves | records | arrays

``kernels/cuda/layout.cuh`` repeats the numbers that kernels need; a test holds the two together.
"""

from enum import IntEnum, IntFlag
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vdbtool.errors import check_choice

Member = TypeVar("Member", bound=IntEnum)
MAGIC = b"NanoVDB0"  # starts both files and grids, and is the one that every reader accepts
GRID_MAGICS = (MAGIC, b"NanoVDB1")
SEGMENT_MAGICS = (MAGIC, b"NanoVDB2")
ALIGNMENT = 32
MAX_NAME_BYTES = 255
MAX_LEAF_POINTS = 65_535  # a point leaf's running totals are uint16
NO_CHECKSUM = 0xFFFFFFFF
INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1
EMPTY_BOX = ((INT32_MAX,) * 3, (INT32_MIN,) * 3)


def pack_version(major: int, minor: int, patch: int) -> int:
    return major << 21 | minor << 10 | patch


def unpack_version(version: int) -> tuple[int, int, int]:
    return version >> 21, version >> 10 & 0x7FF, version & 0x3FF


VERSION = pack_version(32, 9, 2)


def aligned(size: int, to: int = ALIGNMENT) -> int:
    return size + -size % to


class GridType(IntEnum):
    """The type of a grid's values, or of a blind array's items."""

    UNKNOWN = 0
    FLOAT = 1
    DOUBLE = 2
    INT16 = 3
    INT32 = 4
    INT64 = 5
    VEC3F = 6
    VEC3D = 7
    MASK = 8
    HALF = 9
    UINT32 = 10
    BOOL = 11
    RGBA8 = 12
    FP4 = 13
    FP8 = 14
    FP16 = 15
    FPN = 16
    VEC4F = 17
    VEC4D = 18
    DENSE_INDEX = 19  # NanoVDB's Index
    INDEX = 20  # NanoVDB's OnIndex
    POINTS = 23
    VEC3U8 = 24
    VEC3U16 = 25
    UINT8 = 26


class GridClass(IntEnum):
    UNKNOWN = 0
    LEVEL_SET = 1
    FOG_VOLUME = 2
    STAGGERED = 3
    POINT_INDEX = 4
    POINT_DATA = 5
    TOPOLOGY = 6
    VOXEL_VOLUME = 7
    INDEX_GRID = 8
    TENSOR_GRID = 9
    VOXEL_BVH = 10


class GridFlag(IntFlag):
    LONG_NAME = 1
    BOXES = 2
    MIN_MAX = 4
    MEAN = 8
    DEVIATION = 16
    TRAVERSAL_ORDER = 32


class BlindClass(IntEnum):
    UNKNOWN = 0
    INDEX = 1
    ATTRIBUTE = 2  # a row for each point
    GRID_NAME = 3
    CHANNEL = 4  # a row for each index value; row 0 is the background


class Semantic(IntEnum):
    """What a blind array means. Files may hold others."""

    UNKNOWN = 0
    POSITION = 1
    COLOR = 2
    NORMAL = 3
    POINT_ID = 6
    WORLD = 7
    GRID = 8
    VOXEL = 9


class Codec(IntEnum):
    NONE = 0
    ZIP = 1
    BLOSC = 2


def label(member: IntEnum) -> str:
    """The name that users see: ``dense-index``, ``fog-volume``."""
    return member.name.lower().replace("_", "-")


def choose(choices: type[Member], name: str) -> Member:
    """The member that has this ``label``."""
    check_choice(choices.__name__.lower(), name, [*map(label, choices)])
    return choices[name.upper().replace("-", "_")]


NODE_HAS_BOX = 2  # the one node flag that a writer needs


class Level(NamedTuple):
    """A node has 2^bits slots along each axis, each 2^shift voxels wide, in x-major order."""

    name: str
    bits: int
    shift: int

    @property
    def slots(self) -> int:
        return 1 << 3 * self.bits

    @property
    def span(self) -> int:
        return 1 << self.bits + self.shift

    def slot(self, i: Any, j: Any, k: Any) -> Any:
        """The slot that holds voxel (i, j, k), for integers or arrays of them."""
        x, y, z = (c >> self.shift & (1 << self.bits) - 1 for c in (i, j, k))
        return (x << self.bits | y) << self.bits | z

    def slot_offset(self, slot: np.ndarray) -> np.ndarray:
        """Where slots begin, in voxels from their node's origin: (n, 3) int32."""
        shifts = np.array([2 * self.bits, self.bits, 0], np.int32)
        return (slot.astype(np.int32)[:, None] >> shifts & (1 << self.bits) - 1) << self.shift


UPPER, LOWER, LEAF = Level("upper", 5, 7), Level("lower", 4, 3), Level("leaf", 3, 0)
TILE_SHIFT = 12


def root_key(ijk: np.ndarray) -> np.ndarray:
    """The root table's key of (n, 3) int32 voxels: x at bit 42, y at 21, z at 0, 20 bits each."""
    tile = (ijk.astype(np.uint32) >> TILE_SHIFT).astype(np.uint64)
    return tile[:, 0] << 42 | tile[:, 1] << 21 | tile[:, 2]


def root_origin(key: np.ndarray) -> np.ndarray:
    """The inverse of ``root_key``: each tile's least voxel."""
    tile = key[:, None] >> np.array([42, 21, 0], np.uint64) & 0x1FFFFF
    return (tile << TILE_SHIFT).astype(np.uint32).view(np.int32)


def _struct(size: int, **fields: tuple[int, Any]) -> np.dtype:
    offsets, formats = zip(*fields.values(), strict=True)
    return np.dtype(dict(names=list(fields), formats=formats, offsets=offsets, itemsize=size))


_INDEX_BOX, _WORLD_BOX = ("<i4", (2, 3)), ("<f8", (2, 3))

SEGMENT_HEADER = _struct(
    16, magic=(0, "S8"), version=(8, "<u4"), grid_count=(12, "<u2"), codec=(14, "<u2")
)

FILE_RECORD = _struct(
    176,
    grid_size=(0, "<u8"),
    payload_size=(8, "<u8"),
    name_hash=(16, "<u8"),
    active_voxels=(24, "<u8"),
    grid_type=(32, "<u4"),
    grid_class=(36, "<u4"),
    world_box=(40, _WORLD_BOX),
    index_box=(88, _INDEX_BOX),
    voxel_size=(112, "3<f8"),
    name_size=(136, "<u4"),
    node_counts=(140, "4<u4"),  # leaf, lower, upper, 1
    tile_counts=(156, "3<u4"),
    codec=(168, "<u2"),
    blind_count=(170, "<u2"),
    version=(172, "<u4"),
)

GRID_HEADER_BYTES = 672

#: The grid header, and the tree header that follows it.
HEADER = _struct(
    736,
    magic=(0, "S8"),
    checksum=(8, "2<u4"),  # head, tail
    version=(16, "<u4"),
    flags=(20, "<u4"),
    grid_index=(24, "<u4"),
    grid_count=(28, "<u4"),
    grid_size=(32, "<u8"),
    name=(40, "S256"),
    matrix32=(296, "(3,3)<f4"),
    inverse32=(332, "(3,3)<f4"),
    translation32=(368, "3<f4"),
    taper32=(380, "<f4"),
    matrix=(384, "(3,3)<f8"),
    inverse=(456, "(3,3)<f8"),
    translation=(528, "3<f8"),
    taper=(552, "<f8"),
    world_box=(560, _WORLD_BOX),
    voxel_size=(608, "3<f8"),
    grid_class=(632, "<u4"),
    grid_type=(636, "<u4"),
    blind_offset=(640, "<i8"),
    blind_count=(648, "<u4"),
    value_count=(656, "<u8"),  # index values with the background, or points
    node_offsets=(672, "4<i8"),  # leaf, lower, upper, root; from the tree header
    node_counts=(704, "3<u4"),  # leaf, lower, upper
    tile_counts=(716, "3<u4"),  # active tiles in lower nodes, upper nodes, the root
    active_voxels=(728, "<u8"),
)

BLIND_RECORD = _struct(
    288,
    offset=(0, "<i8"),  # from this record
    count=(8, "<u8"),
    item_size=(16, "<u4"),
    semantic=(20, "<u4"),
    blind_class=(24, "<u4"),
    item_type=(28, "<u4"),
    name=(32, "S256"),
)

#: One value of each plain type, in a node or a blind array.
VALUE_DTYPES: dict[GridType, np.dtype] = {
    GridType.FLOAT: np.dtype("<f4"),
    GridType.DOUBLE: np.dtype("<f8"),
    GridType.INT16: np.dtype("<i2"),
    GridType.INT32: np.dtype("<i4"),
    GridType.INT64: np.dtype("<i8"),
    GridType.UINT8: np.dtype("u1"),
    GridType.UINT32: np.dtype("<u4"),
    GridType.HALF: np.dtype("<f2"),
    GridType.RGBA8: np.dtype("4u1"),
    GridType.VEC3F: np.dtype("3<f4"),
    GridType.VEC3D: np.dtype("3<f8"),
    GridType.VEC4F: np.dtype("4<f4"),
    GridType.VEC4D: np.dtype("4<f8"),
    GridType.VEC3U8: np.dtype("3u1"),
    GridType.VEC3U16: np.dtype("3<u2"),
}

#: Bits in a leaf's codes. An FpN leaf gives its own width as ``1 << (flags >> 5)``.
CODE_BITS = {GridType.FP4: 4, GridType.FP8: 8, GridType.FP16: 16, GridType.FPN: 0}
INDEX_TYPES = (GridType.INDEX, GridType.DENSE_INDEX)
REAL_TYPES = {GridType.FLOAT, GridType.DOUBLE, GridType.HALF, *CODE_BITS}
#: Those whose values are single numbers, and so have a least and a greatest.
ORDERED_TYPES = REAL_TYPES | {kind for kind, dtype in VALUE_DTYPES.items() if not dtype.shape}
TREE_TYPES = frozenset(GridType) - {GridType.UNKNOWN, GridType.VEC3U8, GridType.VEC3U16}


class NodeLayout(NamedTuple):
    """The nodes of one grid type. Masks are uint64 words: slot n is bit n & 63 of word n >> 6."""

    value: np.dtype  #: of the background and of tiles
    root: np.dtype
    entry: np.dtype
    upper: np.dtype
    lower: np.dtype
    leaf: np.dtype  #: for FpN, only the part before the codes


@cache
def node_layout(grid_type: GridType) -> NodeLayout:
    value, moment = _value_types(grid_type)

    def run(offset: int, *fields: tuple[str, np.dtype]) -> tuple[dict[str, Any], int]:
        """Place fields one after another as C does; also give the aligned end."""
        placed = {}
        for name, dtype in fields:
            offset = aligned(offset, dtype.base.itemsize)
            placed[name] = (offset, dtype)
            offset += dtype.itemsize
        return placed, aligned(offset)

    statistics = (("min", value), ("max", value), ("mean", moment), ("deviation", moment))
    slot = _struct(aligned(max(value.itemsize, 8), 8), child=(0, "<i8"), value=(0, value))

    def internal(level: Level) -> np.dtype:
        mask = np.dtype(("<u8", level.slots // 64))
        fields, table = run(32, ("tile_mask", mask), ("child_mask", mask), *statistics)
        return _struct(
            table + level.slots * slot.itemsize,
            box=(0, _INDEX_BOX),
            flags=(24, "<u8"),
            **fields,
            table=(table, (slot, level.slots)),  # a child's offset is from this node
        )

    fields, size = run(28, ("background", value), *statistics)
    root = _struct(size, box=(0, _INDEX_BOX), table_size=(24, "<u4"), **fields)
    fields, size = run(20, ("value", value))
    entry = _struct(size, key=(0, "<u8"), child=(8, "<i8"), active=(16, "<u4"), **fields)
    leaf = _leaf(grid_type, value, *run(80, *statistics))
    return NodeLayout(value, root, entry, internal(UPPER), internal(LOWER), leaf)


def _value_types(grid_type: GridType) -> tuple[np.dtype, np.dtype]:
    """The type of a tile's value, and of a mean or deviation."""
    if grid_type in (GridType.MASK, GridType.BOOL):
        return np.dtype("u1"), np.dtype("u1")
    if grid_type in (*INDEX_TYPES, GridType.POINTS):
        return np.dtype("<u8"), np.dtype("<u8")
    value = np.dtype("<f4") if grid_type in CODE_BITS else VALUE_DTYPES[grid_type]
    return value, np.dtype("<f8" if value.base.itemsize == 8 else "<f4")


def _leaf(grid_type: GridType, value: np.dtype, statistics: dict[str, Any], end: int) -> np.dtype:
    fields: dict[str, Any]
    if grid_type == GridType.MASK:
        size, fields = 96, {}
    elif grid_type == GridType.BOOL:
        size, fields = 160, {"values": (80, "8<u8")}
    elif grid_type in INDEX_TYPES:  # counts: 7 fields of 9 bits, the set bits in words 0..j
        size, fields = 96, {"first": (80, "<u8"), "counts": (88, "<u8")}
    elif grid_type == GridType.POINTS:  # totals: the leaf's points up to and including each slot
        size = 1120
        fields = {"first": (80, "<u8"), "count": (88, "<u8"), "totals": (96, "512<u2")}
    elif grid_type in CODE_BITS:
        code_bytes = 64 * CODE_BITS[grid_type]
        size = 96 + code_bytes
        fields = {"base": (80, "<f4"), "step": (84, "<f4"), "codes": (96, ("u1", (code_bytes,)))}
    else:
        size = end + LEAF.slots * value.itemsize
        fields = {**statistics, "values": (end, (value.base, (LEAF.slots, *value.shape)))}
    box = {"box_min": (0, "3<i4"), "box_extent": (12, "3u1")}
    return _struct(size, **box, flags=(15, "u1"), mask=(16, "8<u8"), **fields)


def offset_of(struct: np.dtype, field: str, default: int | None = None) -> int:
    fields: Any = struct.fields
    return fields[field][1] if field in fields or default is None else default
