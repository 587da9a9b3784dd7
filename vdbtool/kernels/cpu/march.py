"""The ray march of ``cuda/march.cu``, operation for operation, with a batch of rays in step."""

from itertools import product

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INT32_MAX, INT32_MIN
from vdbtool.kernels.cpu.lookup import lookup
from vdbtool.kernels.cpu.occupancy import Occupancy
from vdbtool.kernels.pixels import FAR, Hits
from vdbtool.threads import blocks, in_threads


def march(grid: GridBuffer, rays: Array, level_set: bool) -> Hits:
    """Each pixel's first active voxel, or the first in which a level set falls to zero."""
    shape = int(rays["height"]), int(rays["width"])
    hits = Hits(np.full(shape, FAR), np.zeros((*shape, 3), np.int32))
    tracer = _Tracer(grid, rays, level_set, hits)
    in_threads(tracer.trace, blocks(hits.depth.size))
    return hits


class _Tracer:
    """Coordinates are (3, rays) arrays, mirrored."""

    def __init__(self, grid: GridBuffer, rays: Array, level_set: bool, hits: Hits) -> None:
        self._grid, self._level_set, self._hits = grid, level_set, hits
        self._rays = {name: rays[name][..., None] for name in rays.dtype.names or ()}
        box = np.sort([rays["low"] ^ rays["mirror"], rays["high"] ^ rays["mirror"]], axis=0)
        self._occupancy = Occupancy(grid, *box)

    def trace(self, batch: slice) -> None:
        rays = self._rays
        pixel = np.arange(batch.start, batch.stop)
        y, x = np.divmod(pixel, rays["width"])
        start = rays["corner"] + x * rays["right"] + y * rays["down"]
        t = self._reaches(start, rays["low"]).max(axis=0, initial=0)
        end = self._reaches(start, rays["high"] + 1.0).min(axis=0, initial=FAR)
        voxel = self._voxel(start, t, rays["low"], rays["high"])
        going = t < end
        while len(kept := np.flatnonzero(going)):
            if len(kept) < len(going):
                pixel, start, voxel = (a.take(kept, -1) for a in (pixel, start, voxel))
                t, end = t.take(kept), end.take(kept)
            ijk = voxel ^ rays["mirror"]
            active, last_in_cube = self._occupancy.find(ijk)
            last = voxel | last_in_cube
            leaves = self._reaches(start, last + 1.0)
            following = leaves.min(axis=0)

            hit = np.flatnonzero(active)
            depth = t[hit]
            if self._level_set and len(hit):
                crossed, depth = self._crossings(start[:, hit], depth, following[hit])
                hit = hit[crossed]
            self._hits.depth.ravel()[pixel[hit]] = depth
            self._hits.ijk.reshape(-1, 3)[pixel[hit]] = ijk[:, hit].T

            t = following
            voxel = self._voxel(start, t, voxel, last)
            voxel += (last + 1 - voxel) * (leaves == t)
            going = t < end
            going[hit] = False

    def _reaches(self, start: Array, plane: Array) -> Array:
        return (plane - start) * self._rays["inverse"]

    def _voxel(self, start: Array, t: Array, least: Array, greatest: Array) -> Array:
        at = t * self._rays["forward"]
        at += start
        np.floor(at, out=at).clip(INT32_MIN, INT32_MAX, out=at)
        return np.minimum(np.maximum(at.astype(np.int32), least), greatest)

    def _crossings(self, start: Array, t: Array, following: Array) -> Pair:
        """Which rays are inside the level set by depth ``following``, and where they entered."""
        with np.errstate(all="ignore"):
            after = self._distance(start, following)
            crossed = np.flatnonzero(after <= 0)
            t, following = t[crossed], following[crossed]
            before = self._distance(start[:, crossed], t)
            share = before / (before - after[crossed])
            return crossed, np.where((before > 0) & (share <= 1), t + (following - t) * share, t)

    def _distance(self, start: Array, t: Array) -> Array:
        """Neighbouring rays share voxels, so each cell's corners are looked up only once."""
        centred = start + t * self._rays["forward"] - 0.5
        base = np.floor(centred).clip(INT32_MIN, INT32_MAX - 1).astype(np.int32)
        fresh = np.ones(len(t), bool)
        fresh[1:] = (base[:, 1:] != base[:, :-1]).any(axis=0)
        corners = np.array(list(product((0, 1), repeat=3)), np.int32)
        ijk = (base.T[fresh] + corners[:, None]) ^ self._rays["mirror"].T
        values = lookup(self._grid, ijk.reshape(-1, 3)).value.reshape(8, -1)
        weights, cell = (1 - (centred - base), centred - base), np.cumsum(fresh) - 1
        total = np.zeros(len(t))
        for (i, j, k), value in zip(corners.tolist(), values, strict=True):
            total += weights[i][0] * weights[j][1] * weights[k][2] * value[cell]
        return total
