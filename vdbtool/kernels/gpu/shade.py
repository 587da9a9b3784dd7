"""Launchers for ``cuda/shade.cu``. Images are (height, width) uint64 samples."""

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.gpu.launch import by_value, launch, struct
from vdbtool.kernels.pixels import Line

IMAGE = struct(width="i4", height="i4")
LINE = struct(dx="i4", dy="i4", radius="i4")


def spread(samples: Array, line: Line, nearest: bool) -> Array:
    out, taps = cupy.empty_like(samples), by_value(LINE, *line)
    launch("shade.spread", out.size, samples, _image(samples), taps, int(nearest), out)
    return out


def plug(samples: Array, radius: int, drop: float, lens: np.ndarray) -> Array:
    out = cupy.empty_like(samples)
    launch("shade.plug", out.size, samples, _image(samples), radius, np.float32(drop), lens, out)
    return out


def smooth(samples: Array, line: Line, weights: Array, sharpness: float, lens: np.ndarray) -> Array:
    out, filter_ = cupy.empty_like(samples), (by_value(LINE, *line), weights, np.float32(sharpness))
    launch("shade.smooth", out.size, samples, _image(samples), *filter_, lens, out)
    return out


def light(samples: Array, lighting: np.ndarray, taps: Array, lens: np.ndarray) -> Array:
    """(height, width, 4) RGBA."""
    out = cupy.empty((*samples.shape, 4), np.uint8)
    launch("shade.light", samples.size, samples, _image(samples), lighting, taps, lens, out)
    return out


def _image(samples: Array) -> np.ndarray:
    return by_value(IMAGE, *samples.shape[::-1])
