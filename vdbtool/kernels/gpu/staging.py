"""A large array to the device, through a few small pinned buffers.

Pageable memory crosses the bus at an eighth of its speed, and to pin all of it takes longer still.
"""

import cupy
import numpy as np

from vdbtool.threads import blocks, in_threads, thread_count

_STAGE_BYTES = 2 << 20


def staged_copy(host: np.ndarray) -> cupy.ndarray:
    """A contiguous array on the current GPU. Threads share a mapped file's page faults too."""
    copy, source = cupy.empty(host.shape, host.dtype), host.reshape(-1).view(np.uint8)
    spans, threads = blocks(len(source), _STAGE_BYTES), thread_count()
    gpu = cupy.cuda.runtime.getDevice()
    cupy.cuda.get_current_stream().synchronize()  # earlier work may still use this pooled memory

    def carry(first: int) -> None:
        with cupy.cuda.Device(gpu), cupy.cuda.Stream(non_blocking=True) as stream:
            stage = np.frombuffer(
                cupy.cuda.alloc_pinned_memory(_STAGE_BYTES), np.uint8, _STAGE_BYTES
            )
            for span in spans[first::threads]:
                size = span.stop - span.start
                stage[:size] = source[span]
                (copy.data + span.start).copy_from_host_async(stage.ctypes.data, size)
                stream.synchronize()

    in_threads(carry, range(threads))
    return copy
