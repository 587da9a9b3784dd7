"""The first thing that each ray hits in a grid, as in ``cuda/tracer.cuh``."""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.cpu.crossing import Crossings
from vdbtool.kernels.cpu.occupancy import occupancy_of
from vdbtool.kernels.cpu.traversal import Traversal

BATCH = 1 << 16  #: rays that go in step; with fewer, threads wait for the GIL


class Tracer:
    """Finds the first active voxel, or with ``level_set`` the first zero in one."""

    def __init__(self, grid: GridBuffer, level_set: bool) -> None:
        self._grid, self._level_set, self._occupancy = grid, level_set, occupancy_of(grid)

    def trace(self, rays: Traversal) -> tuple[Array, Array, Array]:
        """The rows of the rays that hit, their (n, 3) voxels, and their times."""
        crossings = Crossings(self._grid, rays) if self._level_set else None
        found = [(rays.rows[:0], np.empty((0, 3), np.int32), rays.t[:0])]
        while len(rays):
            ijk = rays.voxels()
            active, last = self._occupancy.find(ijk)
            following, hit = rays.leaves(ijk, last), np.flatnonzero(active)
            if crossings:
                crossed, following[hit] = crossings.follow(hit, ijk[:, hit])
                hit = hit[crossed]
            found.append((rays.rows[hit], ijk[:, hit].T, (following if crossings else rays.t)[hit]))
            following[hit] = np.inf
            rays.t = following
            rays.drop_ended()
        rows, ijk, t = map(np.concatenate, zip(*found, strict=True))
        return rows, ijk, t
