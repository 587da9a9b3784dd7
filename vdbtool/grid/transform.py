"""The map between world positions and voxels, and the one rule that picks a position's voxel.

    ijk = floor((p - origin) * (1 / voxel_size) + 0.5)      float64, no fused multiply-add

So voxel ``ijk`` is centred on ``origin + ijk * voxel_size``, and a position on a face belongs to
the voxel above it. ``kernels/cuda/transform.cuh`` is the same rule in CUDA.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import TypeAlias

import numpy as np

#: The edge of a cube, or a length for each axis.
VoxelSize: TypeAlias = float | tuple[float, ...]

_CORNERS = np.array(list(product((0, 1), repeat=3)))


def edges(size: VoxelSize) -> tuple[float, ...]:
    """A voxel's length along each axis."""
    return size if isinstance(size, tuple) else (size, size, size)


def simplest(size: VoxelSize) -> VoxelSize:
    """One number if the voxel is a cube, and otherwise three."""
    x, y, z = map(float, edges(size))
    return x if x == y == z else (x, y, z)


def size_text(size: VoxelSize) -> str:
    """A voxel size as ``--voxel-size`` takes it."""
    size = simplest(size)
    return ",".join(f"{edge:g}" for edge in size) if isinstance(size, tuple) else f"{size:g}"


def nearest_voxel(index: np.ndarray) -> np.ndarray:
    """Round float64 index-space coordinates to their voxel, still as float64."""
    return np.floor(index + 0.5)


@dataclass(frozen=True, eq=False)
class Transform:
    """``world = matrix @ ijk + origin``. Grids that we build have axis-aligned voxels."""

    matrix: np.ndarray
    inverse: np.ndarray
    origin: np.ndarray

    @staticmethod
    def aligned(voxel_size: VoxelSize, origin: Sequence[float] = (0, 0, 0)) -> "Transform":
        """Voxels whose edges run along the axes."""
        return _aligned(struct.pack("6d", *edges(voxel_size), *origin))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Transform) and self._bytes == other._bytes

    def __hash__(self) -> int:
        return hash(self._bytes)

    @cached_property
    def _bytes(self) -> bytes:
        return self.matrix.tobytes() + self.inverse.tobytes() + self.origin.tobytes()

    @property
    def axis_aligned(self) -> bool:
        return bool(np.count_nonzero(self.matrix) == np.count_nonzero(self.matrix.diagonal()))

    @property
    def voxel_size(self) -> np.ndarray:
        """The length of a voxel's three edges."""
        return np.hypot.reduce(self.matrix, axis=0)

    @property
    def affine(self) -> np.ndarray:
        """The 3 x 4 matrix from voxels to the world, whose last column is the origin."""
        return np.column_stack([self.matrix, self.origin])

    def describe(self) -> str:
        """In full, so that two which differ read differently."""
        origin, sizes = (
            [*map(repr, (v + 0.0).tolist())] for v in (self.origin, self.matrix.diagonal())
        )
        at = f"at origin {','.join(origin)}"
        if not self.axis_aligned:
            return f"matrix {(self.matrix + 0.0).tolist()} {at}"
        return f"voxel size {','.join(sizes if len({*sizes}) > 1 else sizes[:1])} {at}"

    def to_index(self, xyz: np.ndarray) -> np.ndarray:
        """Fractional voxel coordinates of (n, 3) world positions, on their device."""
        inverse, origin = (np.asarray(part, like=xyz) for part in (self.inverse, self.origin))
        return self._apply(inverse, xyz - origin)

    def to_world(self, ijk: np.ndarray) -> np.ndarray:
        """World positions of (n, 3) voxel coordinates, on the device that holds those."""
        matrix, origin = (np.asarray(part, like=ijk) for part in (self.matrix, self.origin))
        return self._apply(matrix, ijk.astype(np.float64, copy=False)) + origin

    def world_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The (2, 3) world box around the index-space box from ``low`` to ``high``."""
        corners = self.to_world(np.where(_CORNERS, high, low))
        return np.stack([corners.min(axis=0), corners.max(axis=0)])

    def _apply(self, matrix: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Products summed from left to right: ``@`` would leave the rounding to BLAS."""
        if self.axis_aligned:
            return v * matrix.diagonal()
        return v[:, :1] * matrix[:, 0] + v[:, 1:2] * matrix[:, 1] + v[:, 2:] * matrix[:, 2]


@lru_cache(64)  # by bytes, since an origin of -0.0 is stored as that
def _aligned(numbers: bytes) -> Transform:
    size, origin = np.frombuffer(numbers).reshape(2, 3)
    return Transform(np.diag(size), np.diag(1 / size), origin)


INDEX_SPACE = Transform.aligned(1.0)
