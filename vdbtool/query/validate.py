"""Check everything that a grid says about itself against what it holds."""

import zlib
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from vdbtool.arrays import run_heads
from vdbtool.formats.nvdb import checksum
from vdbtool.grid import layout
from vdbtool.grid.access import LEVELS, Depth, SlotKind, voxels_covered
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import BLIND_RECORD, HEADER, GridClass, GridFlag, GridType, label
from vdbtool.grid.plan import stored_world_box
from vdbtool.grid.values import has_points, read_field
from vdbtool.kernels.device import CPU
from vdbtool.kernels.walk import Cells, Walk
from vdbtool.query.measures import value_range
from vdbtool.query.numbering import check_indices, check_points, require_of_nodes

BYTES_PER_LEAF = 256  # that ``validate`` holds at most, beside the grid
_VECTORS = {GridType.VEC3F, GridType.VEC3D, GridType.VEC4F, GridType.VEC4D}

#: A class that is not listed allows any type.
_CLASS_TYPES = {
    GridClass.LEVEL_SET: layout.REAL_TYPES,
    GridClass.FOG_VOLUME: layout.REAL_TYPES,
    GridClass.STAGGERED: _VECTORS,
    GridClass.POINT_INDEX: {GridType.POINTS, GridType.UINT32},
    GridClass.POINT_DATA: {GridType.POINTS, GridType.UINT32},
    GridClass.TOPOLOGY: {GridType.MASK},
    GridClass.VOXEL_VOLUME: {
        *(GridType.RGBA8, GridType.FLOAT, GridType.DOUBLE, GridType.VEC3F, GridType.VEC3D),
        *(GridType.UINT32, GridType.UINT8),
    },
    GridClass.INDEX_GRID: set(layout.INDEX_TYPES),
}


def validate(grid: GridBuffer) -> str:
    """Raise ``VdbtoolError`` at the first fault. Gives its checksum: none, partial or full."""
    walk = Walk(grid, CPU)
    checks = (_check_header, _check_transform, _check_offsets, _check_parts, _check_counts)
    with np.errstate(all="ignore"):
        for check in (*checks, _check_boxes, _check_contents):
            check(walk)
    return _check_checksum(walk)


def validate_in_passing(grid: GridBuffer, each_piece: Callable[[], None]) -> None:
    """The checks that hold nothing for each leaf: of the header, and the checksum."""
    walk = Walk(grid, CPU)
    with np.errstate(all="ignore"):
        _check_header(walk)
        _check_transform(walk)
    _check_checksum(walk, each_piece)


def _require(grid: GridBuffer, holds: object, cause: str) -> None:
    if not holds:
        raise grid.fault(cause)


def _check_header(walk: Walk) -> None:
    grid, header = walk.grid, walk.grid.header
    index, count = int(header["grid_index"]), int(header["grid_count"])
    _require(grid, index < count, f"its grid index, {index:,}, is not below its count, {count:,}")
    name_end = layout.offset_of(HEADER, "name") + HEADER["name"].itemsize
    name = grid.data[layout.offset_of(HEADER, "name") : name_end]
    _require(grid, not name.all(), "its name has no end")
    allowed = grid.grid_type in _CLASS_TYPES.get(grid.grid_class, layout.TREE_TYPES)
    _require(grid, allowed, f"class {label(grid.grid_class)} cannot hold {label(grid.grid_type)}")


def _check_transform(walk: Walk) -> None:
    grid, header = walk.grid, walk.grid.header
    grid.check_inverse()
    for field in ("matrix", "inverse", "translation"):
        agree = np.allclose(header[f"{field}32"], header[field].astype(np.float32), atol=0)
        _require(grid, agree, f"its transform's float32 {field} is not its float64 one")


