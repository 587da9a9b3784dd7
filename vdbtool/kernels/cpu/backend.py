"""The CPU as a back end."""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vdbtool.arrays import Array, to_host
from vdbtool.kernels.backend import Backend, HostNodesStage
from vdbtool.kernels.cpu import access, choose, leaves, lookup, march, measure, nodes, paint, reduce

# isort: split
from vdbtool.kernels.cpu import (
    adjacent,
    balls,
    beams,
    memory,
    mesh,
    nearest,
    raycast,
    resample,
    rows,
    sample,
    scene,
    shade,
    sort,
    table,
    transfer,
    tree,
    walk,
)
from vdbtool.threads import thread_count


class CpuBackend(Backend):
    nodes: HostNodesStage

    def __init__(self) -> None:
        self.name, self.is_gpu, self.xp = "cpu", False, np
        self.tree, self.leaves, self.nodes, self.walk = tree, leaves, nodes, walk
        self.measure, self.sort, self.rows, self.reduce = measure, sort, rows, reduce
        self.lookup, self.sample, self.access, self.transfer = lookup, sample, access, transfer
        self.scene, self.march, self.paint, self.shade = scene, march, paint, shade
        self.table, self.choose, self.adjacent, self.balls = table, choose, adjacent, balls
        self.resample, self.mesh = resample, mesh
        self.raycast, self.nearest, self.beams = raycast, nearest, beams

    def active(self) -> AbstractContextManager[object]:
        """Make this the current device for a ``with`` block."""
        return nullcontext()

    def asarray(self, array: ArrayLike, dtype: DTypeLike | None = None) -> Array:
        """``array`` here and contiguous, copied only if it must be."""
        return np.ascontiguousarray(to_host(array), dtype)

    def synchronize(self) -> None:
        """Wait for the work that has been started."""

    def describe(self) -> dict[str, Any]:
        """The device's ``name``, and what else ``vdbtool devices`` says of it."""
        name = f"{platform.machine()} CPU, {thread_count()} threads"
        return {"name": name, "threads": thread_count(), "free_bytes": self.free_memory()}

    def has_room(self, size: int) -> bool:
        return size <= self.free_memory()

    def free_memory(self) -> int:
        """The bytes that can still be allocated."""
        return memory.free_memory()

    def release_memory(self) -> None:
        """Give back what freed arrays still hold. NumPy keeps nothing."""

    def limited_to(self, size: int) -> AbstractContextManager[object]:
        """Keep freed arrays from piling up beyond ``size`` more bytes, for a ``with`` block."""
        return nullcontext()

    def peak_bytes(self, work: Callable[[], object]) -> int:
        """The most array memory that ``work`` held at once, its result included."""
        import tracemalloc

        tracemalloc.start()
        try:
            work()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
