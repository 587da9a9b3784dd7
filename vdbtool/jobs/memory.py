"""How much memory a job may use, and how many points that is."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from vdbtool.builder.channel_specs import COUNT
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import UsageError
from vdbtool.kernels.device import Backend, free_host_memory

LEAST_LIMIT = 10**6
_SURELY_FREE = 64 << 20  # asking takes longer than a build of this size
_LEAST_POOL = 256 << 20  # the kernels' tables and the transfer buffers, whatever the cloud's size
_SPARE = 0.8  # of what is free: the rest is for the page cache and for other programs


def parse_limit(text: str | None) -> int | None:
    """Bytes, from ``4GB``, ``512M``, ``1.5GiB`` or a plain number."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?|\.\d+) *(?:([kmgt])(i?))?b?", text.strip().lower())
    if match:
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
        if size >= LEAST_LIMIT:
            return int(size)
    raise UsageError(f"--memory-limit needs a size of at least 1MB, such as 4GB, not {text!r}")


def point_bytes(row_bytes: int, options: BuildOptions, backend: Backend) -> int:
    """The working memory for each point of a batch: its row, a copy of that, and its keys."""
    ordered = options.grid_type == "points" or any(c.source != COUNT for c in options.channels)
    ordered |= options.points_per_voxel is not None
    if backend.is_gpu:
        return 2 * row_bytes + (32 if ordered else 12)
    return 2 * row_bytes + (64 if ordered else 48)


def free_memory(backend: Backend) -> int:
    """What a job may take on the device, or on the host if it runs there."""
    free = backend.free_memory()
    if backend.is_gpu:
        pool = backend.xp.get_default_memory_pool()
        free = min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free
    return int(_SPARE * free)


class Memory:
    """``limit`` holds for the host and for the device, each by itself."""

    def __init__(self, backend: Backend, limit: int | None) -> None:
        self._backend, self.limit = backend, limit

    def holds(self, size: int) -> bool:
        """Whether the back end has room for so many bytes."""
        if self.limit is not None and size > self.limit:
            return False
        return size <= _SURELY_FREE or size <= self._free_at_first

    def for_parts(self) -> int:
        """The bytes that both the host and the device can give."""
        host = int(_SPARE * free_host_memory())
        return max(LEAST_LIMIT, min(self._free_at_first, host, self.limit or host))

    @cached_property
    def _free_at_first(self) -> int:
        return free_memory(self._backend)

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """CuPy keeps the blocks that are freed. At a limit, it gives them back before it fails."""
        if self.limit is None or not self._backend.is_gpu:
            yield
            return
        pool = self._backend.xp.get_default_memory_pool()
        before = pool.get_limit()
        pool.set_limit(size=min(before or 2**62, pool.used_bytes() + max(self.limit, _LEAST_POOL)))
        try:
            yield
        finally:
            pool.set_limit(size=before)
