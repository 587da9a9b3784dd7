"""Benchmark clouds of other shapes than a surface or a road, and other orders of any cloud."""

from collections.abc import Callable
from types import ModuleType

import numpy as np

import vdbtool
from vdbtool.arrays import Array
from vdbtool.bench.workloads import uniform
from vdbtool.kernels.backend import Backend

_HALL = (60.0, 40.0, 12.0)
_STATIONS = [(30.0, 20.0), (9.0, 8.0), (52.0, 9.0), (10.0, 33.0), (49.0, 31.0)]
_EYE_HEIGHT = 1.7
SWEEP_EYE = 60.0, 9.0, _EYE_HEIGHT  #: where the lidar of ``sweep`` is


def ball(n: int, xp: ModuleType) -> Array:
    """Particles that fill a ball of radius 1, in no order."""
    radius, height = xp.cbrt(uniform(n, 40, xp)), 2 * uniform(n, 41, xp) - 1
    directions = _directions(2 * np.pi * uniform(n, 42, xp), xp.arcsin(height), xp)
    return xp.stack([(radius * axis).astype(np.float32) for axis in directions], axis=1)


def scans(n: int, xp: ModuleType) -> Array:
    """A hall from five tripods, column by column. Near one, points are 1,000 times as dense."""
    each = n // len(_STATIONS)
    return xp.concatenate([_scan(each, 2500, (-60, 88), at, _HALL, xp) for at in _STATIONS])


def sweep(n: int, xp: ModuleType) -> Array:
    """One turn of a lidar with 64 beams, in a street."""
    return _scan(n, 64, (-25, 3), SWEEP_EYE[:2], (120.0, 24.0, 20.0), xp)


#: Each one's function, points and voxel size.
SHAPES: dict[str, tuple[Callable[[int, ModuleType], Array], int, float]] = {
    "ball-50m": (ball, 5 * 10**7, 0.005),
    "scans-50m": (scans, 5 * 10**7, 0.02),
    "sweep-120k": (sweep, 120_000, 0.1),
}
ORDERS = ("shuffled", "scanned", "sorted")


def reordered(xyz: Array, order: str, voxel_size: float, backend: Backend) -> Array:
    """The points at random; in lines along y, 4 voxels apart in x; or by voxel."""
    xp = backend.xp
    if order == "sorted":
        grid = vdbtool.build(xyz, voxel_size, type="points", device=backend.name)._buffer
        return grid.rows(grid.arrays[0]).copy()
    if order == "shuffled":
        return xyz[xp.argsort(uniform(len(xyz), 30, xp))]
    along = xyz[:, 1].astype(np.float64)
    line = xp.floor(xyz[:, 0].astype(np.float64) / (4 * voxel_size))
    return xyz[xp.argsort(line * 2 * (along.max() - along.min() + 1) + along)]


def _scan(
    n: int,
    beams: int,
    degrees: tuple[int, int],
    station: tuple[float, float],
    room: tuple[float, float, float],
    xp: ModuleType,
) -> Array:
    """Where a turning fan of beams meets the walls of a room, with a centimetre of noise."""
    number, (low, high) = xp.arange(n), np.radians(degrees).tolist()
    azimuth = number // beams * (2 * np.pi * beams / n)
    rays = _directions(azimuth, low + number % beams * ((high - low) / beams), xp)
    eye, reach = (*station, _EYE_HEIGHT), xp.full(n, np.inf)
    for ray, start, size in zip(rays, eye, room, strict=True):
        away = xp.where(ray > 0, size - start, start)
        reach = xp.minimum(reach, away / xp.maximum(abs(ray), 1e-9))
    reach += (uniform(n, 43, xp) - 0.5) / 100
    axes = [(start + reach * ray).astype(np.float32) for ray, start in zip(rays, eye, strict=True)]
    return xp.stack(axes, axis=1)


def _directions(azimuth: Array, elevation: Array, xp: ModuleType) -> list[Array]:
    level = xp.cos(elevation)
    return [level * xp.cos(azimuth), level * xp.sin(azimuth), xp.sin(elevation)]
