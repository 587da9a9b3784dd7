"""The orders in which ``bench access`` visits voxels. A pattern that runs out starts again."""

from typing import Protocol

import numpy as np

from vdbtool.arrays import ceil_div
from vdbtool.errors import VdbtoolError
from vdbtool.grid.access import STENCIL, Depth, SlotKind
from vdbtool.grid.layout import LEAF, LOWER
from vdbtool.kernels.walk import Walk

PATTERNS = "Sequential", "LeafJump", "NodeJump", "Random", "Stencil"
_SEED = 0


class Domain(Protocol):
    """Voxels to visit. Each method gives between 1 and ``count`` of them, as (n, 3) integers."""

    def in_order(self, count: int) -> np.ndarray: ...
    def first_of_leaves(self, count: int) -> np.ndarray: ...
    def first_of_lowers(self, count: int) -> np.ndarray: ...
    def shuffled(self, count: int) -> np.ndarray: ...


class LeafVoxels:
    """A grid's active leaf voxels, in storage order: every one of them lies in a leaf."""

    def __init__(self, walk: Walk) -> None:
        self._walk, counts = walk, np.diff(walk.leaves.starts)
        self.total = int(counts.sum())
        if not self.total:
            raise VdbtoolError(
                f"{walk.grid.source}: no leaf has an active voxel, so there is nothing to visit",
                "use --domain to time a cube",
            )
        self._firsts = (np.cumsum(counts) - counts)[counts > 0]
        self._parents = walk.slots(Depth.LOWER, SlotKind.CHILD).split()[0][counts > 0]

    def in_order(self, count: int) -> np.ndarray:
        return self._ranked(np.arange(min(count, self.total)))

    def first_of_leaves(self, count: int) -> np.ndarray:
        return self._ranked(self._firsts[:count])

    def first_of_lowers(self, count: int) -> np.ndarray:
        return self._ranked(self._firsts[np.diff(self._parents, prepend=-1) > 0][:count])

    def shuffled(self, count: int) -> np.ndarray:
        random = np.random.default_rng(_SEED)
        ranks = random.choice(self.total, min(count, self.total), replace=False)
        return random.permutation(self._ranked(np.sort(ranks)))

    def _ranked(self, ranks: np.ndarray) -> np.ndarray:
        """The voxels at these ascending places in storage order."""
        picked, seen = [], 0
        for voxels in self._walk.voxels():
            start, end = np.searchsorted(ranks, [seen, seen + len(voxels)])
            picked.append(voxels.ijk[ranks[start:end] - seen])
            if (seen := seen + len(voxels)) > ranks[-1]:
                break
        return np.concatenate(picked)


class Cube:
    """The voxels from 0 to ``last`` on each axis, whatever the grid holds there.

    Its leaves and lower nodes are the aligned blocks of their sizes that lie wholly within it.
    """

    def __init__(self, last: int) -> None:
        self._side = last + 1

    def in_order(self, count: int) -> np.ndarray:
        return self._lattice(count, 1)

    def first_of_leaves(self, count: int) -> np.ndarray:
        return self._lattice(count, LEAF.span)

    def first_of_lowers(self, count: int) -> np.ndarray:
        return self._lattice(count, LOWER.span)

    def shuffled(self, count: int) -> np.ndarray:
        return np.random.default_rng(_SEED).integers(0, self._side, (count, 3))

    def _lattice(self, count: int, step: int) -> np.ndarray:
        side = max(1, self._side // step)
        row, z = np.divmod(np.arange(min(count, side**3)), side)
        return np.stack([*np.divmod(row, side), z], axis=1) * step


def visit(pattern: str, domain: Domain, count: int, run: int) -> tuple[np.ndarray, int]:
    """``count`` int32 voxels, and how many go to a thread: ``run``, or else whole stencils."""
    if pattern == "Stencil":
        ijk = domain.in_order(ceil_div(count, len(STENCIL)))[:, None] + STENCIL
        run = max(1, run // len(STENCIL)) * len(STENCIL)
    else:
        jumps = {"LeafJump": domain.first_of_leaves, "NodeJump": domain.first_of_lowers}
        ijk = {"Sequential": domain.in_order, "Random": domain.shuffled, **jumps}[pattern](count)
    return np.resize(ijk, (count, 3)).astype(np.int32), run
