"""A pinhole camera, which stands where it is told to, or else where it sees the whole grid."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from vdbtool.arrays import Pair, ceil_div
from vdbtool.errors import UsageError
from vdbtool.grid.transform import Transform
from vdbtool.kernels.pixels import FAR, LENS, PROJECTION, RAYS
from vdbtool.render.camera import FILL, Camera, Direction, up_vector, voxel_width
from vdbtool.render.scene import Scene

Point: TypeAlias = tuple[float, float, float]

_FOV = 60  # degrees
_FARTHEST_EYE = 2.0**36  # voxels from the grid's origin; rays can start from 16 times as far
_NEAREST = 1e-4  # voxels: lines are cut off here, and a pixel is no narrower than it is here


class Pinhole(NamedTuple):
    """Has the methods of ``Camera``. Its axis goes through the middle of the picture."""

    width: int
    height: int
    eye: np.ndarray  #: in voxel coordinates
    matrix: np.ndarray  #: turns voxels from the eye into x to the right, y down, and depth
    focal: float  #: pixels
    up: np.ndarray  #: the world's up axis in the picture's axes
    focus: float  #: the depth at which ``voxel_pixels`` is measured

    @property
    def voxel_pixels(self) -> float:
        return voxel_width(self.matrix) * self.focal / self.focus

    def focused(self, depths: np.ndarray) -> "Pinhole":
        """The same camera with its focus at the middle one of some depths, if there are any."""
        return self._replace(focus=float(np.median(depths))) if len(depths) else self

    def rays(self, stride: int = 1) -> np.ndarray:
        """The march's ``RAYS``, through the centre of every ``stride``-th pixel."""
        right, down, _ = steps = np.linalg.inv(self.matrix).T
        corner = np.append((0.5 - self._middle) / self.focal, 1) @ steps
        start = [self.eye + 0.5, np.zeros(3), np.zeros(3)]
        direction = [corner, right * stride / self.focal, down * stride / self.focal]
        size = ceil_div(self.width, stride), ceil_div(self.height, stride)
        return np.array((start, direction, *size), RAYS)

    def lens(self) -> np.ndarray:
        return np.array((self._near / self.focal, 1 / self.focal, self._middle - 0.5), LENS)

    def projection(self, largest: float) -> np.ndarray:
        """The ``PROJECTION`` of the voxels that are so far as to be under ``largest`` pixels."""
        matrix = self.matrix + np.outer(np.append(self._middle / self.focal, 0), self.matrix[2])
        nearest = voxel_width(self.matrix) * self.focal / largest
        size = self.width, self.height
        return np.array((matrix, -matrix @ self.eye, 0, 1 / self.focal, nearest, size), PROJECTION)

    def voxel_pixels_at(self, ijk: np.ndarray) -> np.ndarray:
        depth = abs((ijk - self.eye) @ self.matrix[2])
        return voxel_width(self.matrix) * self.focal / np.maximum(depth, self._near)

    def lines(self, starts: np.ndarray, edge: np.ndarray) -> Pair:
        """Where lines begin in the picture and how far they go, but for any part behind the eye.

        Each is x, y and the inverse of depth, which unlike depth changes evenly along a line.
        """
        step = self.matrix @ edge
        ends = (np.stack([starts, starts + edge]) - self.eye) @ self.matrix.T
        ends = ends[:, ends[..., 2].max(axis=0) > self._near]
        behind = ends[..., 2] < self._near
        ends[behind] += (self._near - ends[behind][:, 2:]) / step[2] * step
        ends[behind, 2] = self._near
        xy, depth = ends[..., :2], ends[..., 2:]
        first, last = np.concatenate([self._middle + xy / depth * self.focal, 1 / depth], axis=2)
        return first, last - first

    def is_before(self, z: np.ndarray, depth: np.ndarray, slack: int) -> np.ndarray:
        return z * depth * (1 + slack / self.focal) > 1

    @property
    def _middle(self) -> np.ndarray:
        return np.array([self.width, self.height]) / 2

    @property
    def _near(self) -> float:
        return _NEAREST * voxel_width(self.matrix)


AnyCamera: TypeAlias = Camera | Pinhole


def check(
    eye: Point | None, look_at: Point | None, view: Direction | None, fov: float | None
) -> None:
    for name, point in (("eye", eye), ("look_at", look_at)):
        if point is not None and not np.isfinite(point).all():
            raise UsageError(f"`{name}=` needs three finite numbers, not {point}")
    if look_at is not None:
        if eye is None:
            raise UsageError("`look_at=` needs a place to look from", "give `eye=` too")
        if view is not None:
            raise UsageError("`look_at=` and `view=` both give the direction", "use one of them")
        if look_at == eye:
            raise UsageError("`look_at=` is the same point as `eye=`, so it gives no direction")
    if fov is not None and not 1 <= fov <= 170:
        raise UsageError(f"the field of view must be from 1 to 170 degrees, not {fov:g}")


def focal_length(size: tuple[int, int], fov: float | None) -> float:
    """In pixels, for ``fov`` degrees across the longer side."""
    return max(size) / 2 / math.tan(math.radians(fov or _FOV) / 2)


def eye_in_voxels(eye: Point, transform: Transform) -> np.ndarray:
    with np.errstate(all="ignore"):
        [index] = transform.to_index(np.array([eye], float))
    if not (abs(index) <= _FARTHEST_EYE).all():
        raise UsageError("`eye=` is over 2^36 voxels from the grid's origin", "move it nearer")
    return index


def view_from(
    eye: Point, look_at: Point | None, box: np.ndarray, transform: Transform, up: str
) -> Direction:
    """The direction to the eye from ``look_at``, or else from the middle of a box of voxels.

    Inside the box, as in a room, that view is level.
    """
    x, y, z = np.subtract(eye, look_at or transform.to_world(box.mean(axis=0)[None])[0])
    index = eye_in_voxels(eye, transform)
    if look_at is None and ((index >= box[0] - 0.5) & (index <= box[1] + 0.5)).all():
        x, y, z = np.where(up_vector(up), 0, (x, y, z))
        if math.hypot(x, y, z) < voxel_width(transform.matrix):
            return "front"
    return x, y, z


def framing_eye(
    scene: Scene, transform: Transform, axes: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """The nearest place, in voxels, from which the scene fits in the picture.

    ``slopes`` are those of the rays at the picture's right and bottom edges. Each side of that
    pyramid is pushed up to the scene, and the eye is where opposite sides meet.
    """
    matrix, slopes = axes @ transform.matrix, slopes * FILL
    matrix /= np.abs(matrix).max()
    tilt = np.outer(np.append(slopes, 0), matrix[2])
    low, high = scene.extent(matrix + tilt)[0, :2], scene.extent(matrix - tilt)[1, :2]
    return np.linalg.solve(matrix, np.append((low + high) / 2, ((low - high) / 2 / slopes).min()))


def place(
    eye: np.ndarray,
    axes: np.ndarray,
    up: str,
    box: np.ndarray,
    transform: Transform,
    size: tuple[int, int],
    focal: float,
) -> Pinhole:
    """A camera whose unit of depth is about a pixel at the far end of a box of voxels."""
    matrix = axes @ transform.matrix
    matrix /= np.abs(matrix).max()
    farthest = (abs(box - eye).max(axis=0) + 0.5) @ np.linalg.norm(matrix, axis=0)
    deepest = min(focal, float(FAR) / 100)
    matrix *= deepest / farthest
    return Pinhole(*size, eye, matrix, focal, axes @ up_vector(up), focus=deepest)
