"""Launchers for ``cuda/balls.cu``."""

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair, to_host
from vdbtool.grid.layout import LEAF
from vdbtool.kernels.balls import Balls, CellSet, SizeCheck
from vdbtool.kernels.gpu.launch import addresses, by_value, launch, struct, zeros

BALLSET = struct(
    **dict.fromkeys(("centers", "radii", "normals"), "u8"),
    **dict.fromkeys(("largest", "half_width", "voxel_size"), "f4"),
)
CELLSET = struct(
    **dict.fromkeys(("origins", "lists", "begins", "ends", "members"), "u8"), span="i8", width="i8"
)

_COLUMNS = LEAF.slots // LEAF.span
_MANY_CELLS = 1 << 12  # so many fill the GPU with small blocks, which waste less on short lists


def narrow(balls: Balls, cells: CellSet, check_size: SizeCheck) -> tuple[CellSet, Array]:
    count, taken = len(cells.origins), zeros(3, np.int64)
    origins, insides = (cupy.empty((count, 3), np.int32) for _ in range(2))
    begins, ends = (cupy.empty(count, np.int64) for _ in range(2))
    outcomes, own_lists = cupy.empty((count, 2), np.int64), cupy.arange(count, dtype=np.int64)
    kept = CellSet(cells.span, origins, own_lists[:, None], begins, ends, None)
    block, given = 64 if count >= _MANY_CELLS else 512, _cell_set(cells)
    _launch("survey_cells", balls, count, block, given, _cell_set(kept), outcomes, insides, taken)

    count, inside_count, member_count = to_host(taken).tolist()
    check_size(4 * member_count)
    members = cupy.empty(member_count, np.uint32)
    lists = kept.lists[:count], begins[:count], ends[:count], members
    kept = CellSet(cells.span, origins[:count], *lists)
    _launch("list_members", balls, count, block, given, _cell_set(kept), outcomes)
    return kept, insides[:inside_count]


def fill_leaves(balls: Balls, leaves: CellSet) -> Pair:
    count = len(leaves.origins)
    masks, values = cupy.empty((count, 8), np.uint64), cupy.empty((count, LEAF.slots), np.float32)
    _launch("fill_leaves", balls, count, _COLUMNS, _cell_set(leaves), masks, values)
    return masks, values


def _launch(kernel: str, balls: Balls, blocks: int, block: int, *args: object) -> None:
    arrays = addresses(balls.centers, balls.radii, balls.normals)
    ball_set = by_value(BALLSET, *arrays, balls.largest, balls.half_width, balls.voxel_size)
    launch(f"balls.{kernel}", blocks * block, ball_set, *args, block=block, SHAPE=balls.shape.name)


def _cell_set(cells: CellSet) -> np.ndarray:
    arrays = addresses(cells.origins, cells.lists, cells.begins, cells.ends, cells.members)
    return by_value(CELLSET, *arrays, cells.span, cells.lists.shape[1])
