"""A camera as the kernels take it: a ray through each pixel, or the projection of voxels."""

import numpy as np

from vdbtool.kernels.pixels import PROJECTION, RAYS
from vdbtool.render.camera import Camera


def make_rays(camera: Camera) -> np.ndarray:
    """The march's ``RAYS``, through the pixels' centres."""
    right, down, deeper = steps = np.linalg.inv(camera.matrix).T  # by a pixel each
    corner = (np.array([0.5, 0.5, 0]) - camera.offset) @ steps + 0.5
    direction = [deeper, np.zeros(3), np.zeros(3)]
    return np.array(([corner, right, down], direction, camera.width, camera.height), RAYS)


def make_projection(camera: Camera) -> np.ndarray:
    return np.array((camera.matrix, camera.offset, (camera.width, camera.height)), PROJECTION)