def _check_offsets(walk: Walk) -> None:
    """Each level's nodes are reached once each, and fill their array with no gap."""
    walk.grid.check_keys()
    in_order = walk.grid.header["flags"] & GridFlag.TRAVERSAL_ORDER
    for depth, level in reversed(LEVELS.items()):
        offsets, sizes = walk.nodes(depth).offsets, _sizes(walk, depth)
        order = np.arange(len(offsets)) if in_order else np.argsort(offsets)
        expected = np.empty_like(offsets)
        expected[order] = np.cumsum(sizes[order]) - sizes[order]
        expected += walk.grid.start(level.name) if len(offsets) else 0
        require_of_nodes(walk, depth, offsets == expected, "is not at the offset where it belongs")
        if depth != Depth.LEAF:
            tiles = read_field(walk.grid, level.name, offsets, "tile_mask")
            apart = ~(tiles & walk.masks(depth, SlotKind.CHILD)).any(axis=1)
            require_of_nodes(walk, depth, apart, "marks a child as an active tile")


def _sizes(walk: Walk, depth: Depth) -> np.ndarray:
    return walk.grid.node_sizes(label(depth), walk.nodes(depth).offsets)


def _check_parts(walk: Walk) -> None:
    """The parts of the buffer come in their order, and none overlaps the next."""
    grid, records = walk.grid, int(walk.grid.header["blind_count"])
    arrays = sorted(grid.records, key=lambda array: array.offset)
    parts = [
        ("the header", 0, HEADER.itemsize),
        ("the root", grid.start("root"), grid.layout.root.itemsize + grid.root_table.nbytes),
        *(
            (f"the {level.name} nodes", grid.start(level.name), int(_sizes(walk, depth).sum()))
            for depth, level in reversed(LEVELS.items())
        ),
        ("the blind records", int(grid.header["blind_offset"]), records * BLIND_RECORD.itemsize),
        *((f"array {a.name!r}", a.offset, a.nbytes) for a in arrays),
    ]
    for (before, start, size), (name, offset, _) in pairwise(part for part in parts if part[2]):
        _require(grid, offset >= start + size, f"the offset of {name} lies within {before}")
        _require(grid, offset % layout.ALIGNMENT == 0, f"the offset of {name} is not aligned")


def _check_counts(walk: Walk) -> None:
    grid, header, totals = walk.grid, walk.grid.header, walk.active_totals
    stored, found = int(header["active_voxels"]), voxels_covered(totals)
    _require(grid, stored == found, f"it counts {stored:,} active voxels and has {found:,}")
    tiles = header["tile_counts"].tolist()
    known_slip = tiles == header["node_counts"].tolist()  # of NanoVDB 32.6's CUDA builder
    cause = f"it counts {tiles} active tiles in lower nodes, upper nodes and root; has {totals[1:]}"
    _require(grid, tiles == totals[1:] or known_slip, cause)


def _check_boxes(walk: Walk) -> None:
    """A node's box gives its origin to other readers, so must lie within it even if not exact."""
    grid, boxes = walk.grid, _active_boxes(walk)
    exact = grid.header["flags"] & GridFlag.BOXES
    for depth, level in LEVELS.items():
        stored, found = _stored_boxes(walk, depth), boxes[depth]
        empty = found[:, 0, 0] > found[:, 1, 0]
        within = (stored[:, 0] & -level.span == walk.nodes(depth).origins).all(axis=1)
        excused = empty & (stored[:, 0, 0] > stored[:, 1, 0])
        require_of_nodes(walk, depth, within | excused, "has a box that starts outside it")
        tight = empty | (stored == found).all(axis=(1, 2)) | (not exact)
        require_of_nodes(walk, depth, tight, "has a box that is not that of its active voxels")
    if not exact:
        return
    box, stored = boxes[Depth.ROOT][0], grid.root["box"]
    cause = f"its index box is {stored.tolist()}, and that of its active voxels {box.tolist()}"
    _require(grid, np.array_equal(stored, box), cause)
    if box.max() < layout.INT32_MAX:  # there NanoVDB's own world box overflows
        expected = [stored_world_box(grid.transform, box)]
        if grid.grid_type in layout.INDEX_TYPES:  # fVDB's end at the last centre
            expected.append(grid.transform.world_box(*box))
        slack = grid.transform.voxel_size.max() / 100
        close = any(np.allclose(grid.header["world_box"], box, 1e-6, slack) for box in expected)
        _require(grid, close, "its world box is not its index box transformed")


