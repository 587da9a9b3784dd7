"""The arrays that ``cuda/answers.cuh`` fills."""

import cupy
import numpy as np

from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.gpu.launch import addresses, by_value, struct
from vdbtool.kernels.reaching import Reached

ANSWERS = struct(hit="u8", distance="u8", ijk="u8", position="u8", values="u8")


def new_answers(grid: GridBuffer, count: int) -> tuple[Reached, np.ndarray]:
    """Arrays that are yet to be filled, and a kernel's ``Answers`` for them."""
    reached = Reached(
        hit=cupy.empty(count, bool),
        distance=cupy.empty(count, np.float64),
        ijk=cupy.empty((count, 3), np.int32),
        position=cupy.empty((count, 3), np.float64),
        value=cupy.empty((count, *grid.value_dtype.shape), grid.value_dtype.base),
    )
    return reached, by_value(ANSWERS, *addresses(*reached))
