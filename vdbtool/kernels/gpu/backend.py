"""One GPU as a back end. ``cpu/backend.py`` says what each method does."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from vdbtool.arrays import Array, gpu_of
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.gpu import access, choose, leaves, lookup, march, measure, nodes, paint, reduce

# isort: split
from vdbtool.kernels.gpu import (
    adjacent,
    balls,
    beams,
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
from vdbtool.kernels.gpu.launch import synchronize
from vdbtool.kernels.gpu.staging import WORTH_STAGING, from_other_gpu, staged_copy

_LEAST_POOL = 256 << 20  # the kernels' tables and the transfer buffers, whatever the cloud's size


class GpuBackend(Backend):
    def __init__(self, number: int) -> None:
        self.name, self.is_gpu, self.xp = f"cuda:{number}", True, cupy
        self.tree, self.leaves, self.nodes, self.walk = tree, leaves, nodes, walk
        self.measure, self.sort, self.rows, self.reduce = measure, sort, rows, reduce
        self.lookup, self.sample, self.access, self.transfer = lookup, sample, access, transfer
        self.scene, self.march, self.paint, self.shade = scene, march, paint, shade
        self.table, self.choose, self.adjacent, self.balls = table, choose, adjacent, balls
        self.resample, self.mesh = resample, mesh
        self.raycast, self.nearest, self.beams = raycast, nearest, beams
        self._number, self._pool = number, cupy.get_default_memory_pool()

    def active(self) -> AbstractContextManager[object]:
        return cupy.cuda.Device(self._number)

    def asarray(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        if type(array) is cupy.ndarray and self._holds_as_it_is(array, dtype):
            return array
        if gpu_of(array) is None:
            host = np.ascontiguousarray(array, dtype)
            return cupy.asarray(host) if host.nbytes <= WORTH_STAGING else staged_copy(host)
        with self.active():
            local = array if gpu_of(array) == self._number else from_other_gpu(array)
            return cupy.ascontiguousarray(local, dtype)

    def _holds_as_it_is(self, array: Any, dtype: DTypeLike | None) -> bool:
        is_here = array.data.device_id == self._number
        return (
            is_here
            and array._c_contiguous
            and array.ndim
            and (dtype is None or array.dtype == dtype)
        )

    def synchronize(self) -> None:
        synchronize()

    def describe(self) -> dict[str, Any]:
        properties = cupy.cuda.runtime.getDeviceProperties(self._number)
        return {
            "device": self.name,
            "name": properties["name"].decode(),
            "total_bytes": properties["totalGlobalMem"],
            "compute_capability": f"{properties['major']}.{properties['minor']}",
        }

    def has_room(self, size: int) -> bool:
        return size <= self._pool.free_bytes() or size <= self.free_memory()  # asking is slow

    def free_memory(self) -> int:
        free = cupy.cuda.runtime.memGetInfo()[0] + self._pool.free_bytes()
        return min(free, (self._pool.get_limit() or 2**62) - self._pool.used_bytes())

    def release_memory(self) -> None:
        self._pool.free_all_blocks()

    @contextmanager
    def limited_to(self, size: int) -> Iterator[None]:
        before, wanted = self._pool.get_limit(), self._pool.used_bytes() + max(size, _LEAST_POOL)
        self._pool.set_limit(size=min(before or wanted, wanted))
        try:
            yield
        finally:
            self._pool.set_limit(size=before)

    def peak_bytes(self, work: Callable[[], object]) -> int:
        pool, used = self._pool, [self._pool.used_bytes()]

        class Watch(cupy.cuda.MemoryHook):
            def malloc_postprocess(self, **_: object) -> None:
                used.append(pool.used_bytes())

        with Watch():
            work()
        return max(used) - used[0]
