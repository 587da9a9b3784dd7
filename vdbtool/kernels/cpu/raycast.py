"""Rays that are given in world space: ``cuda/raycast.cu``, operation for operation."""

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.transform import Transform
from vdbtool.kernels.cpu.answers import answers, joined
from vdbtool.kernels.cpu.tracer import BATCH, Tracer
from vdbtool.kernels.cpu.traversal import Traversal
from vdbtool.kernels.reaching import Reached, heading_map
from vdbtool.threads import even_blocks, in_threads

_NEAR = 2.0**20  # voxels: a ray from farther is first brought up to the box
_MOST_MOVES = 64


def cast(
    grid: GridBuffer,
    box: np.ndarray,
    origins: Array,
    directions: Array,
    max_distance: float,
    level_set: bool,
) -> Reached:
    """Each ray's first active voxel, or a level set's first zero. ``box`` holds all of those."""
    tracer, (turning, scale) = Tracer(grid, level_set), heading_map(grid.transform)

    @np.errstate(all="ignore")
    def answer(batch: slice) -> Reached:
        origin, direction = (rows[batch].astype(np.float64) for rows in (origins, directions))
        direction = np.ldexp(direction, 1 - np.frexp(_largest(direction))[1][:, None])
        heading = turning.to_index(direction)
        moved = _approach(origin, direction, heading, grid.transform, box)
        x, y, z = direction.T
        length = np.sqrt(x * x + y * y + z * z)
        limit = (max_distance / length * (1 + 2.0**-40) - moved) * scale + 1
        start = grid.transform.to_index(origin) + 0.5
        rows, ijk, t = tracer.trace(Traversal(start.T.copy(), heading.T.copy(), box, limit))
        time = t / scale
        distance = (moved[rows] + time) * length[rows]
        at = origin[rows] + time[:, None] * direction[rows]
        near = distance <= max_distance
        return answers(grid, len(origin), rows[near], ijk[near], distance[near], at[near])

    return joined(in_threads(answer, even_blocks(len(origins), BATCH) or [slice(0)]))


def _largest(rows: Array) -> Array:
    return np.fmax.reduce(np.abs(rows.T))


def _approach(
    origin: Array, direction: Array, heading: Array, transform: Transform, box: np.ndarray
) -> Array:
    """Move the origins that are far from the box up to it, and give by how many directions."""
    turning, scale = heading_map(transform)
    moved, pace = np.zeros(len(origin)), _largest(heading) * scale
    side = np.where(heading < 0, box[1] + 2.0, box[0] - 2.0) / scale
    for _ in range(_MOST_MOVES):
        times = (side - turning.to_index(origin - transform.origin)) / heading
        time = np.fmax.reduce(np.where(heading != 0, times, 0).T, initial=0)
        if not len(far := np.flatnonzero(time * pace > _NEAR)):
            break
        time = time[far] * (1 - 2.0**-40)
        step, error = _exact_product(time[:, None], direction[far])
        origin[far] = origin[far] + step + error
        moved[far] += time
    return moved


def _exact_product(a: Array, b: Array) -> Pair:
    """The rounded product and its error (Dekker), which a GPU has from a fused multiply-add."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Array) -> Pair:
    """Two numbers of 26 bits each, whose sum is ``x``."""
    high = ((x.view(np.int64) + (1 << 26)) & -(1 << 27)).view(np.float64)
    return high, x - high
