"""What the stage that follows rays from a sensor to its points is given, and what it finds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import Leaves

#: The voxels that a ray may advance along any one axis, after it has been cut.
LONGEST_RAY = 1 << 16

#: Raises if there is no room for a map of so many nodes and voxels.
MapCheck = Callable[[NodeCounts, int], None]


class Sweep(NamedTuple):
    """Points that were measured from one place."""

    sensor: np.ndarray  #: (3,) float64, in the world, on the host
    xyz: Array
    name: str = ""  #: of their file


class Traffic(NamedTuple):
    """The voxels that some rays met."""

    leaves: Leaves
    #: (1 + voxels, 2) uint32: zeros, then the rays that reached a point in each and that passed it.
    counts: Array
    points: int = 0  #: the rays that reached their points
    dropped: int = 0  #: the points that are not finite

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes + sum(array.nbytes for array in self.leaves[:3])


class BeamsStage(Protocol):
    def follow(
        self, sweep: Sweep, transform: Transform, max_range: float, check: MapCheck
    ) -> Iterator[Traffic]: ...
