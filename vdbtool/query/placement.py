"""Where ``auto`` runs a job that takes a whole grid: on the GPU if that pays, and the grid fits."""

from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU, select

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


def leaf_voxels(grid: GridBuffer) -> int:
    """About how many active voxels the leaves hold, from the header alone."""
    return min(int(grid.header["active_voxels"]), grid.counts.leaf * LEAF.slots)
