"""From coloured hits to a lit surface: the settings of the filters, and their order."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vdbtool.arrays import Array
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.pixels import LIGHTING, Line
from vdbtool.render.perspective import AnyCamera

_KEY = (-0.58, -0.62, -0.53)
_LAMP_WIDTH = 0.5  # radians
_AMBIENT_TAPS, _SHADOW_TAPS = 40, 24
_AMBIENT_REACH, _SHADOW_REACH = 0.07, 0.12  # of the picture's shorter side
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class Finish(NamedTuple):
    """Radii in pixels. With all three zero, voxels are drawn as the cubes that they are."""

    close: int = 0  #: of the holes that are filled
    grow: int = 0  #: added to the outline, so that specks can be seen
    smooth: int = 0


class Surface:
    def __init__(self, backend: Backend, camera: AnyCamera, finish: Finish) -> None:
        self._shade, self._finish = backend.shade, finish
        offsets = np.arange(-finish.smooth, finish.smooth + 1) / (finish.smooth + 1)
        self._weights = backend.asarray((1 - offsets**2) ** 2, np.float32)
        self._taps = backend.asarray(_taps(min(camera.width, camera.height)))
        self._lighting, self._lens = _lighting(camera.up), camera.lens()

    def draw(self, samples: Array) -> Array:
        """(height, width, 4) RGBA from an image of samples."""
        return self.light(self.mend(samples))

    def mend(self, samples: Array) -> Array:
        """The same image with its holes closed and its steps smoothed."""
        close, grow, smooth = self._finish
        for line in _octagon(close) + _octagon(grow):
            samples = self._shade.spread(samples, line, nearest=True)
        if close:
            samples = self._shade.plug(samples, 4 * close, close, self._lens)
        for line in _octagon(close):
            samples = self._shade.spread(samples, line, nearest=False)
        for line in (Line(1, 0, smooth), Line(0, 1, smooth)) * 2 if smooth else ():
            samples = self._shade.smooth(samples, line, self._weights, 1 / (3 * smooth), self._lens)
        return samples

    def light(self, samples: Array) -> Array:
        return self._shade.light(samples, self._lighting, self._taps, self._lens)


def _octagon(radius: int) -> list[Line]:
    """The lines whose sum is an octagon that reaches ``radius`` along the axes."""
    slant = int(radius * 0.29 + 0.35)
    straight = radius - 2 * slant
    lines = Line(1, 0, straight), Line(0, 1, straight), Line(1, 1, slant), Line(1, -1, slant)
    return [line for line in lines if line.radius]


def _taps(side: int) -> np.ndarray:
    """(n, 2) offsets: a spiral for ambient occlusion, then a fan towards the key lamp."""
    turns = np.arange(_AMBIENT_TAPS) * _GOLDEN_RATIO % 1
    fan = math.atan2(_KEY[1], _KEY[0]) + (turns[:_SHADOW_TAPS] - 0.5) * _LAMP_WIDTH
    ambient = np.geomspace(2, max(_AMBIENT_REACH * side, 3), _AMBIENT_TAPS)
    shadow = 2 + np.linspace(0, 1, _SHADOW_TAPS) ** 2 * _SHADOW_REACH * side
    radii = np.concatenate([ambient, shadow])
    angles = np.concatenate([turns * math.tau, fan])
    return np.rint(radii * [np.cos(angles), np.sin(angles)]).T.astype(np.int32)


def _lighting(up: np.ndarray) -> np.ndarray:
    """A warm key lamp over the left shoulder, a cool one from the right, and the sky."""
    key, eye = _unit(_KEY), np.array([0, 0, -1])
    lighting = np.zeros((), LIGHTING)
    lighting["key"] = key, (1.0, 0.94, 0.84)
    lighting["fill"] = _unit((0.9, 0.1, -0.25)), (0.14, 0.18, 0.26)
    lighting["sky"] = up, (0.3, 0.32, 0.38)
    lighting["highlight"], lighting["gloss"] = _unit(key + eye), 0.1
    lighting["horizon"] = _unit(eye - (eye @ key) * key)
    lighting["occlusion"], lighting["ambient_taps"] = 3.6 / _AMBIENT_TAPS, _AMBIENT_TAPS
    lighting["shadow"], lighting["shadow_taps"] = 14 / _SHADOW_TAPS, _SHADOW_TAPS
    return lighting


def _unit(vector: ArrayLike) -> np.ndarray:
    return np.divide(vector, np.linalg.norm(vector))
