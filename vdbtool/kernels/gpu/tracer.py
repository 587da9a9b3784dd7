"""The argument that ``cuda/tracer.cuh`` takes."""

from weakref import WeakKeyDictionary

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.gpu.accessor import TREE, tree_argument
from vdbtool.kernels.gpu.launch import address, one_struct, struct
from vdbtool.kernels.reaching import used_tile_codes

TARGET = struct(tree=TREE, tiles="u8", tile_count="i8", box="(2,3)i4")

_codes: WeakKeyDictionary[GridBuffer, Array] = WeakKeyDictionary()


def target_argument(grid: GridBuffer, box: np.ndarray) -> np.ndarray:
    """A kernel's ``Target``, by value, for a grid on the current GPU. Keep ``grid`` alive."""
    if grid not in _codes:
        _codes.setdefault(grid, cupy.asarray(used_tile_codes(grid), blocking=True))
    tiles = np.array([address(_codes[grid]), len(_codes[grid])], np.uint64)
    return one_struct(tree_argument(grid), tiles, box.astype(np.int32))
