"""What each pixel shows: the voxel that its ray hits, or one too small for a ray to find."""

import numpy as np

from vdbtool.kernels.pixels import FAR, RAYS, Dots
from vdbtool.render.camera import Camera

_NEVER = 1e-30  # stands for a direction's zero, so that no division needs a special case
_DEEPEST = FAR / 10


def make_rays(camera: Camera, box: np.ndarray) -> np.ndarray:
    """The march's ``RAYS``, through the pixels' centres, within an inclusive box of voxels."""
    steps = np.linalg.inv(camera.matrix).T  # a pixel right, a pixel down and a pixel deeper
    corner = (np.array([0.5, 0.5, 0]) - camera.offset) @ steps + 0.5
    sign = np.where(steps[2] < 0, -1, 1)
    rays = np.zeros((), RAYS)
    rays["corner"], rays["right"], rays["down"] = corner * sign, steps[0] * sign, steps[1] * sign
    rays["forward"] = np.maximum(abs(steps[2]), _NEVER)
    rays["inverse"] = 1 / rays["forward"]
    rays["mirror"] = sign >> 1
    rays["low"], rays["high"] = np.sort(box ^ rays["mirror"], axis=0)
    rays["width"], rays["height"] = camera.width, camera.height
    return rays


def make_dots(camera: Camera, ijk: np.ndarray) -> Dots:
    """Of the voxels that fall in each pixel, the nearest."""
    x, y, depth = camera.project(ijk).T
    seen = np.flatnonzero((x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height))
    seen = seen[depth[seen] >= 0]
    pixel = y[seen].astype(np.int64) * camera.width + x[seen].astype(np.int64)
    depth = np.minimum(depth[seen], _DEEPEST).astype(np.float32)
    nearest = np.full(camera.width * camera.height, FAR)
    np.minimum.at(nearest, pixel, depth)
    front = np.flatnonzero(depth == nearest[pixel])
    front = front[np.unique(pixel[front], return_index=True)[1]]
    return Dots(pixel[front], depth[front], ijk[seen[front]])
