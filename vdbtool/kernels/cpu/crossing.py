"""Where rays cross a level set's zero: ``cuda/crossing.cuh``, operation for operation.

A cubic is its four coefficients, from the constant up, with a column for each ray.
"""

from itertools import product

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.cpu.lookup import lookup
from vdbtool.kernels.cpu.traversal import Traversal

_CORNERS = np.array(list(product((0, 1), repeat=3)), np.int32)[:, None]
_HALVINGS = 20


class Crossings:
    """Follows ``rays`` through runs of active voxels, a piece at each step."""

    def __init__(self, grid: GridBuffer, rays: Traversal) -> None:
        self._grid, self._rays = grid, rays
        count = rays.rows.max(initial=0) + 1
        self._side = np.zeros(count)  # the sign that each ray's run began with
        self._until = np.full(count, -1.0)  # and when its last piece ended

    @np.errstate(all="ignore")
    def follow(self, which: Array, ijk: Array) -> Pair:
        """Of some rays, in active voxels: which reach a zero, and its time or their piece's end."""
        rays = self._rays
        rows, begin, mirror = rays.rows[which], rays.t[which], rays.mirror[:, which]
        start, speed, own = rays.start[:, which], rays.speed[:, which], ijk ^ mirror
        centre = own + 0.5
        before = (centre - start) / speed > begin
        end = ((np.where(before, centre, own + 1.0) - start) / speed).min(axis=0)
        side = np.where(self._until[rows] == begin, self._side[rows], 0)
        values = self._corners(own - before, mirror)

        near = np.flatnonzero(~(values * side > 0).all(axis=0))
        begin, speed, length = begin[near], speed[:, near], end[near] - begin[near]
        shares = start[:, near] - (centre[:, near] - before[:, near]) + begin * speed
        cubic = _along(values[:, near], shares, length * speed)
        first_side = np.where(cubic[0] < 0, -1, 1)
        side[near] = np.where(np.isnan(cubic[0]), 0, np.where(side[near], side[near], first_side))
        self._side[rows], self._until[rows] = side, end
        crossed, s = _first_zeros(cubic * side[near])
        end[near[crossed]] = begin[crossed] + s * length[crossed]
        return near[crossed], end

    def _corners(self, base: Array, mirror: Array) -> Array:
        """(8, n) values. Neighbouring rays often share a cell, which is looked up only once."""
        fresh = np.ones(base.shape[1], bool)
        fresh[1:] = ((base[:, 1:] != base[:, :-1]) | (mirror[:, 1:] != mirror[:, :-1])).any(axis=0)
        ijk = (base.T[fresh] + _CORNERS) ^ mirror.T[fresh]
        values = lookup(self._grid, ijk.reshape(-1, 3)).value.reshape(8, -1)
        return values.astype(np.float64).take(np.cumsum(fresh) - 1, axis=1)


def _along(values: Array, shares: Array, gains: Array) -> Array:
    """The cubic that a cell's eight values make along a piece, blended an axis at a time."""
    a, b, c = values, np.zeros_like(values), np.zeros_like(values)
    for u, v in zip(shares, gains, strict=True):
        half = len(a) // 2
        da, db, dc = (terms[half:] - terms[:half] for terms in (a, b, c))
        a, b, c = a[:half] + da * u, b[:half] + db * u + da * v, c[:half] + dc * u + db * v
    return np.concatenate([a, b, c, dc * v])


def _value(cubic: Array, s: Array) -> Array:
    a, b, c, d = cubic
    return a + s * (b + s * (c + s * d))


def _first_zeros(cubic: Array) -> Pair:
    """Which cubics are somewhere not positive from 0 to 1, and the first such place of each."""
    a, b, c, d = cubic
    root = np.sqrt(c * c - 3 * d * b)
    dip = np.where(c > 0, -b / (c + root), (root - c) / (3 * d))
    high = np.where((dip > 0) & (dip < 1) & (_value(cubic, dip) <= 0), dip, 1)
    crossed = np.flatnonzero((a <= 0) | (_value(cubic, high) <= 0))
    cubic, low, high = cubic[:, crossed], np.zeros(len(crossed)), high[crossed]
    for _ in range(_HALVINGS if len(crossed) else 0):
        middle = (low + high) / 2
        is_above = _value(cubic, middle) > 0
        low, high = np.where(is_above, middle, low), np.where(is_above, high, middle)
    above = _value(cubic, low)
    s = np.where(cubic[0] <= 0, 0, low + (high - low) * (above / (above - _value(cubic, high))))
    return crossed[s >= 0], s[s >= 0]
