"""What the picture kernels of both back ends are given. Each struct has its twin in a .cu file."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array

FAR = np.float32(1e9)  #: the depth of a pixel that shows nothing

#: A pixel's colour and depth. Images of them are uint64, in which the nearer is the smaller.
SAMPLE = np.dtype([("rgb", "4u1"), ("depth", "<f4")])

#: The widest box, in voxels, that rays search: a float32 depth is too coarse for more.
MARCH_SPAN = 1 << 20

#: A pixel's ray has a start and a direction, each the sum ``corner + x * right + y * down``.
RAYS = np.dtype(
    [("start", "(3,3)<f8"), ("direction", "(3,3)<f8"), ("width", "<i4"), ("height", "<i4")]
)

#: From voxel coordinates to a picture's x, y and depth. Those x and y are then divided by a pixel's
#: width, ``base + spread * depth``. Nothing is seen at less than the ``nearest`` depth.
PROJECTION = np.dtype(
    [
        ("matrix", "(3,3)<f8"),
        ("offset", "3<f8"),
        ("base", "<f8"),
        ("spread", "<f8"),
        ("nearest", "<f8"),
        ("size", "2<i4"),
    ]
)

#: A pixel is ``base + spread * depth`` wide, in the unit of depth: 1 wide where rays are parallel.
#: Its ray goes sideways by ``spread`` for each pixel that it is from the ``centre``.
LENS = np.dtype([("base", "<f4"), ("spread", "<f4"), ("centre", "2<f4")])

_LAMP = np.dtype([("toward", "3<f4"), ("rgb", "3<f4")])

#: Directions are unit vectors with x to the right, y down and z away from the eye.
LIGHTING = np.dtype(
    [
        ("key", _LAMP),
        ("fill", _LAMP),
        ("sky", _LAMP),
        ("highlight", "3<f4"),
        ("gloss", "<f4"),
        ("horizon", "3<f4"),
        ("occlusion", "<f4"),
        ("shadow", "<f4"),
        ("ambient_taps", "<i4"),
        ("shadow_taps", "<i4"),
    ]
)


class Hits(NamedTuple):
    """What each pixel shows."""

    depth: Array  #: (height, width) float32, along the camera's axis
    ijk: Array  #: (height, width, 3) int32; zeros where the depth is FAR


class Dots(NamedTuple):
    """Voxels that are drawn as one pixel each. No two that are seen share a pixel."""

    pixel: Array  #: int64, numbered row by row
    depth: Array  #: float32; FAR for one that is hidden or outside the picture
    ijk: Array


class Reading(IntEnum):
    WEIGHTED_SUM = 0
    LENGTH = 1
    COLOR = 2  #: three levels from 0 to 255, each weight * value + offset


class Measure(NamedTuple):
    """How a row of values becomes one number, or a colour. By default, a scalar is itself."""

    reading: Reading = Reading.WEIGHTED_SUM
    weights: tuple[float, ...] = (1, 0, 0)
    offset: float = 0


class Swatches(NamedTuple):
    """A number has the colour whose row is the count of keys below it. NaN has the last."""

    keys: Array  #: (n,) float64, ascending
    colors: Array  #: (n + 2, 3) uint8


class Line(NamedTuple):
    """A filter's taps: from -radius to radius times (dx, dy)."""

    dx: int
    dy: int
    radius: int


def depth_of(samples: Array) -> Array:
    """A view of the depths in an image of samples."""
    return samples.view(np.float32)[..., 1::2]


def measured(values: np.ndarray, measure: Measure) -> np.ndarray:
    """One float64 for each row."""
    total = np.full(len(values), float(measure.offset))
    is_length = measure.reading == Reading.LENGTH
    with np.errstate(all="ignore"):
        for c, component in enumerate(np.atleast_2d(values.T).astype(np.float64)):
            total += component * (component if is_length else measure.weights[c])
        return np.sqrt(total) if is_length else total
