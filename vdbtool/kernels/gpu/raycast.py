"""Launchers for ``cuda/raycast.cu``."""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.gpu.accessor import POSITIONS, positions_argument
from vdbtool.kernels.gpu.answers import new_answers
from vdbtool.kernels.gpu.launch import cleared, launch, one_struct, resident_threads, struct
from vdbtool.kernels.gpu.tracer import target_argument
from vdbtool.kernels.reaching import Reached, heading_map

AIM = struct(origins=POSITIONS, directions=POSITIONS, scale="f8", max_distance="f8")

_THREADS = 128  # in a block, as in the kernel


def cast(
    grid: GridBuffer,
    box: np.ndarray,
    origins: Array,
    directions: Array,
    max_distance: float,
    level_set: bool,
) -> Reached:
    count, (heading, scale) = len(origins), heading_map(grid.transform)
    aim = one_struct(
        positions_argument(origins, grid.transform),
        positions_argument(directions, heading),
        np.array([scale, max_distance]),
    )
    reached, answers = new_answers(grid, count)
    arguments = target_argument(grid, box), aim, count, cleared(8), answers
    threads = min(count, resident_threads())
    launch("raycast.cast", threads, *arguments, block=_THREADS, LEVEL_SET=int(level_set))
    return reached
