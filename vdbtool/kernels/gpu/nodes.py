"""Launchers for nodes.cu: from ranked masks to NanoVDB's nodes."""

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.layout import LEAF, LOWER, UPPER, GridType, node_layout
from vdbtool.grid.plan import TreePlan
from vdbtool.grid.transform import Transform
from vdbtool.kernels.gpu.lattice import lattice
from vdbtool.kernels.gpu.launch import BLOCK, launch
from vdbtool.kernels.topology import Topology

_LEAF_KINDS = {GridType.INDEX: 0, GridType.POINTS: 1, GridType.FLOAT: 2}


def allocate(size: int) -> Array:
    """A grid's buffer. Kernels write every byte, so it is not cleared."""
    return cupy.empty(size, np.uint8)


def write_nodes(data: Array, plan: TreePlan, topology: Topology, payload: Array = None) -> None:
    """``payload`` is each voxel's first point (and the end), its float32 value, or None."""
    uppers, lowers, leaves = plan.counts
    size, out = node_layout(plan.grid_type).leaf.itemsize, data[plan.leaf :]
    levels = topology.upper, uppers, topology.lower, lowers, topology.leaf, leaves
    kind = _LEAF_KINDS[plan.grid_type]
    launch("nodes.write_leaves", leaves, out, size, kind, topology.tile_keys, *levels, payload)
    filling = out, size, topology.leaf, leaves, payload
    if plan.grid_type == GridType.POINTS:
        launch("nodes.write_point_totals", leaves * LEAF.slots // 8, *filling)
    elif plan.grid_type == GridType.FLOAT:
        launch("nodes.write_float_values", leaves * LEAF.slots // 4, *filling)
    launch("nodes.write_lowers", lowers * BLOCK, data, plan.lower, topology.lower, plan.leaf, size)
    parts = uppers * UPPER.slots // LOWER.slots
    launch("nodes.write_uppers", parts * BLOCK, data, plan.upper, topology.upper, plan.lower)


def write_root(data: Array, plan: TreePlan, tile_keys: Array, transform: Transform) -> None:
    """Write the root and its table, and the world box into the header, which must be in place."""
    places = plan.root, plan.upper
    launch("nodes.write_root", BLOCK, data, *places, tile_keys, len(tile_keys), lattice(transform))