def _active_boxes(walk: Walk) -> list[np.ndarray]:
    """By depth, the box of each node's active voxels and tiles; and last, the whole grid's."""
    boxes, empty = [walk.leaf_boxes()], np.array([layout.EMPTY_BOX], np.int32)
    for depth in (Depth.LOWER, Depth.UPPER, Depth.ROOT):
        tiles = Cells(walk, walk.slots(depth, SlotKind.ACTIVE))
        spans = tiles.ijk[:, None] + np.array([[0], [tiles.span - 1]], np.int32)
        found = empty.repeat(len(walk.nodes(depth).offsets), axis=0)
        children = walk.slots(depth, SlotKind.CHILD)
        for slots, members in ((children, boxes[-1]), (tiles.slots, spans)):
            owners = slots.split()[0]
            starts = np.flatnonzero(run_heads(owners))
            for end, pick in enumerate((np.minimum, np.maximum)):
                pick.at(found[:, end], owners[starts], pick.reduceat(members[:, end], starts))
        boxes.append(found)
    entries = np.concatenate([boxes.pop(), empty])
    return [*boxes, np.array([[entries[:, 0].min(axis=0), entries[:, 1].max(axis=0)]])]


def _stored_boxes(walk: Walk, depth: Depth) -> np.ndarray:
    offsets = walk.nodes(depth).offsets
    if depth != Depth.LEAF:
        return read_field(walk.grid, label(depth), offsets, "box")
    low, extent = (read_field(walk.grid, "leaf", offsets, f) for f in ("box_min", "box_extent"))
    return np.stack([low, low + extent], axis=1)


def _check_contents(walk: Walk) -> None:
    grid = walk.grid
    _ = grid.name, grid.arrays  # reading them checks them
    states_range = grid.header["flags"] & GridFlag.MIN_MAX
    if has_points(grid):
        check_points(walk)
    elif grid.grid_type in layout.INDEX_TYPES:
        check_indices(walk)
    elif states_range and grid.grid_type in layout.ORDERED_TYPES and any(walk.active_totals):
        low, high = found = value_range(walk)
        stored = np.array([grid.root["min"], grid.root["max"]])
        slack = (high - low) * 1e-5 if grid.grid_type in layout.CODE_BITS else 0
        close = (stored == found) | (abs(stored - found) < slack)
        agree = (close | np.isnan(stored) | np.isnan(found)).all()
        _require(grid, agree, f"its values are said to span {stored}, and span {found}")


def _check_checksum(walk: Walk, each_piece: Callable[[], None] = lambda: None) -> str:
    grid, data = walk.grid, walk.grid.data
    head, tail = grid.header["checksum"].tolist()
    if head == tail == layout.NO_CHECKSUM:
        return "none"
    is_old = grid.header["version"] <= checksum.LAST_OF_OLD_RULE
    root_end = grid.start("root") + grid.layout.root.itemsize + grid.root_table.nbytes
    new = checksum.head_checksum(data[: HEADER.itemsize].tobytes())
    found = zlib.crc32(data[16:root_end].data) if is_old else new
    _require(grid, head == found, "the checksum of its header does not match")
    if tail == layout.NO_CHECKSUM:
        return "partial"
    if is_old:
        depths = list(reversed(LEVELS))
        starts = np.concatenate([walk.nodes(depth).offsets for depth in depths])
        sizes = np.concatenate([_sizes(walk, depth) for depth in depths])
        tails = checksum.old_tail_checksums(data, starts, sizes)
    else:

        def pieces() -> Iterator[np.ndarray]:
            for piece in CPU.transfer.pieces(data[HEADER.itemsize :]):
                yield piece
                each_piece()

        tails = {checksum.tail_checksum(pieces(), len(data) - HEADER.itemsize)}
    _require(grid, tail in tails, "the checksum of its nodes and arrays does not match")
    return "full"
