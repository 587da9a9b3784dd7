"""The interface of the stage that turns a grid's values into triangles.

It works on *blocks* of 8³ voxels, placed and ordered as leaves are. ``around`` gives the block at
each offset of ``STENCIL``, or -1. A voxel owns the cube of which it is the least corner, and the
three edges that run from it to the next voxels. A vertex lies on an edge.
"""

from typing import NamedTuple, Protocol

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.transform import Transform

#: A vertex stays this share of its edge away from both ends, so that no two are in one place.
MARGIN = 2.0**-10
LEAST_HEIGHT, GREATEST_HEIGHT = 2.0**-126, 2.0**127


class Threshold(NamedTuple):
    """A value's *height* is ``sign * (value - iso)``, and is negative inside the solid."""

    iso: float
    sign: float
    empty: float  #: the height of what is inactive or NaN. If this is NaN, they are not known


class Blocks(NamedTuple):
    """The voxels near a surface. Without ``heights``, the inside is at -1 and the outside at 1."""

    inside: Array  #: (n, 8) uint64
    known: Array  #: (n, 8) uint64: the voxels at which an edge with a vertex may end
    heights: Array | None  #: (n + 1, 512) float32. The last row is for where there is no block


class Marks(NamedTuple):
    """Several masks for each block, with a bit for each vertex or triangle, in the mesh's order."""

    masks: Array  #: (k * n, 8) uint64
    starts: Array  #: (k * n + 1,) int64: the bits before each mask
    total: int


class Cubes(NamedTuple):
    """Where the surface passes."""

    cases: Array  #: (n, 512) uint8, as in ``cube_cases.py``; 0 for a cube with no triangles
    edges: Marks  #: for each axis, the edges that have a vertex
    triangles: Marks  #: for each k below ``MOST_TRIANGLES``, the cubes that have more than k


class Vertices(NamedTuple):
    positions: Array  #: (n, 3) float64, in world space
    normals: Array  #: (n, 3) float32, of length 1
    voxels: Array  #: (n, 3) int32: the inside end of each one's edge. Empty unless asked for


def vertex_matrices(transform: Transform) -> np.ndarray:
    """(2, 3, 4): what takes a position, and what takes a gradient's direction, to world space."""
    turn = transform.inverse.T / np.abs(transform.inverse).max()  # so that no square overflows
    parts = (transform.matrix, transform.origin), (turn, np.zeros(3))
    return np.stack([np.column_stack(part) for part in parts])


class MeshStage(Protocol):
    def read_blocks(
        self, grid: GridBuffer, origins: Array, threshold: Threshold | None
    ) -> Blocks: ...
    def find_cubes(self, blocks: Blocks, around: Array) -> Cubes: ...
    def place_vertices(
        self,
        blocks: Blocks,
        origins: Array,
        around: Array,
        edges: Marks,
        transform: Transform,
        with_voxels: bool,
    ) -> Vertices: ...
    def connect(self, cubes: Cubes, around: Array, mirrored: bool) -> Array: ...
