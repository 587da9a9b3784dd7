"""The first thing that each of many rays hits."""

from vdbtool.arrays import Array
from vdbtool.errors import UsageError
from vdbtool.grid.columns import is_level_set
from vdbtool.kernels.backend import Backend
from vdbtool.query.finder import Finder, Hit
from vdbtool.query.probe import number_rows


class Raycaster(Finder):
    """A question is an origin and a direction. One that is not finite or has none is a miss."""

    WIDTH = 6

    def answer(self, rows: Array, home: Backend) -> Hit:
        with self.backend.active():
            rays = number_rows(rows, self.backend, "ray", self.WIDTH)
        return self.cast(rays[:, :3], rays[:, 3:], home)

    def cast(self, origins: Array, directions: Array, home: Backend) -> Hit:
        """Likewise, from (n, 3) of each. One origin, or one direction, serves all the rays."""
        backend = self.backend
        with backend.active():
            origins = number_rows(origins, backend, "origin")
            directions = number_rows(directions, backend, "direction")
            count = len(directions if len(origins) == 1 else origins)
            if len(directions) not in (1, count):
                cause = f"there are {count:,} origins and {len(directions):,} directions"
                raise UsageError(cause, "give as many of each, or just one of either")
            if self.box is None:
                return self._with_channels(self._misses(count), home)
            origins, directions = (self._repeated(rows, count) for rows in (origins, directions))
            how = self.max_distance, is_level_set(self.grid)
            reached = backend.raycast.cast(self.grid, self.box, origins, directions, *how)
        return self._with_channels(reached, home)

    def _repeated(self, rows: Array, count: int) -> Array:
        return self.backend.asarray(self.backend.xp.broadcast_to(rows, (count, 3)))
