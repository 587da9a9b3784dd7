"""Sets of leaves: their union, and where the leaves or voxels of one are in another."""

import numpy as np

from vdbtool.arrays import Array, Pair, run_heads, starts_of, unpack_bits
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, LOWER, UPPER
from vdbtool.grid.order import first_children, order_keys
from vdbtool.grid.volume import Leaves, Parents
from vdbtool.kernels.cpu.dilation import dilated_pieces
from vdbtool.kernels.cpu.masks import count_bits, running_totals
from vdbtool.kernels.cpu.walk import bit_starts, list_bits
from vdbtool.threads import blocks, in_threads

_LEAVES_AT_ONCE = 1 << 10


def unite(origins: Array, masks: Array) -> Leaves:
    """Any leaves, put in order. Those in one place are ORed, and empty ones are dropped."""
    [keys], is_used = order_keys(origins), (masks != 0).view(np.uint64)[:, 0] != 0
    order = keys.argsort(kind="stable")  # which merges the stretches that are in order
    order = order.compress(is_used.take(order))
    heads = run_heads(keys.take(order))
    united = masks.take(order[heads], axis=0)
    # Most leaves come once, and NumPy is slow to reduce runs of one.
    leaf_of = np.cumsum(heads)[~heads] - 1
    firsts = np.flatnonzero(run_heads(leaf_of))
    united[leaf_of[firsts]] |= np.bitwise_or.reduceat(masks.take(order[~heads], axis=0), firsts)
    return Leaves(origins.take(order[heads], axis=0) & -LEAF.span, united, *bit_starts(united))


def dilate(leaves: Leaves, axes: int) -> Leaves:
    """With every voxel that is at most 1 away along at most so many axes, and within int32."""
    pieces = dilated_pieces(leaves.origins, leaves.masks, axes)
    return unite(*map(np.concatenate, zip(*pieces, strict=True)))


def find(ordered: Array, origins: Array) -> Array:
    """The int64 number of the leaf that holds each of (n, 3) voxels, or -1."""
    keys, wanted = order_keys(ordered, origins)
    numbers = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1).take(numbers) == wanted, numbers, -1)


def count_before(ordered: Array, origins: Array) -> Array:
    """How many ``ordered`` origins would come before a leaf at each of ``origins``, as int64."""
    keys, wanted = order_keys(ordered, origins)
    return keys.searchsorted(wanted)


def masks_at(leaves: Leaves, origins: Array) -> Array:
    """The mask of the leaf at each place, which is empty where there is none."""
    return _take_masks(leaves, find(leaves.origins, origins))


def as_built(grid: GridBuffer) -> Leaves:
    """The leaves of a grid that is ``as_built``, without a walk."""
    stored, voxels = grid.nodes("leaf"), int(grid.header["active_voxels"])
    starts = np.append(stored["first"].astype(np.int64) - 1, voxels)
    return Leaves(stored["box_min"] & -LEAF.span, stored["mask"].copy(), starts, voxels)


def voxel_map(new: Leaves, old: Leaves) -> Array:
    """For each active voxel of ``new``, its int64 row in ``old``, or -1."""
    leaf = find(old.origins, new.origins)
    words = _take_masks(old, leaf)
    counts = np.bitwise_count(words)
    before = counts.cumsum(axis=1, dtype=np.int64) - counts + old.starts.take(leaf)[:, None]
    positions = list_bits(new.masks)
    word, bit = words.take(positions >> 6), np.uint64(1) << (positions & 63).view(np.uint64)
    rows = before.take(positions >> 6) + np.bitwise_count(word & bit - 1)
    return np.where(word & bit, rows, -1)


def carry(
    new: Leaves, old: Leaves, tile_rows: Array | None, rows: Array, out: Array, fills: bool
) -> None:
    """Give each new voxel the row that it had, where rows are counted from 1 in both.

    A new leaf whose ``tile_rows`` is not 0 has that row throughout. Any other voxel gets row 0 if
    ``fills``, and is otherwise left alone.
    """
    found = find(old.origins, new.origins)
    old_masks, old_starts = _take_masks(old, found), old.starts.take(found)

    def carry_some(span: slice) -> None:
        own = out[1 + new.starts[span.start] : 1 + new.starts[span.stop]]
        if fills:
            own[...] = rows[0]
        active, had = unpack_bits(new.masks[span]), unpack_bits(old_masks[span])
        counts = count_bits(old_masks[span])
        old_rows = np.arange(1, 1 + counts.sum()) + (
            old_starts[span] - starts_of(counts)[:-1]
        ).repeat(counts)
        own[had[active]] = rows.take(old_rows[active[had]], axis=0)
        if tile_rows is not None and tile_rows[span].any():
            sources = tile_rows[span].repeat(np.diff(new.starts[span.start : span.stop + 1]))
            own[sources > 0] = rows.take(sources[sources > 0], axis=0)

    in_threads(carry_some, blocks(len(found), _LEAVES_AT_ONCE))


def parents(ijk: Array) -> Parents:
    """The upper and the lower nodes that hold (n, 3) voxels."""
    lowers = ijk[first_children(ijk, LOWER)] & -LOWER.span
    lowers = lowers[np.unique(order_keys(lowers)[0], return_index=True)[1]]
    return Parents(lowers[first_children(lowers, UPPER)] & -UPPER.span, lowers)


def join_points(parts: Leaves, leaf_of: Array, points: Array, counts: Array) -> Pair:
    """Join the leaves that several batches have of one point grid. The arguments are on the host.

    ``parts`` are the batches' leaves end to end, so they may repeat. Each becomes part of leaf
    ``leaf_of`` and has so many ``points``; each of their voxels has ``counts``. Gives each leaf's
    running totals by slot, and the points by voxel and then in input order.
    """
    bits = np.unpackbits(parts.masks.view(np.uint8), bitorder="little")
    moves = (leaf_of - np.arange(len(leaf_of))) * LEAF.slots
    slots = np.flatnonzero(bits.view(bool)) + np.repeat(moves, np.diff(parts.starts))
    order = slots.argsort(kind="stable")
    slots, lengths = slots.take(order), counts.take(order)
    heads, targets = run_heads(slots), starts_of(lengths)
    in_slots = np.zeros((leaf_of.max() + 1, LEAF.slots), np.uint16)
    in_slots.put(slots[heads], np.diff(targets[np.append(heads, True)]))
    rows = np.repeat(starts_of(counts).take(order) - targets[:-1], lengths)
    rows += np.arange(len(rows))
    return running_totals(in_slots), rows


def _take_masks(leaves: Leaves, numbers: Array) -> Array:
    return np.vstack([leaves.masks, np.zeros(8, np.uint64)]).take(numbers, axis=0)
