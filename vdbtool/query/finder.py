"""What casting rays and finding nearest voxels share: their options, and their answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from vdbtool.arrays import Array
from vdbtool.errors import UsageError
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.reaching import Reached, misses
from vdbtool.kernels.walk import Walk
from vdbtool.query.probe import pick_channels


@dataclass(frozen=True, eq=False)
class Hit:
    """A row for each ray or position, in world space. After the colon is what a miss has."""

    hit: Array  #: bool
    distance: Array  #: float64: infinity
    ijk: Array  #: (n, 3) int32: all -2^31
    position: Array  #: (n, 3) float64: NaN
    value: Array  #: the voxel's, as ``probe`` gives it: the background
    channels: Mapping[str, Array]  #: likewise


class Finder(ABC):
    """Checked options for asking one grid, batch after batch, on one back end."""

    WIDTH: ClassVar[int]  #: the numbers in a question

    def __init__(
        self,
        grid: GridBuffer,
        backend: Backend,
        *,
        max_distance: float | None = None,
        channels: Sequence[str] | None = None,
    ) -> None:
        self.max_distance = math.inf if max_distance is None else max_distance
        if not self.max_distance >= 0:
            raise UsageError(f"`max_distance=` must be 0 or more, not {max_distance:g}")
        self.backend, self.channels = backend, pick_channels(grid, channels)
        with backend.active():
            self.grid = grid.moved(backend.asarray)
            self.box = active_box(self.grid, backend)

    @abstractmethod
    def answer(self, rows: Array, home: Backend) -> Hit:
        """The answers to (n, ``WIDTH``) numbers, as arrays on ``home``."""

    def _misses(self, count: int) -> Reached:
        """What a grid with no active voxel answers."""
        return Reached(*map(self.backend.asarray, misses(self.grid, count)))

    def _with_channels(self, reached: Reached, home: Backend) -> Hit:
        take = self.backend.lookup.take_rows
        with self.backend.active():
            taken = {each.name: take(self.grid, each, reached.value) for each in self.channels}
        with home.active():
            hit, distance, ijk, position, value = map(home.asarray, reached)
            channels = {name: home.asarray(rows) for name, rows in taken.items()}
        return Hit(hit, distance, ijk, position, value, channels)


_boxes: WeakKeyDictionary[GridBuffer, np.ndarray | None] = WeakKeyDictionary()


def active_box(grid: GridBuffer, backend: Backend) -> np.ndarray | None:
    """(2, 3) int32, inclusive, or None for an empty grid. A file's own box is not trusted.

    Finding it follows every offset, so a damaged grid is refused here and not answered as empty.
    """
    if grid not in _boxes:
        grid.check_inverse()
        built = grid.as_built and grid.header["active_voxels"]
        _boxes[grid] = grid.root["box"].copy() if built else _measured_box(Walk(grid, backend))
    return _boxes[grid]


def _measured_box(walk: Walk) -> np.ndarray | None:
    ranges, corners = walk.backend.measure.ranges, []
    if walk.leaves.voxel_count:  # an empty leaf's box is inside out, and widens nothing
        least, greatest = ranges(walk.leaf_boxes().reshape(-1, 6))
        corners += [least[:3], greatest[3:]]
    for tiles in walk.tiles():
        least, greatest = ranges(tiles.ijk)
        corners += [least, greatest + (tiles.span - 1)]
    return np.array([np.min(corners, 0), np.max(corners, 0)], np.int32) if corners else None
