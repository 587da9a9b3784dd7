"""What the search for nearest voxels is given: a grid's metric, and a hierarchy of its boxes."""

from typing import NamedTuple, Protocol

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.transform import Transform
from vdbtool.kernels.reaching import Reached

_ROUNDING = 2.0**-48  # the cosine that a rotation's own rounding may leave between two axes


class Metric(NamedTuple):
    """A step ``v`` between voxels is ``unit * sqrt(v @ products @ v)`` long in the world."""

    products: np.ndarray  #: (3, 3). The identity for cubes, so that a tie there is exact
    curvature: np.ndarray  #: (3,): ``v @ products @ v`` is at least ``curvature @ v**2``
    unit: float

    @staticmethod
    def of(transform: Transform) -> "Metric":
        unit = float(np.abs(transform.matrix).max(axis=0).min())
        edges = transform.matrix / unit
        products = (edges[:, :, None] * edges[:, None]).sum(axis=0)
        squares = products.diagonal()
        cosines = products / np.sqrt(np.outer(squares, squares))
        if np.abs(cosines - np.eye(3)).max() <= _ROUNDING:
            return Metric(np.diag(squares), squares, unit)
        return Metric(products, max(np.linalg.eigvalsh(cosines)[0], 2.0**-60) * squares, unit)

    @property
    def is_skewed(self) -> bool:
        """Whether a voxel's edges are not at right angles."""
        return bool(np.count_nonzero(self.products) > 3)


class Hierarchy(NamedTuple):
    """Nodes, level by level: first the cells, which are leaves and active tiles; last the root."""

    boxes: Array  #: (nodes, 6) int32: the least and the greatest active voxel of each
    leaves: Array  #: int64, for each cell: a leaf's offset in the grid, or 0 for a tile
    starts: Array  #: int64: the first child of each node that is not a cell, and then the root


class NearestStage(Protocol):
    #: A node has at most so many children along each axis.
    WIDTH: int

    def morton_keys(self, boxes: Array) -> Array: ...
    def enclose(self, boxes: Array, starts: Array) -> Array: ...
    def find(
        self,
        grid: GridBuffer,
        hierarchy: Hierarchy,
        metric: Metric,
        positions: Array,
        max_distance: float,
    ) -> Reached: ...
