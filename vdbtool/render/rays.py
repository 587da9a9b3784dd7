"""A camera as the kernels take it: a ray through each pixel, or the projection of voxels."""

import numpy as np

from vdbtool.kernels.pixels import PROJECTION, RAYS
from vdbtool.render.camera import Camera

_NEVER = 1e-30  # stands for a direction's zero, so that no division needs a special case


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


def make_projection(camera: Camera) -> np.ndarray:
    return np.array((camera.matrix, camera.offset, (camera.width, camera.height)), PROJECTION)
