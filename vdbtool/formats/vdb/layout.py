"""The numbers and names of OpenVDB's file format, stated once for the reader and the writer.

file:   header | for each grid: descriptor, flags, metadata, transform, topology, leaf data
node:   child mask | active mask | value block | its children, in slot order
block:  mode | the inactive values that the mode names | selection mask | data
"""

from enum import IntEnum, IntFlag

import numpy as np

from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import GridClass

MAGIC = b" BDV\0\0\0\0"
OLDEST_VERSION, WRITTEN_VERSION, NEWEST_VERSION = 222, 224, 225
UUID_BYTES = 36
NAME_SUFFIX = "\x1e"  #: this and a number make a repeated or an empty name unique
HALF_SUFFIX = "_HalfFloat"  #: of a tree's type, if its floats are stored in 16 bits
POINT_TYPE = "ptdataidx32"  #: the value type of a point grid

TYPE_NOTE = "openvdb"  #: in the notes of a grid that was read from a ``.vdb``: its type there


def came_from_vdb(grid: GridBuffer) -> bool:
    return TYPE_NOTE in grid.notes


class Compression(IntFlag):
    """A grid's flags."""

    ZIP = 1
    ACTIVE_ONLY = 2
    BLOSC = 4  # overrides ZIP


class BlockMode(IntEnum):
    """What a block's inactive slots hold. Of two values, a selection mask's 1 picks the second."""

    BACKGROUND = 0
    NEGATED = 1  # minus the background
    ONE_VALUE = 2
    NEGATED_OR_BACKGROUND = 3
    VALUE_OR_BACKGROUND = 4
    TWO_VALUES = 5
    EVERY_SLOT = 6  # they are in the data


CLASS_NAMES = {
    GridClass.UNKNOWN: "unknown",
    GridClass.LEVEL_SET: "level set",
    GridClass.FOG_VOLUME: "fog volume",
    GridClass.STAGGERED: "staggered",
}

#: One value of each type that a tree or a point attribute may have.
TYPE_DTYPES = {
    name: np.dtype(code)
    for name, code in {
        **dict(bool="u1", mask="u1", uint8="u1", uint32="<u4", ptdataidx32="<u4"),
        **dict(int8="i1", int16="<i2", int32="<i4", int64="<i8"),
        **dict(half="<f2", float="<f4", double="<f8", vec3i="3<i4", vec3s="3<f4", vec3d="3<f8"),
        **dict(quats="4<f4", quatd="4<f8", mat3s="9<f4", mat3d="9<f8"),
        **dict(mat4s="16<f4", mat4d="16<f8"),
    }.items()
}

# Point grids.

SHARED_DESCRIPTOR, DESCRIPTOR_TRAILER = 1, 2  #: the bits of a descriptor's first byte
HIDDEN, CONSTANT_STRIDE = 2, 8  #: an attribute array's flags
STRIDED, UNIFORM, PAGED = 1, 2, 8  #: the bits of an attribute array's layout
ARRAY_SIZE_EXCESS = 6  #: an array's header counts its flags, layout and length in its size
RAW_TOTALS = 0xFFFF  #: in place of a size, for a leaf whose running totals are not compressed
PAGE_BYTES = 1 << 20
PADDED_BYTES = 128  #: less than this is padded to it before Blosc compresses it

#: Houdini's names for attributes, by ours.
ATTRIBUTE_NAMES = {"color": "Cd", "normal": "N"}
