"""The launcher for join.cu: join the leaves that several runs have of one point grid."""

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.layout import LEAF
from vdbtool.kernels.cpu.masks import count_bits, starts_of
from vdbtool.kernels.gpu.launch import BLOCK, launch
from vdbtool.kernels.joining import LeafRecords


def join_points(records: LeafRecords) -> tuple[Array, Array]:
    """Each leaf's running totals of points by slot, and the points by voxel and in input order."""
    (order, heads), masks, points, counts = records
    places = starts_of(points.take(order))
    firsts = (starts_of(lengths).take(order) for lengths in (count_bits(masks), points))
    table = np.stack([order, *firsts, places[:-1]], axis=1).astype(np.uint32)
    first_records = np.flatnonzero(np.append(heads, True)).astype(np.uint32)
    totals = cupy.empty((len(first_records) - 1, LEAF.slots), np.uint16)
    rows = cupy.empty(int(places[-1]), np.uint32)
    inputs = map(cupy.asarray, (first_records, table, masks, counts))
    launch("join.join_points", len(totals) * BLOCK, *inputs, totals, rows)
    return totals, rows
