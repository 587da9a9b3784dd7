"""The features that fVDB saves with an index grid, read as a channel.

They are one untyped blind array, named ``fvdb_jdata`` and then PyTorch's name for their type:

    | rank: int64 | shape: rank x int64 | a row for each voxel | padding |

The voxel of index i has row i - 1, so there is no row for the background.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vdbtool.grid.blind import MAX_COMPONENTS, BlindArray, new_array
from vdbtool.grid.layout import BlindClass

FEATURES = "features"  #: the channel's name

_INT64 = np.dtype("<i8")
_MAX_RANK = 64
_PLAIN = "uint8 int8 uint16 int16 uint32 int32 uint64 int64 float32 float64".split()

#: By an array's name: the type that its numbers are read in, and the channel's.
_TYPES = {
    **{f"fvdb_jdata{name}": (name, name) for name in _PLAIN},
    "fvdb_jdatabool": ("uint8", "uint8"),
    "fvdb_jdatafloat16": ("float16", "float32"),
    "fvdb_jdatabfloat16": ("uint16", "float32"),  # the high half of a float32
}

Read = Callable[[str, int, np.dtype, int], np.ndarray]  #: ``GridBuffer.read``


class Features(NamedTuple):
    """fVDB's array, and the channel that stands for it. The two have the same offset."""

    channel: BlindArray
    start: int  #: the byte of the first row
    saved: np.dtype  #: of a row

    def with_background(self, read: Read) -> np.ndarray:
        """The channel's rows: a copy of fVDB's, after a row of zeros."""
        rows = np.zeros(self.channel.length, self.channel.dtype)
        saved = read("the features", self.start, self.saved, len(rows) - 1)
        is_bfloat = saved.dtype.kind != rows.dtype.kind
        rows[1:] = (saved.astype(np.uint32) << 16).view(np.float32) if is_bfloat else saved
        return rows


def features_in(array: BlindArray, voxels: int, read: Read) -> Features | None:
    """None for another array, or for features that no channel can hold.

    Raises ``ValueError`` if their shape does not agree with the array or with the grid.
    """
    if array.name not in _TYPES or array.blind_class != BlindClass.UNKNOWN:
        return None
    numbers = read("a shape", array.offset, _INT64, min(array.nbytes // 8, 1 + _MAX_RANK))
    rank, *sizes = numbers.tolist() or [0]
    if not 1 <= rank <= len(sizes) or min(sizes[:rank]) < 0:
        raise ValueError("has no shape")
    count, *row = sizes[:rank]
    width, head = math.prod(row), 8 * (1 + rank)
    if not 1 <= width <= MAX_COMPONENTS:
        return None
    saved, dtype = (np.dtype((name, (width,) if width > 1 else ())) for name in _TYPES[array.name])
    if count != voxels:
        raise ValueError(f"has {count:,} rows for {voxels:,} voxels")
    if head + count * saved.itemsize > array.nbytes:
        raise ValueError("is shorter than its shape says")
    channel = new_array(FEATURES, dtype, 0, BlindClass.CHANNEL).placed(count + 1, array.offset)
    channel = channel._replace(stored=dtype, notes={})  # it is never written, so needs no widening
    return Features(channel, array.offset + head, saved)
