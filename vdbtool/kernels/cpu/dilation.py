"""A dilation by one voxel, as shifts of whole masks.

A mask's word is a plane of constant x, in which a byte is a y and a bit of it a z.
"""

from collections.abc import Iterator

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, LEAF

_LOW_Z = np.uint64(0x0101010101010101)
_HIGH_Z = _LOW_Z << 7


def dilated_pieces(origins: Array, masks: Array, axes: int, first: int = 0) -> Iterator[Pair]:
    """Leaves whose union is these, dilated along up to so many ``axes`` from ``first`` on."""
    if not axes or first == 3:
        yield origins, masks
        return
    within, below, above = _moved(masks, first)
    if axes >= 3 - first:  # no axis that is left has to stay, so one call serves both
        yield from dilated_pieces(origins, masks | within, axes - 1, first + 1)
    else:
        yield from dilated_pieces(origins, masks, axes, first + 1)
        yield from dilated_pieces(origins, within, axes - 1, first + 1)
    for step, edge, crossing in ((-LEAF.span, INT32_MIN, below), (LEAF.span, INT32_MAX - 7, above)):
        used = ((crossing != 0).view(np.uint64)[:, 0] != 0) & (origins[:, first] != edge)
        beside = origins.compress(used, axis=0)
        beside[:, first] += step
        yield from dilated_pieces(beside, crossing.compress(used, axis=0), axes - 1, first + 1)


def _moved(masks: Array, axis: int) -> tuple[Array, Array, Array]:
    """Each voxel moved by 1 both ways: in its own leaf, in the one below and in the one above."""
    if axis == 2:
        within = (masks & ~_HIGH_Z) << 1 | (masks & ~_LOW_Z) >> 1
        return within, (masks & _LOW_Z) << 7, (masks & _HIGH_Z) >> 7
    if axis == 1:
        return masks << 8 | masks >> 8, masks << 56, masks >> 56
    within, below, above = np.zeros((3, *masks.shape), np.uint64)
    within[:, 1:] = masks[:, :-1]
    within[:, :-1] |= masks[:, 1:]
    below[:, 7], above[:, 0] = masks[:, 0], masks[:, 7]
    return within, below, above
