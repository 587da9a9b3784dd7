"""Lay out a new grid: where each part goes, and every byte that is not a node or an array."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vdbtool.grid import layout
from vdbtool.grid.blind import NOTES_NAME, BlindArray, encode_name, encode_notes, new_array
from vdbtool.grid.layout import BLIND_RECORD, HEADER, BlindClass, GridClass, GridFlag, GridType
from vdbtool.grid.transform import Transform

_DOUBLE_MAX = np.finfo(np.float64).max
EMPTY_WORLD_BOX = ((_DOUBLE_MAX,) * 3, (-_DOUBLE_MAX,) * 3)


class NodeCounts(NamedTuple):
    upper: int
    lower: int = 0
    leaf: int = 0


class TreePlan(NamedTuple):
    """Byte offsets from the start of the grid."""

    grid_type: GridType
    counts: NodeCounts
    root: int
    upper: int
    lower: int
    leaf: int
    end: int


def plan_tree(grid_type: GridType, counts: NodeCounts, root_tiles: int = 0) -> TreePlan:
    """``root_tiles`` counts root entries that hold a value and not an upper node."""
    nodes = layout.node_layout(grid_type)
    root = HEADER.itemsize
    upper = root + nodes.root.itemsize + (counts.upper + root_tiles) * nodes.entry.itemsize
    lower = upper + counts.upper * nodes.upper.itemsize
    leaf = lower + counts.lower * nodes.lower.itemsize
    end = leaf + counts.leaf * nodes.leaf.itemsize
    return TreePlan(grid_type, counts, root, upper, lower, leaf, end)


class BlindPlan:
    """The places of the blind records at ``start``, of ``arrays`` after them, and of the notes."""

    def __init__(self, start: int, arrays: Sequence[BlindArray], notes: Mapping[str, Any]) -> None:
        self.start = start
        self._notes = encode_notes(notes, [array.notes for array in arrays])
        last = new_array(NOTES_NAME, np.dtype("u1"), len(self._notes), BlindClass.UNKNOWN)
        self._placed: list[BlindArray] = []
        self.grid_size = start + (len(arrays) + 1) * BLIND_RECORD.itemsize
        for array in (*arrays, last):
            self._placed.append(array._replace(offset=self.grid_size))
            self.grid_size += layout.aligned(array.nbytes)
        self.arrays = self._placed[:-1]

    def describe_in(self, header: np.ndarray) -> None:
        header["grid_size"] = self.grid_size
        header["blind_offset"] = self.start
        header["blind_count"] = len(self._placed)

    def patches(self) -> Iterator[tuple[int, bytes]]:
        """(offset, bytes) of all but the arrays' rows: the records, the padding and the notes."""
        records = np.zeros(len(self._placed), BLIND_RECORD)
        for i, array in enumerate(self._placed):
            records[i] = (
                array.offset - self.start - i * BLIND_RECORD.itemsize,
                array.length,
                array.stored.itemsize,
                array.semantic,
                array.blind_class,
                array.item_type,
                encode_name(array.name),
            )
        offset, patch = self.start, records.tobytes()
        for array in self.arrays:
            yield offset, patch
            offset, patch = array.offset + array.nbytes, bytes(-array.nbytes % layout.ALIGNMENT)
        yield offset, (patch + self._notes).ljust(self.grid_size - offset, b"\0")


def make_header(
    tree: TreePlan,
    blind: BlindPlan,
    *,
    name: str,
    grid_class: GridClass,
    transform: Transform,
    active_voxels: int,
    value_count: int = 0,
) -> np.ndarray:
    """A 0-d ``HEADER`` for a grid with no active tiles, whose world box is still to be set."""
    header = np.zeros((), HEADER)
    header["magic"] = layout.MAGIC
    header["checksum"] = layout.NO_CHECKSUM
    header["version"] = layout.VERSION
    header["flags"] = int(GridFlag.BOXES | GridFlag.TRAVERSAL_ORDER)
    header["grid_count"] = 1
    header["name"] = encode_name(name)
    header["matrix"] = header["matrix32"] = transform.matrix
    header["inverse"] = header["inverse32"] = transform.inverse
    header["translation"] = header["translation32"] = transform.origin
    header["taper"] = header["taper32"] = 1
    header["voxel_size"] = transform.voxel_size
    header["grid_class"] = int(grid_class)
    header["grid_type"] = int(tree.grid_type)
    header["value_count"] = value_count
    starts = (tree.leaf, tree.lower, tree.upper, tree.root)
    header["node_offsets"] = [start - layout.GRID_HEADER_BYTES for start in starts]
    header["node_counts"] = tree.counts[::-1]
    header["active_voxels"] = active_voxels
    blind.describe_in(header)
    return header


def stored_world_box(transform: Transform, index_box: np.ndarray) -> np.ndarray:
    """NanoVDB's world box: from the least voxel's centre to one past the greatest's."""
    if (index_box[0] > index_box[1]).any():
        return np.array(EMPTY_WORLD_BOX)
    return transform.world_box(index_box[0], index_box[1] + 1.0)
