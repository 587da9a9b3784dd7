"""Find the balls that matter to each cell, and from those the values of leaves.

Vectors are (3, ...) here, since NumPy is slow along a short last axis.
"""

from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np

from vdbtool.arrays import Array, Pair, pack_bits, run_heads, starts_of
from vdbtool.grid.layout import LEAF
from vdbtool.kernels.balls import VOXEL_STEPS, WEIGHT_STEPS, Balls, CellSet, Shape, SizeCheck
from vdbtool.threads import blocks, in_threads

_PAIRS_AT_ONCE = 1 << 9  # of a leaf and a ball, with a float for each voxel
_LAYERS = np.arange(LEAF.span, dtype=np.float32) - np.float32(3.5)  # from a leaf's centre
_NO_KEY = np.iinfo(np.int64).max


def narrow(balls: Balls, cells: CellSet, check_size: SizeCheck) -> tuple[CellSet, Array]:
    """The cells that may have active voxels, each with a list of its own; and those wholly inside.

    A cell's *leader* is the ball that scores best at its worst corner. A candidate is kept if it
    reaches the cell and may matter beside the leader there. So lists stay short at any radius.
    """
    half, centers = np.float32((cells.span - 1) / 2), _centers(cells)
    used = np.flatnonzero(cells.lists.ravel() >= 0)
    lists, owners = cells.lists.take(used), used // cells.lists.shape[1]
    begins = cells.begins.take(lists)
    starts = starts_of(cells.ends.take(lists) - begins)
    check_size(4 * int(starts[-1]))

    def find_reaching(span: slice) -> tuple[Array, ...]:
        first, last = starts.searchsorted([span.start, span.stop - 1], "right") - 1
        some = slice(first, last + 1)
        lengths = np.diff(starts[first : last + 2].clip(span.start, span.stop))
        places = (begins[some] - starts[some]).repeat(lengths) + np.arange(span.start, span.stop)
        rows = places.astype(np.uint32) if cells.members is None else cells.members.take(places)
        cell = owners[some].repeat(lengths)
        offsets, radii = _offsets(balls, rows, centers.take(cell, axis=0)), _radii(balls, rows)
        near = np.flatnonzero(_nearest_squared(offsets, half) < _reach_squared(balls, radii))
        rows, cell, offsets = rows.take(near), cell.take(near), offsets.take(near, axis=1)
        scores = _score(balls, _farthest_squared(offsets, half), _radii(balls, rows))
        heads = np.flatnonzero(run_heads(cell))
        keys = np.minimum.reduceat(_ordered(scores).astype(np.int64) << 32 | rows, heads)
        return rows, cell.take(heads), np.diff(heads, append=len(rows)), keys

    found = in_threads(find_reaching, blocks(int(starts[-1])))
    leaders = np.full(len(centers), _NO_KEY)
    for _, reached, _, keys in found:
        leaders[reached] = np.minimum(leaders[reached], keys)
    is_inside = (leaders >> 32 <= _ordered(-balls.half_width)) & (balls.shape == Shape.SKIN)

    def keep(part: tuple[Array, ...]) -> Pair:
        rows, reached, lengths, _ = part
        leader, center = leaders.take(reached) & 0xFFFFFFFF, centers.take(reached, axis=0)
        own = _offsets(balls, rows, center.repeat(lengths, axis=0)), _radii(balls, rows)
        best = _offsets(balls, leader, center).repeat(lengths, axis=1)
        is_kept = _may_matter(balls, *own, best, _radii(balls, leader.repeat(lengths)), half)
        is_kept &= ~is_inside.take(reached).repeat(lengths)
        return rows[is_kept], np.add.reduceat(is_kept, starts_of(lengths)[:-1], dtype=np.int64)

    kept, counts = in_threads(keep, found), np.zeros(len(centers), np.int64)
    for (_, reached, _, _), (_, lengths) in zip(found, kept, strict=True):
        counts[reached] += lengths
    members = np.concatenate([np.empty(0, np.uint32), *(rows for rows, _ in kept)])
    origins, edges = cells.origins[counts > 0], starts_of(counts[counts > 0])
    own_lists = np.arange(len(origins))[:, None]
    narrowed = CellSet(cells.span, origins, own_lists, edges[:-1], edges[1:], members)
    return narrowed, cells.origins[is_inside]


def fill_leaves(balls: Balls, leaves: CellSet) -> Pair:
    """The masks and the (n, 512) values of leaves as ``narrow`` gives them."""
    centers, counts = _centers(leaves), leaves.ends - leaves.begins
    masks, values = np.empty((len(counts), 8), "u8"), np.empty((len(counts), LEAF.slots), "f4")

    def fill(group: Array) -> None:
        """Leaves with about as many candidates. The shorter lists repeat their last."""
        assert leaves.members is not None
        turns = np.arange(counts[group[0]])[:, None]
        rows = leaves.members.take(leaves.begins[group] + np.minimum(turns, counts[group] - 1))
        steps = _LAYERS - _offsets(balls, rows, centers[group])[..., None]
        if balls.shape == Shape.SHEET:
            found, is_near = _mean_heights(balls, rows, steps, turns < counts[group])
        else:
            found, is_near = _least_scores(balls, rows, steps), np.array(True)
        if balls.shape == Shape.FOG:
            found, is_active = 1 - found, found < 1
        else:
            found *= balls.voxel_size
            is_active = (np.abs(found) < balls.background) & is_near
        beyond = np.where(found < 0, 0 - balls.background, balls.background)
        masks[group], values[group] = pack_bits(is_active), np.where(is_active, found, beyond)

    in_threads(fill, _groups(counts))
    return masks, values


