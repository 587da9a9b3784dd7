"""The memory and the workers that a job may use, and how many points that is."""

import re
from dataclasses import dataclass
from functools import cached_property

from vdbtool.builder.channel_specs import COUNT
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import UsageError
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU

LEAST_LIMIT = 10**6
_SURELY_FREE = 64 << 20  # asking takes longer than a build of this size
_WIDE_ROW = 64  # bytes: a channel of so many attributes is joined in one more copy
_SPARE = 0.8  # of what is free: the rest is for the page cache and for other programs


@dataclass(frozen=True)
class Resources:
    """What the user has given a job."""

    memory_limit: int | None = None  #: None: what is free
    workers: int | None = None  #: to start on this machine
    scheduler: str | None = None  #: the address of a running Dask scheduler
    device: str | None = None  #: as it was asked for, since a scheduler's workers choose their own

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise UsageError("give only one of --workers and --scheduler")
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"--workers must be at least 1, not {self.workers}")

    @property
    def on_cluster(self) -> bool:
        return self.workers is not None or self.scheduler is not None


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
    ordered |= options.points_per_voxel is not None or options.is_surface
    copies = 3 if options.channels and row_bytes > _WIDE_ROW else 2
    if backend.is_gpu:
        return copies * row_bytes + (32 if ordered else 12)
    return copies * row_bytes + (64 if ordered else 48)


class MemoryLimits:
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
        host = int(_SPARE * CPU.free_memory())
        return max(LEAST_LIMIT, min(self._free_at_first, host, self.limit or host))

    @cached_property
    def _free_at_first(self) -> int:
        return int(_SPARE * self._backend.free_memory())
