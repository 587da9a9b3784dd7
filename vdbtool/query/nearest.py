"""The active voxel that is nearest to each of many positions."""

from weakref import WeakKeyDictionary

from vdbtool.arrays import Array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.nearness import Hierarchy, Metric
from vdbtool.query.finder import Finder, Hit
from vdbtool.query.hierarchy import hierarchy_of
from vdbtool.query.probe import number_rows

_prepared: WeakKeyDictionary[GridBuffer, tuple[Hierarchy, Metric]] = WeakKeyDictionary()


class NearestFinder(Finder):
    """A question is a position. One that is not finite is a miss."""

    WIDTH = 3

    def answer(self, rows: Array, home: Backend) -> Hit:
        grid, backend = self.grid, self.backend
        with backend.active():
            positions = number_rows(rows, backend)
            if self.box is None:
                return self._with_channels(self._misses(len(positions)), home)
            if grid not in _prepared:
                prepared = hierarchy_of(grid, backend), Metric.of(grid.transform)
                backend.synchronize()  # since any stream may use it from now on
                _prepared.setdefault(grid, prepared)
            reached = backend.nearest.find(grid, *_prepared[grid], positions, self.max_distance)
        return self._with_channels(reached, home)
