"""Lay out a new grid: where each part goes, and every byte that is not a node or an array."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vdbtool.grid import layout
from vdbtool.grid.access import voxels_covered
from vdbtool.grid.blind import NOTES_NAME, BlindArray, encode_name, encode_notes, new_array
from vdbtool.grid.layout import (
    BLIND_RECORD,
    GRID_HEADER_BYTES,
    HEADER,
    BlindClass,
    GridFlag,
    GridType,
    offset_of,
)
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import GridInfo

_NOTES = new_array(NOTES_NAME, np.dtype("u1"), 0, BlindClass.UNKNOWN)
_COUNTS = struct.Struct("<qI4xQ8x4q6IQ")  # of the HEADER, from blind_offset on
_RECORD = struct.Struct("<qQ4I256s")  # BLIND_RECORD, which NumPy is slow to fill
_GRID_SIZE, _BLIND_OFFSET = (offset_of(HEADER, name) for name in ("grid_size", "blind_offset"))


class NodeCounts(NamedTuple):
    upper: int
    lower: int = 0
    leaf: int = 0


NodeCheck = Callable[[NodeCounts], None]  #: raises if the nodes are too many


def level_starts(grid_type: GridType, counts: NodeCounts, root_tiles: int = 0) -> list[int]:
    """The bytes at which the upper nodes, the lower nodes and the leaves begin, and the end."""
    nodes = layout.node_layout(grid_type)
    entries = (counts.upper + root_tiles) * nodes.entry.itemsize
    upper = HEADER.itemsize + nodes.root.itemsize + entries
    lower = upper + counts.upper * nodes.upper.itemsize
    leaf = lower + counts.lower * nodes.lower.itemsize
    return [upper, lower, leaf, leaf + counts.leaf * nodes.leaf.itemsize]


class GridPlan:
    """The byte offsets of a grid's parts, and its ``size``.

    ``active`` counts by depth: the leaves' active voxels, then the active tiles up to the root's.
    """

    def __init__(
        self,
        info: GridInfo,
        counts: NodeCounts,
        arrays: Sequence[BlindArray],
        active: Sequence[int],
        value_count: int | None = None,
        root_tiles: int = 0,
    ) -> None:
        self.info, self.counts, self._active = info, counts, active
        plain_count = active[0] + 1 if info.grid_type == GridType.INDEX else 0
        self._value_count = plain_count if value_count is None else value_count
        starts = level_starts(info.grid_type, counts, root_tiles)
        self.upper, self.lower, self.leaf, self.tree_end = starts
        self._notes, self._placed = b"", list(arrays)
        if info.notes is not None:
            self._notes = encode_notes(info.notes, [array.notes for array in arrays])
            self._placed.append(_NOTES.placed(len(self._notes)))
        self.size = self.tree_end + len(self._placed) * BLIND_RECORD.itemsize
        for number, array in enumerate(self._placed):
            self._placed[number] = array.placed(array.length, self.size)
            self.size += layout.aligned(array.nbytes)
        self.arrays = self._placed[: len(arrays)]

    def head(self) -> bytes:
        """The header and the root, but for the boxes, range and table that come from the nodes."""
        info, (uppers, lowers, leaves), at = self.info, self.counts, GRID_HEADER_BYTES
        voxels, *tiles = (*self._active, 0, 0, 0)[:4]
        has_long_name = BlindClass.GRID_NAME in [array.blind_class for array in self.arrays]
        head = bytearray(_shared_head((*info[:5], None, info.has_ranges), has_long_name))
        struct.pack_into("<Q", head, _GRID_SIZE, self.size)
        _COUNTS.pack_into(
            head,
            _BLIND_OFFSET,
            *(self.tree_end, len(self._placed), self._value_count),
            *(self.leaf - at, self.lower - at, self.upper - at, HEADER.itemsize - at),
            *(leaves, lowers, uppers, *tiles),
            voxels_covered(self._active) if any(tiles) else voxels,
        )
        return bytes(head)

    def patches(self) -> Iterator[tuple[int, bytes]]:
        """(offset, bytes) of what follows the tree but is no row: records, padding and notes."""
        offset, patch = self.tree_end, b""
        for array in self._placed:
            sizes = array.offset - offset - len(patch), *array.items
            kinds = array.semantic, array.blind_class, array.item_type
            patch += _RECORD.pack(*sizes, *kinds, encode_name(array.name))
        for array in self.arrays:
            yield offset, patch
            offset, patch = array.offset + array.nbytes, bytes(-array.nbytes % layout.ALIGNMENT)
        yield offset, (patch + self._notes).ljust(self.size - offset, b"\0")


@lru_cache(64)  # frame after frame of a sensor has the same, and a small build would notice
def _shared_head(facts: tuple[Any, ...], has_long_name: bool) -> bytes:
    """``facts`` are the fields of a ``GridInfo`` that has no notes."""
    info = GridInfo(*facts)
    transform, header = info.transform, np.zeros((), HEADER)
    header["magic"], header["version"] = layout.MAGIC, layout.VERSION
    header["checksum"], header["grid_count"] = layout.NO_CHECKSUM, 1
    flags = GridFlag.BOXES | GridFlag.TRAVERSAL_ORDER
    header["flags"] = flags | GridFlag.MIN_MAX * info.has_ranges | has_long_name
    header["name"] = info.name.encode(errors="surrogateescape")[: layout.MAX_NAME_BYTES]
    header["matrix"] = header["matrix32"] = transform.matrix
    header["inverse"] = header["inverse32"] = transform.inverse
    header["translation"] = header["translation32"] = transform.origin
    header["taper"] = header["taper32"] = 1
    header["voxel_size"] = transform.voxel_size
    header["grid_class"], header["grid_type"] = info.grid_class, info.grid_type
    root = np.zeros((), layout.node_layout(info.grid_type).root)
    root["background"] = info.background_value
    return header.tobytes() + root.tobytes()


def stored_world_box(transform: Transform, index_box: np.ndarray) -> np.ndarray:
    """NanoVDB's world box: from the least voxel's centre to one past the greatest's."""
    if (index_box[0] > index_box[1]).any():
        return np.finfo(np.float64).max * np.array([[1] * 3, [-1] * 3])
    return transform.world_box(index_box[0], index_box[1] + 1.0)
