"""Join the leaves that several runs have of one grid."""

import numpy as np

from vdbtool.grid.layout import LEAF
from vdbtool.kernels.cpu.masks import count_bits, run_heads, starts_of
from vdbtool.kernels.cpu.nodes import running_totals
from vdbtool.kernels.joining import LeafRecords, Merge


def merge_entries(records: Merge, masks: np.ndarray) -> tuple[Merge, np.ndarray]:
    """Also gives each voxel's leaf * slots + slot."""
    places = np.flatnonzero(np.unpackbits(masks.view("u1"), bitorder="little").view("?"))
    moves = (records.numbers() - np.arange(len(masks))) * LEAF.slots
    places += np.repeat(moves, count_bits(masks))
    order = np.argsort(places, kind="stable")  # which merges the stretches that are in order
    places = places.take(order)
    heads = run_heads(places)
    return Merge(order, heads), places[heads]


def join_points(records: LeafRecords) -> tuple[np.ndarray, np.ndarray]:
    """Each leaf's running totals of points by slot, and the points by voxel and in input order."""
    (order, heads), places = merge_entries(records.merge, records.masks)
    counts = records.counts.take(order)
    targets = starts_of(counts)
    in_slots = np.zeros((np.count_nonzero(records.merge.heads), LEAF.slots), np.uint16)
    in_slots.put(places, np.diff(targets[np.append(heads, True)]))
    rows = np.repeat(starts_of(records.counts).take(order) - targets[:-1], counts)
    rows += np.arange(len(rows))
    return running_totals(in_slots), rows
