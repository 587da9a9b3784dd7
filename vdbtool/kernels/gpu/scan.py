"""The launcher for the prefix sums of ``cuda/scan.cu``."""

from collections.abc import Callable

import cupy
import numpy as np

from vdbtool.arrays import Array, ceil_div
from vdbtool.kernels.gpu.launch import BLOCK, launch, read_back, resident_threads

_SHORT = 1 << 13  # items, up to which one launch is quicker than two


def scan(
    kind: str, items: Array, count: int, outputs: Callable[[int], tuple[Array, ...]]
) -> tuple[int, Array]:
    """Scan ``count`` of a ``kind``, quads or masks. Gives their set bits and the last output.

    ``outputs`` makes the kernel's further arguments, given the most bits that there can be.
    """
    stretch = max(1, ceil_div(count, resident_threads())) * BLOCK
    blocks = ceil_div(count, stretch)
    totals, counted = cupy.empty(blocks, np.uint32), count > _SHORT
    arguments, bits = (blocks * BLOCK, items, count, stretch, totals), 8 * items.nbytes
    if counted:
        launch(f"scan.count_{kind}", *arguments)
        bits = sum(read_back(totals, blocks))
    made = outputs(bits)
    launch(f"scan.scan_{kind}", *arguments, int(counted), *made)
    return read_back(totals, blocks)[0] if count and not counted else bits, made[-1]
