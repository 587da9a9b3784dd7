"""One grid's bytes, on the host or the device, and checked ways into them.

No count or offset in a buffer is trusted: each is held against the buffer's size before use.
Nothing is parsed until it is asked for, so a mapped file is touched only where it is read.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vdbtool.arrays import Array, on_gpu, to_host, view_rows
from vdbtool.errors import VdbtoolError
from vdbtool.grid import layout
from vdbtool.grid.blind import NOTES_NAME, BlindArray, decode_name, decode_notes, with_notes
from vdbtool.grid.fvdb import Features, features_in
from vdbtool.grid.layout import BLIND_RECORD, HEADER, BlindClass, GridClass, GridFlag, GridType
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.threads import UnlockedProperty

_SIZED_RECORDS = layout.pack_version(32, 6, 0)  # before it, no item size, and another Index leaf


class RootIndex(NamedTuple):
    """The root table by ascending key. Of equal keys the first counts, as it does in NanoVDB."""

    keys: np.ndarray
    targets: np.ndarray  #: an upper node's offset, or for a constant tile minus its entry's offset


def narrow(rows: Array, array: BlindArray) -> Array:
    """Stored rows in the array's true type."""
    with np.errstate(invalid="ignore"):  # only a damaged array holds what its true type cannot
        return rows.astype(array.dtype.base, copy=False)


