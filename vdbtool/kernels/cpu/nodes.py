"""The one writer of NanoVDB's nodes. It writes a level, or a range of one, at a time."""

from collections.abc import Callable

import numpy as np

from vdbtool.arrays import Array, pack_bits, run_heads, unpack_bits
from vdbtool.grid import layout
from vdbtool.grid.access import LEVELS, Depth
from vdbtool.grid.layout import EMPTY_BOX, HEADER, LOWER, NODE_HAS_BOX, GridType
from vdbtool.grid.order import order_keys
from vdbtool.grid.plan import GridPlan, stored_world_box
from vdbtool.grid.volume import Branches, Extents, GridInfo, Parents, Tiles, Volume
from vdbtool.kernels.cpu.masks import mask_boxes, running_totals
from vdbtool.kernels.cpu.measure import row_ranges
from vdbtool.kernels.reductions import empty_range, from_keys, to_keys
from vdbtool.threads import blocks, in_threads

#: An index leaf packs seven running totals of its planes' voxels, and a plane adds to its own on.
_PLANE_WEIGHTS = np.array([sum(1 << 9 * x for x in range(own, 7)) for own in range(8)], np.uint64)
_BLOCK_BYTES = 2 << 20
_POINT_FIELDS = "first", "count", "totals"


def allocate(size: int, zeroed: int) -> Array:
    """Bytes for nodes. The first ``zeroed``, at least, are zero, as all but leaves must be."""
    return np.zeros(size, np.uint8)


