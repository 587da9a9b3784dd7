"""From ranked masks to NanoVDB's nodes, in a buffer that starts as zeros."""

import numpy as np

from vdbtool.arrays import put_bytes, view_rows
from vdbtool.grid import layout
from vdbtool.grid.layout import HEADER, LEAF, LOWER, NODE_HAS_BOX, UPPER, GridType, Level
from vdbtool.grid.plan import TreePlan, stored_world_box
from vdbtool.grid.transform import Transform
from vdbtool.kernels.cpu.masks import run_heads
from vdbtool.kernels.topology import Topology
from vdbtool.threads import blocks, in_threads

_BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_LOWEST = _BYTE_BITS.argmax(axis=1).astype(np.uint8)
_EXTENT = 7 - _BYTE_BITS[:, ::-1].argmax(axis=1).astype(np.uint8) - _LOWEST
#: An index leaf packs seven running totals of its planes' voxels, and a plane adds to its own on.
_PLANE_WEIGHTS = np.array([sum(1 << 9 * x for x in range(own, 7)) for own in range(8)], np.uint64)
_LEAVES_AT_ONCE = 2048


def allocate(plan: TreePlan, size: int) -> np.ndarray:
    return np.zeros(size, np.uint8)


def write_nodes(
    data: np.ndarray, plan: TreePlan, topology: Topology, payload: np.ndarray | None = None
) -> None:
    """``payload`` is each voxel's first point (and the end), its float32 value, or None."""
    nodes = layout.node_layout(plan.grid_type)
    uppers = view_rows(data, plan.upper, nodes.upper, plan.counts.upper)
    lowers = view_rows(data, plan.lower, nodes.lower, plan.counts.lower)
    leaves = view_rows(data, plan.leaf, nodes.leaf, plan.counts.leaf)
    if not len(leaves):
        return
    origins = leaf_origins(topology.tile_keys, topology.lower_places, topology.leaf_places)
    words = topology.leaf.reshape(len(leaves), -1, 2)

    def write(span: slice) -> None:
        planes = np.ascontiguousarray(words[span, :, 0]).view(np.uint64)
        first = words[span, 0, 1].astype(np.int64)
        write_leaves(leaves[span], plan.grid_type, origins[span], planes, first, payload)

    in_threads(write, blocks(len(leaves), _LEAVES_AT_ONCE))
    boxes = np.stack([leaves["box_min"], leaves["box_min"] + leaves["box_extent"]], axis=1)
    write_internal(lowers, LOWER, boxes, plan.leaf - plan.lower, leaves.itemsize)
    write_internal(uppers, UPPER, lowers["box"], plan.lower - plan.upper, lowers.itemsize)


