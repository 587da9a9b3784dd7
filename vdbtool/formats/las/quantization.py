"""The scales and offsets that make positions into LAS's 32-bit whole numbers."""

import math
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array
from vdbtool.errors import VdbtoolError
from vdbtool.formats.crs import is_in_degrees
from vdbtool.formats.table import Table
from vdbtool.grid.layout import INT32_MAX

_DEGREE_STEPS = (1e-9, 1e-8, 1e-7)  # 0.1 mm to 1 cm; the last reaches round the Earth


class Quantization(NamedTuple):
    scales: np.ndarray
    offsets: np.ndarray

    def steps(self, xyz: Array) -> Array:
        """Of float64 positions, on their device."""
        scales, offsets = (np.asarray(part, like=xyz) for part in self)
        with np.errstate(over="ignore", invalid="ignore"):
            return (xyz - offsets) / scales

    def rounded(self, xyz: np.ndarray) -> np.ndarray:
        """Positions as they will be read back."""
        return np.rint(self.steps(xyz)).astype(np.int64) * self.scales + self.offsets

    def reaches(self, box: np.ndarray) -> bool:
        steps = np.rint(self.steps(box))
        return bool(((steps >= -INT32_MAX - 1) & (steps <= INT32_MAX)).all())

    def keeps(self, xyz: Array) -> Array:
        """Which coordinates lie on it already, but for the rounding of doubles."""
        steps = self.steps(xyz)
        with np.errstate(invalid="ignore"):
            return abs(steps - np.rint(steps)) < 1e-3


def of_inputs(table: Table) -> Quantization | None:
    """What the LAS inputs shared. If their offsets differed, it starts from zero."""
    if "scale" not in table.las:
        return None
    return Quantization(*np.array([table.las["scale"], table.las.get("offset", [0] * 3)], float))


def choose(
    table: Table, box: np.ndarray, scale: float | None, kept: Quantization | None
) -> Quantization:
    """``scale``; or what the points are ``kept`` by; or the finest power of ten that is of use."""
    if kept and not scale and "offset" in table.las and kept.reaches(box):
        return kept
    voxel = math.floor(math.log10(max(table.voxel_size, 1e-300)))
    choices = [np.full(3, 10.0**n) for n in range(min(voxel, 0) - 3, voxel + 1)]
    if "degrees" in table.las or is_in_degrees(table.crs):
        # The voxel size may suit degrees or heights, but not both.
        choices = [np.array([step, step, up]) for step in _DEGREE_STEPS for up in (1e-4, 1e-3)]
    for scales in [np.full(3, scale)] if scale else [kept.scales, *choices] if kept else choices:
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = np.rint(box.mean(axis=0) / (1000 * scales)) * (1000 * scales)
        if (found := Quantization(scales, offsets + 0.0)).reaches(box):  # no negative zero
            return found
    raise VdbtoolError(
        f"{table.source}: positions span {np.ptp(box, axis=0).max():.6g}, and LAS holds 2^32 "
        f"steps of {scales[0]:g}",
        "give a larger `scale=`, or export to PLY",
    )
