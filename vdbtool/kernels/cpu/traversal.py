"""How a ray goes through voxels, as ``cuda/traversal.cuh`` defines it, for many rays in step."""

import numpy as np

from vdbtool.arrays import Array

STILL = 2.0**-500  #: a speed that crosses no plane, and stands for zero
FARTHEST = 2.0**40  #: a ray that starts beyond it passes through nothing

_ROUNDER = 1.5 * 2.0**52  # a sum with it is whole, and its low word that integer


class Traversal:
    """The rays that are still going. Coordinates are (3, n), and voxel i runs from i to i + 1.

    ``box`` is (2, 3) voxels, inclusive. A step is ``ijk = voxels()``, ``t = leaves(ijk, last)``
    and ``drop_ended()``.
    """

    @np.errstate(all="ignore")
    def __init__(self, start: Array, direction: Array, box: Array, limit: Array | float) -> None:
        down, (low, high) = direction < 0, box[..., None]
        self.rows = np.arange(start.shape[1])  #: each ray's place among those that were given
        self.mirror = -down.astype(np.int32)
        self.start, self.speed = np.where(down, -start, start), np.maximum(abs(direction), STILL)
        is_sound = ((abs(start) <= FARTHEST) & (abs(direction) <= FARTHEST)).all(axis=0)
        self.t = self.reaches(np.where(down, ~high, low)).max(axis=0, initial=0) + 0.0
        end = np.minimum(self.reaches(np.where(down, ~low, high) + 1.0).min(axis=0), limit)
        self.end = np.where(is_sound & (self.speed > STILL).any(axis=0), end, 0)
        self.drop_ended()

    def __len__(self) -> int:
        return len(self.rows)

    def voxels(self) -> Array:
        """The int32 voxel that each ray is in just after its ``t``."""
        return self._voxels_at(self.t, stops=False)

    def last_voxels(self) -> Array:
        """The one that holds its end, which if it is on a face is the one above."""
        return self._voxels_at(self.end, stops=True)

    def leaves(self, ijk: Array, last: Array | int = 0) -> Array:
        """When each ray leaves the aligned cube, ``last + 1`` voxels wide, that holds its voxel."""
        return self.reaches((ijk ^ self.mirror | last) + 1.0).min(axis=0)

    def reaches(self, planes: Array) -> Array:
        """When each ray reaches a plane on each axis, in mirrored coordinates."""
        times = planes - self.start
        times /= self.speed
        return times

    def drop_ended(self) -> None:
        """Forget the rays whose ``t`` has come to their ``end``."""
        if len(kept := np.flatnonzero(self.t < self.end)) < len(self):
            for name, array in vars(self).items():
                setattr(self, name, array.take(kept, -1))

    def _voxels_at(self, time: Array, stops: bool) -> Array:
        nearest = time * self.speed
        nearest += self.start
        nearest += _ROUNDER
        ijk = nearest.view(np.int64).astype(np.int32)
        nearest -= _ROUNDER
        reached = self.reaches(nearest)
        ijk -= np.where(self.mirror, reached >= time, reached > time) if stops else reached > time
        ijk ^= self.mirror
        return ijk
