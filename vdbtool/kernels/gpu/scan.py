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
    if count > _SHORT:
        arguments = blocks * BLOCK, items, count, stretch, (totals := cupy.empty(blocks, np.uint32))
        launch(f"scan.count_{kind}", *arguments)
        made = outputs(bits := sum(read_back(totals, blocks)))
        launch(f"scan.scan_{kind}", *arguments, 1, *made)
        return bits, made[-1]
    total, made = cupy.cuda.alloc_pinned_memory(4), outputs(8 * items.nbytes)  # no copy is needed
    launch(f"scan.scan_{kind}", blocks * BLOCK, items, count, stretch, total.ptr, 0, *made)
    cupy.cuda.get_current_stream().synchronize()
    return int(np.frombuffer(total, np.uint32, 1)[0]) if count else 0, made[-1]
