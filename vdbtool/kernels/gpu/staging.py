"""Arrays to the current GPU. A large one goes through a few small pinned buffers.

Pageable memory crosses the bus at an eighth of its speed, and to pin all of it takes longer still.
"""

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.gpu.launch import synchronize
from vdbtool.threads import blocks, in_threads, thread_count

_STAGE_BYTES = 2 << 20
WORTH_STAGING = 16 << 20  # bytes. CuPy pins a whole copy, which takes 0.5 ms a megabyte


def pinned(size: int) -> np.ndarray:
    """Bytes of page-locked host memory."""
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)


def staged_copy(host: np.ndarray, out: Array | None = None) -> cupy.ndarray:
    """A contiguous array on the current GPU. Threads share a mapped file's page faults too."""
    copy: cupy.ndarray = cupy.empty(host.shape, host.dtype) if out is None else out
    source = host.reshape(-1).view(np.uint8)
    spans, threads = blocks(len(source), _STAGE_BYTES), thread_count()
    gpu = cupy.cuda.runtime.getDevice()
    synchronize()  # earlier work may still use this pooled memory

    def carry(first: int) -> None:
        with cupy.cuda.Device(gpu), cupy.cuda.Stream(non_blocking=True) as stream:
            stage = pinned(_STAGE_BYTES)
            for span in spans[first::threads]:
                size = span.stop - span.start
                stage[:size] = source[span]
                (copy.data + span.start).copy_from_host_async(stage.ctypes.data, size)
                stream.synchronize()

    in_threads(carry, range(threads))
    return copy


def from_other_gpu(array: cupy.ndarray) -> cupy.ndarray:
    """A contiguous copy on the current GPU. CuPy's own copy orders neither GPU after the other."""
    with array.device:
        source = cupy.ascontiguousarray(array)
        synchronize()
    copy = source.copy()
    synchronize()  # before ``source`` goes back to its own GPU's pool
    return copy
