"""OpenVDB's file format, version 224. Its tree has NanoVDB's shape, but is written depth first.

file:  header | for each volume: descriptor, metadata, transform, topology, leaf values
node:  child mask | active mask | value block | its children, in slot order
block: mode 0 and the active values, or mode 6 and every slot's
"""

import struct
import uuid
from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple

import numpy as np

from vdbtool.arrays import unpack_bits
from vdbtool.formats.table import seekable
from vdbtool.formats.vdb.grids import VdbGrid, volumes
from vdbtool.grid.access import LEVELS, Depth, SlotKind
from vdbtool.grid.transform import Transform
from vdbtool.grid.values import Places, read_field
from vdbtool.kernels.walk import Walk

_PREAMBLE = struct.pack("<qIIIB", 0x56444220, 224, 10, 0, 1)  # ..., library 10.0, with offsets
_ACTIVE_VALUES_ONLY = 2  # the compression flag
_EVERY_SLOT = 6
_BATCH_SLOTS = 1 << 19


class _Parts(NamedTuple):
    """Some bytes for each of a batch of nodes."""

    data: np.ndarray
    lengths: np.ndarray


def write_vdb(file: BinaryIO, walk: Walk) -> None:
    grid, found = walk.grid, volumes(walk)
    grid.check_keys()
    notes = {"creator": "vdbtool"} | ({"crs": grid.notes["crs"]} if "crs" in grid.notes else {})
    with seekable(file) as out:
        out.write(_PREAMBLE + str(uuid.uuid4()).encode() + _metadata(notes))
        out.write(struct.pack("<i", len(found)))
        for volume in found:
            _write_volume(out, _Tree(walk, volume), grid.transform)


def _write_volume(out: BinaryIO, tree: "_Tree", transform: Transform) -> None:
    volume, background = tree.volume, tree.background
    value = "vec3s" if background.size == 3 else background.dtype.name.replace("float32", "float")
    out.write(_string(volume.name) + _string(f"Tree_{value}_5_4_3") + _string(""))
    descriptor = out.tell()
    out.write(bytes(24))
    positions = [out.tell()]
    out.write(struct.pack("<I", _ACTIVE_VALUES_ONLY))
    out.write(_metadata({"class": volume.kind, "name": volume.name}) + _map(transform))
    for pieces in (tree.topology(), tree.leaf_values()):
        out.writelines(pieces)
        positions.append(out.tell())
    out.seek(descriptor)
    out.write(struct.pack("<3q", *positions))
    out.seek(positions[-1])


def _string(text: str) -> bytes:
    encoded = text.encode(errors="replace")
    return struct.pack("<I", len(encoded)) + encoded


def _metadata(items: Mapping[str, str]) -> bytes:
    entries = (_string(name) + _string("string") + _string(text) for name, text in items.items())
    return struct.pack("<I", len(items)) + b"".join(entries)


def _map(transform: Transform) -> bytes:
    scale = transform.matrix.diagonal()
    if transform.axis_aligned and scale.all():
        name = "ScaleTranslateMap" if np.ptp(scale) else "UniformScaleTranslateMap"
        with np.errstate(all="ignore"):
            numbers = [transform.origin, scale, abs(scale), 1 / scale, scale**-2, 0.5 / scale]
        return _string(name) + np.array(numbers, "<f8").tobytes()
    matrix = np.eye(4)
    matrix[:3, :3], matrix[3, :3] = transform.matrix.T, transform.origin
    return _string("AffineMap") + matrix.astype("<f8").tobytes()


