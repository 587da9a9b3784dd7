"""Where rays cross a level set's zero: ``cuda/crossing.cuh``, operation for operation.

A cubic is its four coefficients, from the constant up, with a column for each ray.
"""

from itertools import product

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF
from vdbtool.grid.values import Places, read_values
from vdbtool.kernels.cpu.lookup import lookup
from vdbtool.kernels.cpu.occupancy import occupancy_of
from vdbtool.kernels.cpu.traversal import Traversal

_CORNERS = np.array(list(product((0, 1), repeat=3)), np.int32).T[..., None]
_HALVINGS = 20


class Crossings:
    """Follows ``rays`` through runs of active voxels, a piece at each step."""

    def __init__(self, grid: GridBuffer, rays: Traversal) -> None:
        self._grid, self._rays, self._occupancy = grid, rays, occupancy_of(grid)
        count = rays.rows.max(initial=0) + 1
        self._side = np.zeros(count)  # the sign that each ray's run began with
        self._until = np.full(count, -1.0)  # and when its last piece ended

    @np.errstate(all="ignore")
    def follow(self, which: Array, ijk: Array) -> Pair:
        """Of some rays, in active voxels: which reach a zero, and its time or their piece's end."""
        if not len(which):
            return which, np.empty(0)
        rays = self._rays
        rows, begin, mirror, start, speed = (
            part.take(which, -1)
            for part in (rays.rows, rays.t, rays.mirror, rays.start, rays.speed)
        )
        own = ijk ^ mirror
        centre = own + 0.5
        before = (centre - start) / speed > begin
        end = ((own + 1.0 - before * 0.5 - start) / speed).min(axis=0)
        side = self._side.take(rows) * (self._until.take(rows) == begin)
        values, cell = self._cells(own - before, mirror)
        sign = (values > 0).all(axis=0).view(np.int8) - (values < 0).all(axis=0).view(np.int8)

        near = np.flatnonzero(sign.take(cell) * side <= 0)
        begin, start, speed, centre, before = (
            part.take(near, -1) for part in (begin, start, speed, centre, before)
        )
        length, shares = end[near] - begin, start - (centre - before) + begin * speed
        cubic = _along(values.take(cell[near], 1).astype(np.float64), shares, length * speed)
        first_side = np.where(cubic[0] < 0, -1, 1)
        side[near] = np.where(np.isnan(cubic[0]), 0, np.where(side[near], side[near], first_side))
        self._side[rows], self._until[rows] = side, end
        crossed, s = _first_zeros(cubic * side[near])
        end[near[crossed]] = begin[crossed] + s * length[crossed]
        return near[crossed], end

    def _cells(self, base: Array, mirror: Array) -> Pair:
        """(8, n) values, and each ray's column. Neighbouring rays often share one."""
        fresh = np.ones(base.shape[1], bool)
        fresh[1:] = ((base[:, 1:] != base[:, :-1]) | (mirror[:, 1:] != mirror[:, :-1])).any(axis=0)
        firsts = np.flatnonzero(fresh)
        return self._corners(base.take(firsts, 1), mirror.take(firsts, 1)), fresh.cumsum() - 1

    def _corners(self, base: Array, mirror: Array) -> Array:
        """(8, n) values. Most cells lie in one leaf, and so need only one descent."""
        ijk = (base[:, None] + _CORNERS) ^ mirror[:, None]
        leaves = np.tile(self._occupancy.leaf_offsets(ijk[:, 0]), (8, 1))
        split = np.flatnonzero((base & 7 == 7).any(axis=0))
        others = ijk[:, 1:].take(split, 2).reshape(3, -1)
        leaves[1:, split] = self._occupancy.leaf_offsets(others).reshape(7, -1)
        return self._values(ijk.reshape(3, -1), leaves.ravel()).reshape(8, -1)

    def _values(self, ijk: Array, leaves: Array) -> Array:
        """Of (3, n) voxels, given their leaves' offsets. Only a few are in tiles."""
        if leaves.all():
            return read_values(self._grid, Places(Depth.LEAF, leaves, LEAF.slot(*ijk)))
        values, in_leaves = np.empty(len(leaves), self._grid.value_dtype), leaves != 0
        values[in_leaves] = self._values(ijk.compress(in_leaves, 1), leaves[in_leaves])
        values[~in_leaves] = lookup(self._grid, ijk.compress(~in_leaves, 1).T).value
        return values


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
    if not len(crossed):
        return crossed, np.empty(0)
    cubic, low, high = cubic.take(crossed, 1), np.zeros(len(crossed)), high[crossed]
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_above = _value(cubic, middle) > 0
        low, high = np.where(is_above, middle, low), np.where(is_above, high, middle)
    above = _value(cubic, low)
    s = np.where(cubic[0] <= 0, 0, low + (high - low) * (above / (above - _value(cubic, high))))
    return crossed[s >= 0], s[s >= 0]
