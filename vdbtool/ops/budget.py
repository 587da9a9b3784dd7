"""Refuse a grid that will not fit, before its memory is taken."""

from vdbtool.errors import TooLargeError
from vdbtool.grid.layout import GridType
from vdbtool.grid.plan import NodeCounts, level_starts
from vdbtool.kernels.backend import Backend
from vdbtool.wording import byte_size

_NOT_WORTH_ASKING = 64 << 20  # bytes; asking what is free takes longer than a small build's stage

#: The masks that count a grid's nodes take a fraction of its size. So counting goes on until the
#: grid is this many times too large, and most refusals can state its exact size.
_COUNT_ON = 8


def no_room(
    what: str, size: str, backend: Backend, remedy: str, limit: int | None = None
) -> TooLargeError:
    """The error for ``what``, which needs more memory than is free, or than a ``limit``."""
    room = byte_size(min(backend.free_memory(), limit or 2**63))
    cause = f"{what} would take {size}, and {room} of memory is available on {backend.name}"
    return TooLargeError(cause, remedy)


class MemoryBudget:
    """Refuses a grid before it is allocated. ``limit`` applies if it is less than what is free."""

    def __init__(
        self,
        backend: Backend,
        grid_type: GridType,
        limit: int | None = None,
        remedy: str = "use a larger voxel size",
        what: str = "the grid",
    ) -> None:
        self._backend, self._grid_type, self._limit = backend, grid_type, limit
        self._remedy, self._what = remedy, what

    def check_nodes(self, counts: NodeCounts) -> None:
        size = level_starts(self._grid_type, counts)[-1]
        if not self._fits(size // _COUNT_ON):
            raise self._refusal(f"at least {byte_size(size)}")

    def check_least(self, size: int) -> None:
        """For a size that is known only to be exceeded."""
        if not self._fits(size):
            raise self._refusal(f"at least {byte_size(size)}")

    def check_size(self, size: int) -> None:
        if not self._fits(size):
            raise self._refusal(byte_size(size))

    def _fits(self, size: int) -> bool:
        if self._limit is not None and size > self._limit:
            return False
        return size < _NOT_WORTH_ASKING or self._backend.has_room(size)

    def _refusal(self, size: str) -> TooLargeError:
        return no_room(self._what, size, self._backend, self._remedy, self._limit)
