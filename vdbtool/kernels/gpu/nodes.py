"""Launchers for nodes.cu: from ranked masks to NanoVDB's nodes."""

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.layout import LEAF, GridType, node_layout
from vdbtool.grid.plan import TreePlan
from vdbtool.grid.transform import Transform
from vdbtool.kernels.gpu.lattice import lattice
from vdbtool.kernels.gpu.launch import BLOCK, by_value, launch
from vdbtool.kernels.topology import Topology

_WARP = 32
_LEAF_KINDS = {GridType.INDEX: 0, GridType.POINTS: 1, GridType.FLOAT: 2}


def allocate(plan: TreePlan, size: int) -> Array:
    """A grid's buffer, cleared up to its leaves. Kernels write every byte of the rest."""
    data = cupy.empty(size, np.uint8)
    data.data.memset_async(0, plan.leaf)
    return data


def write_nodes(data: Array, plan: TreePlan, topology: Topology, payload: Array = None) -> None:
    """``payload`` is each voxel's first point (and the end), its float32 value, or None."""
    (uppers, lowers, leaves), grid = plan.counts, (data, _plan(plan))
    places = topology.tile_keys, topology.lower_places, topology.leaf_places
    kind = _LEAF_KINDS[plan.grid_type]
    launch("nodes.write_leaves", leaves, *grid, kind, *places, topology.leaf, payload)
    if plan.grid_type == GridType.POINTS:
        launch("nodes.write_point_totals", leaves * LEAF.slots // 8, *grid, topology.leaf, payload)
    elif plan.grid_type == GridType.FLOAT:
        launch("nodes.write_float_values", leaves * LEAF.slots // 4, *grid, topology.leaf, payload)
    lanes = _WARP if leaves > 8 * lowers or lowers < 4096 else 4
    launch(
        "nodes.write_lowers", lowers * lanes, *grid, topology.lower, topology.lower_places, lanes
    )
    launch("nodes.write_uppers", uppers * BLOCK, *grid, topology.upper, topology.tile_keys)


def write_root(data: Array, plan: TreePlan, transform: Transform, header: bytes) -> None:
    """Finish the root, and write the header, to which the root's box gives the world box."""
    head = by_value(f"{len(header)}s", header)
    launch("nodes.write_root", BLOCK, data, _plan(plan), lattice(transform), head)


def _plan(plan: TreePlan) -> np.ndarray:
    leaf_bytes = node_layout(plan.grid_type).leaf.itemsize
    return by_value("8q", plan.root, plan.upper, plan.lower, plan.leaf, *plan.counts, leaf_bytes)