def write_leaves(out: Array, volume: Volume) -> Extents:
    """Write a volume's leaves into the bytes ``out``."""
    info, (origins, masks, starts, *_) = volume.info, volume.leaves
    nodes = layout.node_layout(info.grid_type)
    boxes = np.empty((len(origins), 2, 3), np.int32)
    ranges = np.empty((len(origins), 2), nodes.value) if info.has_ranges else None

    def write(span: slice) -> None:
        leaves, box = out.view(nodes.leaf)[span], mask_boxes(masks[span])
        used = starts[1:][span] > starts[span]
        box[~used] = 0
        leaves["box_min"], leaves["box_extent"] = origins[span] + box[:, 0], box[:, 1] - box[:, 0]
        leaves["flags"], leaves["mask"] = NODE_HAS_BOX * used, masks[span]
        boxes[span] = origins[span, None] + box
        boxes[span][~used] = EMPTY_BOX
        _write_contents(leaves, volume, span)
        if ranges is not None:
            ranges[span] = _leaf_ranges(leaves["values"], masks[span])
            _write_ranges(leaves, ranges[span], info)

    in_threads(write, blocks(len(origins), _BLOCK_BYTES // nodes.leaf.itemsize))
    return Extents(origins, boxes, ranges)


def _leaf_ranges(values: Array, masks: Array) -> Array:
    """(leaves, 2): the least and the greatest active value."""
    active, counts = unpack_bits(masks), np.bitwise_count(masks).sum(axis=1, dtype=np.int64)
    ranges = np.tile(empty_range(values.dtype), (len(values), 1))
    taken, used = values[active], counts > 0
    for end, pick in enumerate((np.minimum, np.maximum)):
        ranges[used, end] = pick.reduceat(taken, (counts.cumsum() - counts)[used])
    if values.dtype.kind == "f":  # whose NaN and -0 need more care
        rows = np.flatnonzero(~(abs(ranges) > 0).all(axis=1))
        for end, unused in enumerate(empty_range(values.dtype)):
            ranges[rows, end] = row_ranges(np.where(active[rows], values[rows], unused))[:, end]
    return ranges


def _write_contents(leaves: Array, volume: Volume, span: slice) -> None:
    """What follows the masks."""
    kind, (_, masks, starts, *_) = volume.info.grid_type, volume.leaves
    firsts = None if volume.firsts is None else volume.firsts[span]
    values = None if volume.values is None else volume.values[span]
    if volume.active_values is not None:
        active, rows = unpack_bits(masks[span]), slice(starts[span.start], starts[span.stop])
        if kind == GridType.POINTS:
            values, firsts = np.zeros(active.shape, np.uint16), volume.active_values[starts[span]]
            values[active] = volume.active_values[1:][rows] - volume.active_values[rows]
            running_totals(values)
        else:
            values = np.full(
                active.shape, volume.info.background_value, layout.node_layout(kind).value
            )
            values[active] = volume.active_values[rows]
    if values is None:
        if kind in layout.INDEX_TYPES:
            leaves["first"] = starts[span] + 1 if firsts is None else firsts
        if kind == GridType.INDEX:
            leaves["counts"] = np.einsum("ij,j", np.bitwise_count(masks[span]), _PLANE_WEIGHTS)
    elif firsts is None:
        leaves["values"] = pack_bits(values) if kind == GridType.BOOL else values
    else:  # points, in a grid of their own type or in the older uint32 one
        names = _POINT_FIELDS if kind == GridType.POINTS else ("min", "max", "values")
        for name, field in zip(names, (firsts, values[:, -1], values), strict=True):
            leaves[name] = field


def write_tree(grid: Array, plan: GridPlan, parents: Parents, volume: Volume) -> Callable[[], int]:
    """Write all of a ``grid`` up to the end of its leaves.

    The function that it gives tells the points in the fullest leaf if they are too many, or else 0.
    """
    extents, tiles = write_leaves(grid[plan.leaf : plan.tree_end], volume), volume.tiles
    for depth, origins, out in (
        (Depth.LOWER, parents.lower, grid[plan.lower : plan.leaf]),
        (Depth.UPPER, parents.upper, grid[plan.upper : plan.lower]),
    ):
        branches = Branches(LEVELS[depth], origins, extents, tiles.get(depth), first_child=len(out))
        extents = write_nodes(out, plan.info, branches)
    write_root(grid[: plan.upper], plan.info, plan.head(), extents, tiles.get(Depth.ROOT))

    def overflow() -> int:
        assert volume.active_values is not None
        most = int(np.diff(volume.active_values[volume.leaves.starts]).max(initial=0))
        return most if most > layout.MAX_LEAF_POINTS else 0

    return overflow


def write_nodes(out: Array, info: GridInfo, branches: Branches) -> Extents:
    """Write upper or lower nodes into the bytes ``out``."""
    level, origins, children, tiles, first_child = branches
    dtypes = layout.node_layout(info.grid_type)
    nodes = out.view(getattr(dtypes, level.name))
    child = dtypes.leaf if level is LOWER else dtypes.lower
    if any(info.background):
        nodes["table"]["value"] = info.background_value
    extents = _no_extents(origins, info)

    def enter(members: Extents, mask: str, marked: Array | slice) -> tuple[Array, ...]:
        """Set the members' bits and take in their extents. Gives each one's node and slot."""
        keys, wanted = order_keys(origins, members.origins)
        node, slot = keys.searchsorted(wanted, "right") - 1, level.slot(*members.origins.T)
        words = node[marked], slot[marked] >> 6
        np.bitwise_or.at(nodes[mask], words, np.uint64(1) << (slot[marked] & 63).astype(np.uint64))
        _widen(extents, node, members)
        return node, slot

    node, slot = enter(children, "child_mask", slice(None))
    offsets = first_child + np.arange(len(node)) * child.itemsize - node * nodes.itemsize
    nodes["table"]["child"][node, slot] = offsets
    if tiles:
        places = enter(_tile_extents(tiles, 1 << level.shift, info), "tile_mask", tiles.active)
        nodes["table"]["value"][places] = tiles.values
    used = extents.boxes[:, 0, 0] <= extents.boxes[:, 1, 0]
    nodes["box"] = np.where(used[:, None, None], extents.boxes, origins[:, None])
    nodes["flags"] = NODE_HAS_BOX * used
    _write_ranges(nodes, extents.ranges, info)
    return extents


def write_root(
    out: Array, info: GridInfo, head: bytes, uppers: Extents, tiles: Tiles | None
) -> None:
    """Write all that precedes the upper nodes: ``GridPlan.head``, completed, and the table."""
    dtypes, extents = layout.node_layout(info.grid_type), _no_extents(np.zeros((1, 3)), info)
    out[: len(head)] = np.frombuffer(head, np.uint8)
    root = out[HEADER.itemsize : len(head)].view(dtypes.root)
    table = out[len(head) :].view(dtypes.entry)
    members = [uppers, _tile_extents(tiles, layout.UPPER.span, info)] if tiles else [uppers]
    for some in members:
        _widen(extents, np.zeros(len(some.origins), int), some)
    origins = np.concatenate([some.origins for some in members])
    places = order_keys(origins)[0].argsort().argsort()
    nodes, constant = np.split(places, [len(uppers.origins)])
    table["key"][places] = layout.root_key(origins)
    first_child = len(out) - HEADER.itemsize
    table["child"][nodes] = first_child + np.arange(len(nodes)) * dtypes.upper.itemsize
    if tiles:
        table["active"][constant], table["value"][constant] = tiles.active, tiles.values
    root["box"], root["table_size"] = extents.boxes, len(table)
    _write_ranges(root, extents.ranges, info)
    header = out[: HEADER.itemsize].view(HEADER)
    header["world_box"] = stored_world_box(info.transform, extents.boxes[0])


def _no_extents(origins: Array, info: GridInfo) -> Extents:
    count, dtype = len(origins), layout.node_layout(info.grid_type).value
    ranges = np.tile(empty_range(dtype), (count, 1)) if info.has_ranges else None
    return Extents(origins, np.tile(np.array(EMPTY_BOX, np.int32), (count, 1, 1)), ranges)


def _tile_extents(tiles: Tiles, span: int, info: GridInfo) -> Extents:
    extents, (origins, active, values) = _no_extents(tiles.origins, info), tiles
    extents.boxes[active] = origins[active, None] + np.array([[0], [span - 1]], np.int32)
    if extents.ranges is not None:
        extents.ranges[active] = row_ranges(values[active, None])
    return extents


def _widen(extents: Extents, owner: Array, members: Extents) -> None:
    """Take each member into the extents of its ``owner``, which is ascending."""
    starts = np.flatnonzero(run_heads(owner))
    rows, boxes, ranges = owner[starts], extents.boxes, extents.ranges
    for end, pick in enumerate((np.minimum, np.maximum)):
        boxes[rows, end] = pick(boxes[rows, end], pick.reduceat(members.boxes[:, end], starts))
        if ranges is not None and members.ranges is not None:  # as keys, in which -0 is below 0
            keys = pick.reduceat(to_keys(members.ranges, end), starts)
            ranges[rows, end] = from_keys(pick(keys, to_keys(ranges[rows], end)), ranges.dtype)


def _write_ranges(nodes: Array, ranges: Array | None, info: GridInfo) -> None:
    """A node with no active value states the background."""
    if ranges is not None:
        is_empty = ranges[:, :1] > ranges[:, 1:]
        nodes["min"], nodes["max"] = np.where(is_empty, info.background_value, ranges).T