class GridBuffer:
    """``data`` is a 1-d uint8 array. ``source`` is what messages call the grid.

    ``as_built`` promises an index grid that this process packed, with no tiles: its leaves are in
    order, and a voxel's index is its row plus 1.
    """

    def __init__(self, data: Array, source: str = "grid", as_built: bool = False) -> None:
        self.data, self.source, self.as_built = data, source, as_built

    def fault(self, cause: str) -> VdbtoolError:
        return VdbtoolError(f"{self.source}: damaged grid: {cause}")

    def check_span(self, what: str, offset: int, nbytes: int) -> None:
        if offset < 0 or offset + nbytes > len(self.data):
            span = f"bytes {offset:,} to {offset + nbytes:,} of {len(self.data):,}"
            raise self.fault(f"{what} would take {span}")

    def read(self, what: str, offset: int, dtype: np.dtype, count: int = 1) -> np.ndarray:
        """``count`` items on the host: a view, or a copy if the grid is on the device."""
        nbytes = count * dtype.itemsize
        self.check_span(what, offset, nbytes)
        return view_rows(to_host(self.data[offset : offset + nbytes]), 0, dtype, count)

    def gather(self, offsets: np.ndarray, dtype: np.dtype | str) -> np.ndarray:
        """One item from each of many byte offsets, which must have been checked. Host only."""
        item = np.dtype(dtype)
        whole = np.dtype(f"V{item.itemsize}") if item.shape else item
        starts = max(0, len(self.data) - item.itemsize + 1)
        items = np.ndarray(starts, whole, self.data, strides=(1,))[offsets]
        return items.view(item.base).reshape(len(offsets), *item.shape)

    def moved(self, move: Callable[[Array], Array]) -> "GridBuffer":
        """This grid with its bytes where ``move`` puts them."""
        data = move(self.data)
        if data is self.data:
            return self
        moved = GridBuffer(data, self.source, self.as_built)
        return moved.renamed(self.name) if "name" in vars(self) else moved

    def renamed(self, name: str) -> "GridBuffer":
        """The same bytes, from which an operation will make a grid of another name."""
        renamed = GridBuffer(self.data, self.source, self.as_built)
        renamed.name = name
        return renamed

    @cached_property
    def header(self) -> np.void:
        header = self.read("the header", 0, HEADER)[0]
        major, minor, patch = layout.unpack_version(int(header["version"]))
        if header["magic"] not in layout.GRID_MAGICS:
            raise self.fault("it does not start with NanoVDB's magic")
        if major != 32:
            cause = f"NanoVDB version {major}.{minor}.{patch} is not supported, only 32"
            raise VdbtoolError(f"{self.source}: {cause}")
        if header["grid_size"] != len(self.data):
            raise self.fault(f"it claims {header['grid_size']:,} bytes and has {len(self.data):,}")
        return header

    @cached_property
    def grid_type(self) -> GridType:
        number = int(self.header["grid_type"])
        if number not in layout.TREE_TYPES:
            raise VdbtoolError(f"{self.source}: grid type {number} is not supported")
        if number == GridType.DENSE_INDEX and self.header["version"] < _SIZED_RECORDS:
            cause = f"{self.source}: index grids from before NanoVDB 32.6 are not supported"
            raise VdbtoolError(cause, "write it again with a newer NanoVDB")
        return GridType(number)

    @property
    def grid_class(self) -> GridClass:
        if (number := int(self.header["grid_class"])) > max(GridClass):
            raise self.fault(f"grid class {number:,} is unknown")
        return GridClass(number)

    @property
    def layout(self) -> "layout.NodeLayout":
        return layout.node_layout(self.grid_type)

    @property
    def value_dtype(self) -> np.dtype:
        """The type of one decoded value. An index, and a voxel's number of points, are uint64."""
        is_bool = self.grid_type in (GridType.MASK, GridType.BOOL)
        return np.dtype(bool) if is_bool else self.layout.value

    @cached_property
    def name(self) -> str:
        if self.header["flags"] & GridFlag.LONG_NAME:
            for array in self.records:
                if array.blind_class == BlindClass.GRID_NAME:
                    return decode_name(self._bytes_of(array))
        return decode_name(self.header["name"])

    @cached_property
    def transform(self) -> Transform:
        parts = [self.header[field].copy() for field in ("matrix", "inverse", "translation")]
        if not all(np.isfinite(part).all() for part in parts):
            raise self.fault("its transform is not finite")
        return Transform(*parts)

    @cached_property
    def counts(self) -> NodeCounts:
        return NodeCounts(*self.header["node_counts"][::-1].tolist())

    def start(self, level: str) -> int:
        """Where the ``root``, or the first ``upper``, ``lower`` or ``leaf`` node, claims to be."""
        place = ("leaf", "lower", "upper", "root").index(level)
        return int(self.header["node_offsets"][place]) + layout.GRID_HEADER_BYTES

    @cached_property
    def root(self) -> np.void:
        return self.read("the root", self._aligned_start("root"), self.layout.root)[0]

    @cached_property
    def root_table(self) -> np.ndarray:
        start = self.start("root") + self.layout.root.itemsize
        return self.read("the root table", start, self.layout.entry, int(self.root["table_size"]))

    @cached_property
    def root_index(self) -> RootIndex:
        keys, entries = np.unique(self.root_table["key"], return_index=True)
        root, children = self.start("root"), self.root_table["child"][entries]
        self.check_children("upper", root + children[children != 0])
        entry_offsets = root + self.layout.root.itemsize + entries * self.layout.entry.itemsize
        return RootIndex(keys, np.where(children, root + children, -entry_offsets))

    @np.errstate(all="ignore")
    def check_inverse(self) -> None:
        """Work that goes from the world to voxels and back needs both matrices to agree."""
        if not np.allclose(self.transform.inverse @ self.transform.matrix, np.eye(3), atol=1e-5):
            raise self.fault("its transform's inverse does not undo its matrix")

    def check_keys(self) -> None:
        """Raise unless each entry of the root is for a tile of its own."""
        keys = self.root_table["key"]
        if (layout.root_key(layout.root_origin(keys)) != keys).any():
            raise self.fault("a root key is not that of any tile")
        if len(self.root_index.keys) != len(keys):
            raise self.fault("a root key is repeated")

    @cached_property
    def extents(self) -> dict[str, tuple[int, int]]:
        """By level, the least and the greatest offset at which a node may start."""
        return {level: self._extent(level) for level in NodeCounts._fields}

    def _extent(self, level: str) -> tuple[int, int]:
        count, size = getattr(self.counts, level), getattr(self.layout, level).itemsize
        if not count:
            return 0, -1
        first = self._aligned_start(level)
        self.check_span(f"the {level} nodes", first, count * size)
        if level == "leaf" and self.grid_type == GridType.FPN:
            return first, len(self.data) - size
        return first, first + (count - 1) * size

    def check_children(self, level: str, offsets: np.ndarray) -> None:
        """Raise unless a whole node of ``level`` can be read at each offset."""
        first, last = self.extents[level]
        sound = ((offsets >= first) & (offsets <= last) & (offsets % layout.ALIGNMENT == 0)).all()
        if sound and level == "leaf" and self.grid_type == GridType.FPN:
            ends = offsets + self.node_sizes(level, offsets)
            sound = ((self.code_bits(offsets) <= 16) & (ends <= len(self.data))).all()
        if not sound:
            raise self.stray_child()

    def stray_child(self) -> VdbtoolError:
        return self.fault("a child's offset does not lead to a node")

    def node_sizes(self, level: str, offsets: np.ndarray) -> np.ndarray:
        """The bytes that each of these nodes takes. Only FpN leaves differ among themselves."""
        size = getattr(self.layout, level).itemsize
        if level == "leaf" and self.grid_type == GridType.FPN:
            return size + self.code_bits(offsets) * (layout.LEAF.slots // 8)
        return np.full(len(offsets), size)

    def code_bits(self, leaves: np.ndarray) -> np.ndarray:
        """The width of the codes in each of a quantized grid's leaves."""
        if bits := layout.CODE_BITS[self.grid_type]:
            return np.full(len(leaves), bits)
        flags = self.gather(leaves + layout.offset_of(self.layout.leaf, "flags"), "u1")
        return 1 << (flags >> 5).astype(np.int64)

    def _aligned_start(self, level: str) -> int:
        if self.start(level) % layout.ALIGNMENT:
            raise self.fault(f"its {level} level starts at a byte that is not a multiple of 32")
        return self.start(level)

    def nodes(self, level: str) -> np.ndarray:
        """All ``upper``, ``lower`` or ``leaf`` nodes. FpN leaves vary in size, so cannot be had."""
        count, dtype = getattr(self.counts, level), getattr(self.layout, level)
        return self.read(f"the {level} nodes", self.start(level) if count else 0, dtype, count)

    @cached_property
    def notes(self) -> dict[str, Any]:
        """The ``vdbtool`` array, parsed. Empty for a grid from another writer."""
        last = self.records[-1] if self.records else None
        if not last or (last.name, last.blind_class) != (NOTES_NAME, BlindClass.UNKNOWN):
            return {}
        try:
            return decode_notes(self._bytes_of(last))
        except ValueError as error:
            raise self.fault(f"its '{NOTES_NAME}' array cannot be read ({error})") from None

    @cached_property
    def arrays(self) -> list[BlindArray]:
        """Every blind array but the notes, with what the notes say of it."""
        if not self.notes:
            return self.records
        records, described = self.records[:-1], self.notes.get("arrays", [])
        if len(records) != len(described):
            raise self.fault(f"it has {len(records)} arrays and notes on {len(described)}")
        arrays = []
        for record, notes in zip(records, described, strict=True):
            with self._reading(record):
                arrays.append(with_notes(record, notes))
        return arrays

    @property
    def channels(self) -> list[BlindArray]:
        """The arrays with a row for each index value. fVDB's features are given one for 0."""
        own = [array for array in self.arrays if array.blind_class == BlindClass.CHANNEL]
        return [self._features.channel, *own] if self._features else own

    def rows(self, array: BlindArray) -> Array:
        """A view of an array's rows, in their stored type, wherever the grid is."""
        return view_rows(self.array_bytes(array), 0, array.stored, array.length)

    def array_bytes(self, array: BlindArray) -> Array:
        """The bytes of an array's rows. They last as long as the grid does."""
        is_channel = array.blind_class == BlindClass.CHANNEL
        if is_channel and self._features and array.offset == self._features.channel.offset:
            return self._feature_bytes
        return self.data[array.offset : array.offset + array.nbytes]

    @cached_property
    def _features(self) -> Features | None:
        for array in self.records if self.grid_type == GridType.INDEX else ():
            with self._reading(array):
                if found := features_in(array, int(self.header["active_voxels"]), self.read):
                    return found
        return None

    @UnlockedProperty
    def _feature_bytes(self) -> Array:
        """Whole before any thread or stream can see it."""
        assert self._features
        rows = self._features.with_background(self.read).ravel().view("u1")
        return sys.modules["cupy"].asarray(rows, blocking=True) if on_gpu(self.data) else rows

    @contextmanager
    def _reading(self, array: BlindArray) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise self.fault(f"array {array.name!r} {error}") from None

    def missing_row(self, array: BlindArray) -> VdbtoolError:
        return self.fault(f"a voxel refers past the {array.length:,} rows of {array.name!r}")

    def _bytes_of(self, array: BlindArray) -> bytes:
        return to_host(self.array_bytes(array)).tobytes()

    @cached_property
    def records(self) -> list[BlindArray]:
        """Every blind array, the notes included, as its record describes it."""
        count = int(self.header["blind_count"])
        start = int(self.header["blind_offset"]) if count else 0
        records = self.read("the blind records", start, BLIND_RECORD, count)
        return [self._parse(r, start + i * BLIND_RECORD.itemsize) for i, r in enumerate(records)]

    def _parse(self, record: Any, position: int) -> BlindArray:
        offset, count, item_size, semantic, blind_class, item_type, raw_name = record.item()
        name, stored = decode_name(raw_name), layout.VALUE_DTYPES.get(item_type)
        if self.header["version"] < _SIZED_RECORDS:
            item_size = 1 if stored is None else stored.itemsize
        if not 0 < item_size <= layout.INT32_MAX:
            raise self.fault(f"array {name!r} has items of {item_size:,} bytes")
        if stored is None:  # opaque items are rows of bytes
            stored = np.dtype(("u1", (item_size,) if item_size > 1 else ()))
        if item_size != stored.itemsize:
            raise self.fault(f"array {name!r} has {item_size}-byte items, not {stored.itemsize}")
        offset += position
        self.check_span(f"array {name!r}", offset, count * item_size)
        if offset % stored.base.itemsize:
            raise self.fault(f"array {name!r} is not aligned")
        return BlindArray(name, stored, stored, count, blind_class, semantic, item_type, {}, offset)