class _Tree:
    def __init__(self, walk: Walk, volume: VdbGrid) -> None:
        self._walk, self.volume = walk, volume
        nowhere = np.zeros(1, np.int64)
        self.background = volume.read(Places(Depth.BACKGROUND, nowhere, nowhere))
        self._uppers = np.lexsort(walk.nodes(Depth.UPPER).origins.T[::-1]).tolist()
        self._starts = {d: walk.starts(d, SlotKind.CHILD) for d in (Depth.UPPER, Depth.LOWER)}

    def topology(self) -> Iterator[bytes]:
        tiles = self._root_tiles()
        yield struct.pack("<I", 1) + self.background.tobytes()
        yield struct.pack("<II", len(tiles), len(self._uppers)) + tiles.tobytes()
        for upper in self._uppers:
            yield self._walk.nodes(Depth.UPPER).origins[upper].tobytes()
            yield _join(*self._nodes(Depth.UPPER, slice(upper, upper + 1)))
            for lowers in self._batches(Depth.LOWER, upper):
                edges = self._starts[Depth.LOWER][lowers.start : lowers.stop + 1]
                masks = self._field(Depth.LEAF, slice(edges[0], edges[-1]), "mask")
                leaves = _Parts(masks, np.diff(edges) * masks.shape[1])
                yield _join(*self._nodes(Depth.LOWER, lowers), leaves)

    def leaf_values(self) -> Iterator[bytes]:
        for upper in self._uppers:
            for leaves in self._batches(Depth.LEAF, upper):
                yield _join(*self._nodes(Depth.LEAF, leaves))

    def _root_tiles(self) -> np.ndarray:
        nodes, table = self._walk.nodes(Depth.ROOT), self._walk.grid.root_table
        is_active = table["active"] != 0
        entries = np.flatnonzero((table["child"] == 0) & (is_active | self.volume.keeps_inactive))
        offsets = nodes.offsets[entries]
        value = ("value", self.background.dtype, self.background.shape[1:])
        tiles = np.empty(len(entries), [("origin", "3<i4"), value, ("active", "u1")])
        tiles["origin"], tiles["active"] = nodes.origins[entries], is_active[entries]
        tiles["value"] = self.volume.read(Places(Depth.ROOT, offsets, np.zeros_like(offsets)))
        return tiles

    def _batches(self, depth: Depth, upper: int) -> Iterator[slice]:
        """The rows of an upper node's lower nodes or leaves."""
        ends = self._starts[Depth.UPPER][upper : upper + 2]
        first, end = self._starts[Depth.LOWER][ends] if depth == Depth.LEAF else ends
        step = _BATCH_SLOTS // LEVELS[depth].slots
        return (slice(start, min(start + step, end)) for start in range(first, end, step))

    def _field(self, depth: Depth, rows: slice, name: str) -> np.ndarray:
        nodes = self._walk.nodes(depth).offsets[rows]
        return read_field(self._walk.grid, LEVELS[depth].name, nodes, name).view(np.uint8)

    def _nodes(self, depth: Depth, rows: slice) -> tuple[_Parts, _Parts]:
        """Each node's masks and mode, and its values."""
        if depth == Depth.LEAF:
            masks = [self._field(depth, rows, "mask")]
        else:
            children = self._field(depth, rows, "child_mask")
            masks = [children, self._field(depth, rows, "tile_mask") & ~children]
        nodes, stored = self._walk.nodes(depth).offsets[rows], unpack_bits(masks[-1])
        if self.volume.keeps_inactive:
            own = np.ones_like(stored) if depth == Depth.LEAF else ~unpack_bits(masks[0])
            values = np.full((*own.shape, *self.background.shape[1:]), self.background)
            values[own] = self._read(depth, nodes, own)
            differs = values.view("u4").reshape(*own.shape, -1) != self.background.view("u4")
            every_slot = (differs & ~stored[..., None]).any(axis=(1, 2))
            stored[every_slot] = True
            values = values[stored]
        else:
            every_slot, values = np.zeros(len(nodes), bool), self._read(depth, nodes, stored)
        heads = np.column_stack([*masks, every_slot * np.uint8(_EVERY_SLOT)])
        lengths = np.count_nonzero(stored, axis=1) * self.background.nbytes
        return _Parts(heads, np.full(len(nodes), heads.shape[1])), _Parts(values, lengths)

    def _read(self, depth: Depth, nodes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        row, slot = np.divmod(np.flatnonzero(chosen), chosen.shape[1])
        return self.volume.read(Places(depth, nodes[row], slot))


def _join(*parts: _Parts) -> bytes:
    """The first node's bytes from each of ``parts``, then the second node's, and so on."""
    lengths = np.column_stack([part.lengths for part in parts])
    source = np.tile(np.arange(len(parts), dtype=np.uint8), len(lengths)).repeat(lengths.ravel())
    joined = np.empty(len(source), np.uint8)
    for number, part in enumerate(parts):
        joined[source == number] = part.data.ravel().view(np.uint8)
    return joined.tobytes()
