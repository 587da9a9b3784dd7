"""The part of a grid that ``export`` or ``render`` is asked for."""

from contextlib import suppress

from vdbtool.arrays import to_host
from vdbtool.errors import TooLargeError
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import select
from vdbtool.ops.conditions import parse_box
from vdbtool.ops.expression import parse_condition
from vdbtool.ops.filtering import filter_grid
from vdbtool.query.placement import backend_for

_WORTH_A_GPU = 100_000  # leaves


class GridFilter:
    """``--where`` and ``--crop``. They are parsed at once, so a mistake waits for no input."""

    def __init__(self, where: str | None, crop: str | None) -> None:
        self._where = None if where is None else parse_condition(where)
        self._crop = None if crop is None else parse_box(crop)

    def apply(self, grid: GridBuffer, device: str | None) -> GridBuffer:
        """The result is on the host, so that the caller chooses its device as for any grid."""
        required = select(device, small=True)
        preferred = backend_for(grid, device, small=grid.counts.leaf < _WORTH_A_GPU)
        if preferred is not required:
            with suppress(MemoryError, TooLargeError):
                return self._run(grid, preferred)
        return self._run(grid, required)

    def _run(self, grid: GridBuffer, backend: Backend) -> GridBuffer:
        with backend.active():
            kept = filter_grid(grid, backend, self._where, self._crop)
            return GridBuffer(to_host(kept.data), grid.source)
