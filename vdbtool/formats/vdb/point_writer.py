"""The leaf data of an OpenVDB point grid: five parts, each of which covers all the leaves.

1. the size of each leaf's running totals of points, voxel by voxel
2. the descriptor of the attributes, and each leaf's array headers
3. each attribute's page headers
4. each leaf's mask and running totals
5. each attribute's data

Parts 1 and 3 state compressed sizes, so they are filled in last.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from vdbtool.arrays import starts_of, unpack_bits
from vdbtool.formats.table import Table
from vdbtool.formats.vdb import layout
from vdbtool.formats.vdb.compressing import blosc_frame, compress
from vdbtool.formats.vdb.encoding import metadata, string
from vdbtool.formats.vdb.layout import Compression
from vdbtool.formats.vdb.point_attributes import PointAttribute
from vdbtool.formats.vdb.strings import Strings
from vdbtool.formats.vdb.tree_order import NodeBatch, TreeOrder
from vdbtool.threads import blocks, map_ahead

_ARRAY_HEADER = [("size", "<u8"), ("flags", "u1"), ("layout", "u1"), ("length", "<u4")]


class PointWriter:
    """``table`` has the points of ``order``'s leaves, in that order."""

    def __init__(
        self, order: TreeOrder, table: Table, attributes: Sequence[PointAttribute], paged: bool
    ) -> None:
        self._order, self._table, self._attributes, self._paged = order, table, attributes, paged
        batches = map_ahead(self._leaf_counts, order.leaf_batches(every_slot=False))
        self._counts = np.concatenate([np.empty(0, np.int64), *batches])
        if self._counts.sum() != table.count:
            raise order.grid.fault(f"its voxels do not hold its {table.count:,} points")
        self._lengths = np.maximum(self._counts, 1)  # a leaf without points has a row of zeros

    def write(self, out: BinaryIO) -> None:
        """``out`` must be seekable."""
        if not len(self._counts):
            out.write(bytes(2))
            return
        out.write(struct.pack("<H", 2 * len(self._attributes) + 4))  # OpenVDB's passes
        part_1 = _reserve(out, 2 * len(self._counts))
        out.write(self._descriptor())
        out.writelines(self._array_headers(leaves).data for leaves in blocks(len(self._counts)))
        pages = [self._page_edges(attribute) for attribute in self._attributes]
        part_3 = _reserve(out, sum(map(self._page_header_bytes, self._attributes, pages)))
        sizes, page_headers = [], []
        for packed_sizes, data in map_ahead(
            self._totals, self._order.leaf_batches(every_slot=True)
        ):
            sizes.append(packed_sizes.tobytes())
            out.write(data.data)
        for attribute, edges in zip(self._attributes, pages, strict=True):
            for header, page in map_ahead(self._page, self._page_rows(attribute, edges)):
                page_headers.append(header)
                out.write(page)
        end = out.tell()
        for position, parts in ((part_1, sizes), (part_3, page_headers)):
            out.seek(position)
            out.writelines(parts)
        out.seek(end)

    def _leaf_counts(self, leaves: NodeBatch) -> np.ndarray:
        return np.diff(starts_of(leaves.active_values())[starts_of(leaves.counts)])

    def _descriptor(self) -> bytes:
        types = (string(a.value_type) + string(a.codec) for a in self._attributes)
        names = (string(a.name) + struct.pack("<Q", n) for n, a in enumerate(self._attributes))
        head = struct.pack("<BQ", layout.SHARED_DESCRIPTOR, len(self._attributes))
        return b"".join([head, *types, *names, struct.pack("<Q", 0), metadata({})])  # no groups

    def _array_headers(self, leaves: slice) -> np.ndarray:
        lengths, columns = self._lengths[leaves], []
        for attribute in self._attributes:
            is_strided = attribute.stride > 1
            headers = np.empty(len(lengths), _ARRAY_HEADER + [("stride", "<u4")] * is_strided)
            headers["size"] = lengths * attribute.stored.itemsize + layout.ARRAY_SIZE_EXCESS
            headers["flags"], headers["length"] = layout.CONSTANT_STRIDE, lengths
            headers["layout"] = layout.PAGED * self._paged | layout.STRIDED * is_strided
            if is_strided:
                headers["stride"] = attribute.stride
            columns.append(headers.view(np.uint8).reshape(len(lengths), -1))
        return np.hstack(columns).ravel()

    def _totals(self, leaves: NodeBatch) -> tuple[np.ndarray, np.ndarray]:
        """Some leaves' share of part 1, and of part 4."""
        active = unpack_bits(leaves.active)
        counts = np.zeros(active.shape, np.uint32)
        counts[active] = leaves.active_values()
        totals = Strings.of_rows(counts.cumsum(axis=1, dtype=np.uint32))
        sizes = np.full(len(active), layout.RAW_TOTALS, "<u2")
        if self._paged:
            totals, shrunk = compress(totals, counts.itemsize, Compression.BLOSC)
            sizes[shrunk] = totals.lengths[shrunk]
        return sizes, Strings.of_rows(leaves.active).joined(Strings.of_rows(sizes), totals).data

    def _page_edges(self, attribute: PointAttribute) -> np.ndarray:
        """The first leaf of each page, and then the number of leaves."""
        starts = starts_of(self._lengths) * attribute.stored.itemsize
        firsts = starts.searchsorted(np.arange(0, starts[-1], layout.PAGE_BYTES))
        return np.unique(np.append(firsts, len(self._lengths)))

    def _page_header_bytes(self, attribute: PointAttribute, edges: np.ndarray) -> int:
        sizes = np.add.reduceat(self._lengths, edges[:-1]) * attribute.stored.itemsize
        return self._paged * int(np.where(sizes < layout.PADDED_BYTES, 4, 8).sum())

    def _page_rows(
        self, attribute: PointAttribute, edges: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each page's rows as they are stored, and how many of them each of its leaves has."""
        column = attribute.column
        batches = self._table.map([column], lambda rows: attribute.encode(rows[column]))
        held = np.empty(0, attribute.stored)
        for counts in np.split(self._counts, edges[1:-1]):
            wanted, parts = counts.sum(), [held]
            while sum(map(len, parts)) < wanted:
                parts.append(next(batches))
            rows, held = np.split(np.concatenate(parts) if len(parts) > 1 else held, [wanted])
            yield rows, counts
        next(batches, None)  # which reports the last batch as done

    def _page(self, content: tuple[np.ndarray, np.ndarray]) -> tuple[bytes, bytes]:
        """A page's header and its data. Without Blosc, these are its leaves' bare arrays."""
        rows, counts = content
        if not counts.all():
            rows = np.insert(rows, starts_of(counts)[:-1][counts == 0], 0, axis=0)
        arrays = Strings.of_runs(rows, np.maximum(counts, 1))
        if not self._paged:
            not_compressed = Strings.of_rows(np.zeros(len(counts), np.uint8))
            return b"", not_compressed.joined(arrays).data.tobytes()
        if rows.nbytes < layout.PADDED_BYTES:
            return struct.pack("<i", -rows.nbytes), rows.tobytes()
        frame = blosc_frame(arrays.data, rows.itemsize)
        return struct.pack("<ii", len(frame), rows.nbytes), frame


def _reserve(out: BinaryIO, size: int) -> int:
    """Leave room, and say where it starts."""
    start = out.tell()
    out.write(bytes(size))
    return start
