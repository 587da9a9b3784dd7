"""An orthographic camera that frames a grid by itself.

With parallel rays a voxel has one size all over the picture, and a view from the top is a map.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from vdbtool.arrays import Pair
from vdbtool.errors import UsageError, check_choice
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.transform import Transform
from vdbtool.kernels.pixels import LENS, PROJECTION, RAYS
from vdbtool.render.scene import Scene

Direction: TypeAlias = str | tuple[float, float, float]

UP_AXES = ("x", "y", "z", "-x", "-y", "-z")

#: Degrees around the up axis, and above the horizon.
VIEWS = {"front": (0, 0), "right": (90, 0), "back": (180, 0), "left": (-90, 0)}
VIEWS |= {"top": (0, 90), "bottom": (0, -90)}
_OBJECT_VIEW, _GROUND_VIEW = (22, 16), (28, 34)
_FLAT = 0.4  # a cloud this much lower than it is wide is ground, and z is up
FILL = 0.9  #: the share of the viewport that a framed grid takes


class Camera(NamedTuple):
    """Maps voxel coordinates to pixels: x to the right, y down, and depth away from the eye."""

    width: int
    height: int
    matrix: np.ndarray
    offset: np.ndarray
    up: np.ndarray  #: the world's up axis in the picture's axes

    def project(self, ijk: np.ndarray) -> np.ndarray:
        return ijk @ self.matrix.T + self.offset

    @property
    def voxel_pixels(self) -> float:
        return voxel_width(self.matrix)

    def rays(self) -> np.ndarray:
        """The march's ``RAYS``, through the pixels' centres."""
        right, down, deeper = steps = np.linalg.inv(self.matrix).T  # by a pixel each
        corner = (np.array([0.5, 0.5, 0]) - self.offset) @ steps + 0.5
        direction = [deeper, np.zeros(3), np.zeros(3)]
        return np.array(([corner, right, down], direction, self.width, self.height), RAYS)

    def lens(self) -> np.ndarray:
        return np.array((1, 0, (0, 0)), LENS)

    def projection(self, largest: float) -> np.ndarray | None:
        """The ``PROJECTION`` of voxels under ``largest`` pixels wide, if there can be any."""
        if self.voxel_pixels >= largest:
            return None
        return np.array((self.matrix, self.offset, 1, 0, 0, (self.width, self.height)), PROJECTION)

    def voxel_pixels_at(self, ijk: np.ndarray) -> np.ndarray:
        return np.full(len(ijk), self.voxel_pixels)

    def lines(self, starts: np.ndarray, edge: np.ndarray) -> Pair:
        """Where lines begin in the picture and how far they go, each as x, y and depth."""
        return self.project(starts), np.tile(self.matrix @ edge, (len(starts), 1))

    def is_before(self, z: np.ndarray, depth: np.ndarray, slack: int) -> np.ndarray:
        """Whether points of ``lines`` are less than ``slack`` pixels behind ``depth``."""
        return z < depth + slack


def voxel_width(matrix: np.ndarray) -> float:
    """A voxel's middle edge, since a plate looks wide and a rod narrow."""
    return float(np.median(np.linalg.norm(matrix, axis=0)))


def usable_transform(grid: GridBuffer) -> Transform:
    """The grid's transform, unless its voxels are so flat, small or large that sums break down."""
    longest, *_, shortest = np.linalg.svd(grid.transform.matrix.clip(-1e200, 1e200))[1]
    if not (1e-100 < longest < 1e100 and shortest > longest * 1e-9):
        raise grid.fault("its transform gives the voxels no volume that can be drawn")
    return grid.transform


def guess_up(world_box: np.ndarray, georeferenced: bool) -> str:
    """z for surveys and other flat things; y, as scanners and modellers have it, for the rest."""
    x, y, z = np.ptp(world_box, axis=0)
    return "z" if georeferenced or z < _FLAT * min(x, y) else "y"


def up_vector(up: str) -> np.ndarray:
    check_choice("up axis", up, UP_AXES)
    return np.eye(3)["xyz".index(up[-1])] * (-1 if up[0] == "-" else 1)


def orient(view: Direction | None, up: str) -> np.ndarray:
    """The picture's three axes in the world, a row each. ``view`` points at the eye."""
    above = up_vector(up)
    east = np.eye(3)[1 if up[-1] == "x" else 0]
    south = np.cross(east, above)
    if isinstance(view, str) and view not in VIEWS:
        raise UsageError(f"unknown view {view!r}", f"use X,Y,Z or one of {', '.join(VIEWS)}")
    if view is None or isinstance(view, str):
        angles = VIEWS[view] if view else _GROUND_VIEW if up[-1] == "z" else _OBJECT_VIEW
        around, rise = map(math.radians, angles)
        level = math.sin(around) * east + math.cos(around) * south
        eye = (math.cos(rise) * level + math.sin(rise) * above).round(15)
    else:
        if not (np.isfinite(view).all() and np.any(view)):
            raise UsageError(f"the view {view} has no direction")
        eye = np.divide(view, np.abs(view).max())
    eye /= np.linalg.norm(eye)
    right = np.cross(above, eye)
    right = right / length if (length := np.linalg.norm(right)) > 1e-9 else east
    return np.stack([right, np.cross(right, eye), -eye])


def frame(
    scene: Scene,
    transform: Transform,
    axes: np.ndarray,
    up: str,
    size: tuple[int, int],
    margin: int = 0,
    zoom: float = 1,
) -> Camera:
    """Fit a scene in the picture, but for ``margin`` at its right."""
    matrix = axes @ transform.matrix
    matrix /= np.abs(matrix).max()
    low, high = scene.extent(matrix)
    viewport = np.array([size[0] - margin, size[1]])
    scale = (viewport / (high - low)[:2]).min() * FILL * zoom
    offset = np.append(viewport / 2 - (low + high)[:2] / 2 * scale, -low[2] * scale)
    return Camera(*size, matrix * scale, offset, axes @ up_vector(up))
