"""Where ``auto`` runs a job that takes a whole grid: on the GPU if that pays, and the grid fits."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from vdbtool.errors import TooLargeError
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU, select

_T = TypeVar("_T")
#: Leaves that an operation takes or makes. The CPU is done with fewer about when CUDA has started.
WORTH_A_GPU = 100_000
_NODE_BYTES = 16_384, 2048, 320  # that a walk holds for an upper node, a lower node and a leaf


def backend_for(
    grid: GridBuffer, device: str | None, *, small: bool = False, scratch: int = 0
) -> Backend:
    """The back end for a job that needs the grid, its walk and ``scratch`` more bytes.

    A ``small`` job ends on the CPU before CUDA would have started. A named device is obeyed.
    """
    required = select(device, like=grid.data, small=True)
    if small or required.is_gpu:
        return required
    if not (preferred := select(device)).is_gpu:
        return preferred
    walk = sum(count * size for count, size in zip(grid.counts, _NODE_BYTES, strict=True))
    with preferred.active():
        return preferred if preferred.has_room(len(grid.data) + walk + scratch) else CPU


def run_placed(
    work: Callable[[Backend], _T], backend: Backend, device: str | None
) -> tuple[_T, Backend]:
    """``work(backend)`` and where it ran: on the CPU after all, if ``auto``'s GPU had no room."""
    if backend is not (required := select(device, small=True)):
        with suppress(MemoryError, TooLargeError), backend.active():
            return work(backend), backend
    with required.active():
        return work(required), required


def leaf_voxels(grid: GridBuffer) -> int:
    """About how many active voxels the leaves hold, from the header alone."""
    return min(int(grid.header["active_voxels"]), grid.counts.leaf * LEAF.slots)