def _groups(counts: Array) -> Iterator[Array]:
    order, first = np.argsort(-counts, kind="stable"), 0
    while first < len(order):
        size = min(max(8 * _PAIRS_AT_ONCE // counts[order[first]], 1), _PAIRS_AT_ONCE // 4)
        yield order[first : first + size]
        first += size


def _squared_distances(steps: Array) -> Iterator[tuple[slice, Array]]:
    """From (3, turns, leaves, 8) steps along each axis: some turns, and their d² at each voxel."""
    for turns in blocks(steps.shape[1], _PAIRS_AT_ONCE // steps.shape[2]):
        yield turns, _sum_axes(np.square(steps[:, turns]))


def _sum_axes(terms: Array) -> Array:
    """x + (y + z) at each voxel, as (8, turns, leaves, 64). NumPy broadcasts short rows slowly."""
    x, y, z = terms
    sums = np.moveaxis(x, -1, 0)[..., None].repeat(LEAF.span**2, axis=-1)
    sums += y.repeat(LEAF.span, axis=-1) + np.tile(z, LEAF.span)
    return sums


def _by_leaf(planes: Array) -> Array:
    """(8, leaves, 64) as (leaves, 512)."""
    return planes.swapaxes(0, 1).reshape(-1, LEAF.slots)


def _least(parts: Iterable[Array]) -> Array:
    """Over all turns."""
    return reduce(np.minimum, (part.min(axis=1) for part in parts))


def _least_scores(balls: Balls, rows: Array, steps: Array) -> Array:
    parts = _squared_distances(steps)
    if balls.radii is None:  # a score never falls as d² grows
        return _by_leaf(_score(balls, _least(squared for _, squared in parts), balls.largest))
    radii = balls.radii.take(rows)[..., None]
    return _by_leaf(_least(_score(balls, squared, radii[turns]) for turns, squared in parts))


def _mean_heights(balls: Balls, rows: Array, steps: Array, exists: Array) -> Pair:
    """Also whether each voxel is within a ball's radius of it, along the sheet."""
    assert balls.normals is not None
    areas = np.broadcast_to(np.square(_radii(balls, rows)), rows.shape)[..., None]
    least = _least(squared for _, squared in _squared_distances(steps))
    if balls.radii is None:
        gap = least - np.square(balls.largest)
    else:
        gap = _least(squared - areas[turns] for turns, squared in _squared_distances(steps))
    rises = steps * np.moveaxis(balls.normals.take(rows, axis=0), -1, 0)[..., None]
    scales, inverses = exists[..., None] * np.float32(WEIGHT_STEPS), 1 / areas
    total, weight = np.zeros((2, *least.shape), np.int64)
    for turns, squared in _squared_distances(steps):
        nearness = np.maximum(1 - (squared - least[:, None]) * inverses[turns], np.float32(0))
        weights = np.trunc(nearness * nearness * scales[turns])
        weight += weights.sum(axis=1, dtype=np.int64)
        total += (weights * _sum_axes(rises[:, turns]) * VOXEL_STEPS).sum(axis=1, dtype=np.int64)
    mean = (total / (weight * VOXEL_STEPS)).astype(np.float32)
    return _by_leaf(mean), _by_leaf(gap < mean * mean)


def _may_matter(
    balls: Balls, own: Array, radii: Array, best: Array, best_radii: Array, half: np.float32
) -> Array:
    """Two balls' d² differ by a linear function, so its least in a cell is at a corner."""
    apart = own - best
    excess = _sum(apart * (own + best) - 2 * half * np.abs(apart))
    if balls.shape == Shape.SHEET:
        return excess <= radii * radii
    if balls.radii is None:
        return excess <= 0
    own, best = (
        np.where(radii > best_radii, _farthest_squared(v, half), _nearest_squared(v, half))
        for v in (own, best)
    )
    if balls.shape == Shape.FOG:
        return excess <= (radii * radii / (best_radii * best_radii) - 1) * best
    return excess <= (radii - best_radii) * (np.sqrt(own) + np.sqrt(best))


def _score(balls: Balls, squared: Array, radii: Array | np.float32) -> Array:
    """Less is nearer."""
    if balls.shape == Shape.SKIN:
        return np.sqrt(squared) - radii
    return squared / (radii * radii) if balls.shape == Shape.FOG else squared


def _reach_squared(balls: Balls, radii: Array) -> Array:
    if balls.shape == Shape.SHEET:
        return radii * radii + (np.square(balls.largest) + np.square(balls.half_width))
    return np.square(radii + balls.half_width)


def _centers(cells: CellSet) -> Array:
    return cells.origins + (cells.span - 1) / 2


def _offsets(balls: Balls, rows: Array, centers: Array) -> Array:
    offsets = balls.centers.take(rows, axis=0) - centers
    return np.moveaxis(offsets, -1, 0).astype(np.float32, order="C")


def _radii(balls: Balls, rows: Array) -> Array:
    return np.array(balls.largest) if balls.radii is None else balls.radii.take(rows)


def _nearest_squared(offsets: Array, half: np.float32) -> Array:
    return _sum(np.square(np.maximum(np.abs(offsets) - half, np.float32(0))))


def _farthest_squared(offsets: Array, half: np.float32) -> Array:
    return _sum(np.square(np.abs(offsets) + half))


def _sum(vectors: Array) -> Array:
    return vectors[0] + (vectors[1] + vectors[2])


def _ordered(scores: Array | np.float32) -> Array:
    """int32 that sort as the floats do."""
    bits = np.asarray(scores).view(np.int32)
    return bits ^ (bits >> 31 & 0x7FFFFFFF)