def leaf_origins(
    tile_keys: np.ndarray, lower_places: np.ndarray, leaf_places: np.ndarray
) -> np.ndarray:
    """Each leaf's least voxel, from the fields of a ``Topology``."""
    origins = layout.root_origin(tile_keys)
    for level, places in ((UPPER, lower_places), (LOWER, leaf_places)):
        origins = origins[places // level.slots] + level.slot_offset(places % level.slots)
    return origins


def write_leaves(
    leaves: np.ndarray,
    grid_type: GridType,
    origins: np.ndarray,
    planes: np.ndarray,
    first: np.ndarray,
    payload: np.ndarray | None,
) -> None:
    """``planes`` are the leaves' masks, and ``first`` the number of each one's first voxel."""
    write_masks(leaves, origins, planes)
    if payload is None:
        leaves["first"] = first + 1
        leaves["counts"] = np.einsum("ij,j", np.bitwise_count(planes), _PLANE_WEIGHTS)
        return
    active = np.unpackbits(planes.view(np.uint8), axis=1, bitorder="little").view(bool)
    voxels = slice(first[0], first[0] + np.count_nonzero(active))
    if grid_type == GridType.FLOAT:
        leaves["values"][active] = payload[voxels]
        return
    counts = np.zeros((len(leaves), LEAF.slots), np.uint16)
    counts[active] = payload[1:][voxels] - payload[voxels]
    leaves["totals"] = running_totals(counts)
    leaves["first"] = payload[first]
    leaves["count"] = counts[:, -1]


def write_masks(leaves: np.ndarray, origins: np.ndarray, planes: np.ndarray) -> None:
    """And the boxes. A mask is 8 planes of constant x, in which a byte is a y and a bit a z."""
    rows = _or_eights(planes.ravel()).view(np.uint8)
    xs, ys = (np.packbits(part != 0, bitorder="little") for part in (planes, rows))
    used = np.stack([xs, ys, _or_eights(rows)], axis=1)
    leaves["box_min"] = origins + _LOWEST.take(used)
    leaves["box_extent"] = _EXTENT.take(used)
    leaves["flags"] = NODE_HAS_BOX
    leaves["mask"] = planes


def _or_eights(bits: np.ndarray) -> np.ndarray:
    """The union of each eight in a row. NumPy is slow to reduce so short an axis."""
    for _ in range(3):
        bits = bits[::2] | bits[1::2]
    return bits


def running_totals(counts: np.ndarray) -> np.ndarray:
    """Each row's running sums, in place. One multiplication does those of four uint16."""
    fours, each = counts.view(np.uint64), np.uint64(0x0001_0001_0001_0001)
    fours *= each
    carries = np.cumsum(fours[:, :-1] >> 48, axis=1)
    carries *= each
    fours[:, 1:] += carries
    return counts


def write_internal(
    nodes: np.ndarray, level: Level, boxes: np.ndarray, distance: int, child_size: int
) -> None:
    """Fill the parents of children that have these (n, 2, 3) ``boxes`` and are in tree order.

    The first child lies ``distance`` bytes after the first of ``nodes``.
    """
    corner = boxes[:, 0]
    cell = corner >> level.bits + level.shift
    heads = run_heads(cell[:, 0]) | run_heads(cell[:, 1]) | run_heads(cell[:, 2])
    first, node, slot = np.flatnonzero(heads), np.cumsum(heads) - 1, level.slot(*corner.T)
    nodes["box"][:, 0] = np.minimum.reduceat(corner, first)
    nodes["box"][:, 1] = np.maximum.reduceat(boxes[:, 1], first)
    nodes["flags"] = NODE_HAS_BOX
    words = np.flatnonzero(heads | run_heads(slot >> 6))
    bits = np.bitwise_or.reduceat(np.uint64(1) << (slot & 63).astype(np.uint64), words)
    nodes["child_mask"][node[words], slot[words] >> 6] = bits
    offsets = distance + np.arange(len(boxes)) * child_size - node * nodes.itemsize
    nodes["table"]["child"][node, slot] = offsets


def write_root(data: np.ndarray, plan: TreePlan, transform: Transform, header: bytes) -> None:
    """Write the root and its table, and the header, to which the root's box gives the world box."""
    put_bytes(data, 0, header)
    nodes = layout.node_layout(plan.grid_type)
    boxes = view_rows(data, plan.upper, nodes.upper, plan.counts.upper)["box"]
    write_root_table(data, plan, boxes, transform)


def write_root_table(
    data: np.ndarray, plan: TreePlan, boxes: np.ndarray, transform: Transform
) -> None:
    """The root from the upper nodes' boxes, in a buffer that has its header and may end there."""
    nodes = layout.node_layout(plan.grid_type)
    root = view_rows(data, plan.root, nodes.root, 1)[0]
    root["box"][0] = boxes[:, 0].min(axis=0, initial=layout.INT32_MAX)
    root["box"][1] = boxes[:, 1].max(axis=0, initial=layout.INT32_MIN)
    root["table_size"] = len(boxes)
    table = view_rows(data, plan.root + nodes.root.itemsize, nodes.entry, len(boxes))
    table["key"] = layout.root_key(boxes[:, 0])
    table["child"] = plan.upper - plan.root + np.arange(len(boxes)) * nodes.upper.itemsize
    view_rows(data, 0, HEADER, 1)["world_box"] = stored_world_box(transform, root["box"])
