"""The part of a grid that ``export`` or ``render`` is asked for."""

from functools import partial

from vdbtool.arrays import to_host
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.backend import Backend
from vdbtool.ops.conditions import parse_box
from vdbtool.ops.expression import parse_condition
from vdbtool.ops.filtering import filter_grid
from vdbtool.query.placement import WORTH_A_GPU, backend_for, run_placed


class GridFilter:
    """``--where`` and ``--crop``. They are parsed at once, so a mistake waits for no input."""

    def __init__(self, where: str | None, crop: str | None) -> None:
        self._where = None if where is None else parse_condition(where)
        self._crop = None if crop is None else parse_box(crop)

    def apply(self, grid: GridBuffer, device: str | None) -> GridBuffer:
        """The result is on the host, so that the caller chooses its device as for any grid."""
        backend = backend_for(grid, device, small=grid.counts.leaf < WORTH_A_GPU)
        return run_placed(partial(self._run, grid), backend, device)[0]

    def _run(self, grid: GridBuffer, backend: Backend) -> GridBuffer:
        kept = filter_grid(grid, backend, self._where, self._crop)
        return GridBuffer(to_host(kept.data), grid.source)
