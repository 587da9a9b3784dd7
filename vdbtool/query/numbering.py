"""Check the prefix sums by which index grids number their voxels, and point grids their points."""

import numpy as np

from vdbtool.arrays import pack_bits, unpack_bits
from vdbtool.grid.access import LEVELS, Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.layout import LEAF, BlindClass, GridType, label
from vdbtool.grid.values import read_field
from vdbtool.kernels.walk import Walk
from vdbtool.query.points import PointArrays

_LEAVES = 1 << 11  # whose running totals are read at a time
_TABLE_SLOTS = 1 << 19  # likewise
_COUNT_SHIFTS = np.arange(0, 63, 9, dtype=np.uint64)


def require_of_nodes(
    walk: Walk, depth: Depth, holds: np.ndarray, cause: str, first: int = 0
) -> None:
    """Raise unless something holds for every node from ``first`` on, and name one where not."""
    if not holds.all():
        origin = ",".join(map(str, walk.nodes(depth).origins[first + holds.argmin()]))
        raise walk.grid.fault(f"the {label(depth)} node at {origin} {cause}")


def check_indices(walk: Walk) -> None:
    """Rows may be set aside for tiles and statistics, so leaves may leave gaps but not overlap."""
    grid, leaves = walk.grid, walk.nodes(Depth.LEAF).offsets
    rows, is_sparse = int(grid.header["value_count"]), grid.grid_type == GridType.INDEX
    if is_sparse:
        _check_packed_counts(walk)
    sizes = np.diff(walk.leaves.starts) if is_sparse else np.full(len(leaves), LEAF.slots)
    first = read_field(grid, "leaf", leaves, "first")
    ends = first + sizes.astype(np.uint64)
    cause = f"has indices beyond the grid's value count, {rows:,}"
    require_of_nodes(walk, Depth.LEAF, (first <= ends) & (ends <= rows), cause)
    order, apart = np.argsort(leaves), np.empty(len(leaves), bool)
    apart[order] = first[order] >= np.append(np.uint64(1), ends[order])[:-1]
    require_of_nodes(walk, Depth.LEAF, apart, "has indices that are already taken")
    _check_tiles(walk, rows, inactive_too=not is_sparse)
    _check_lengths(walk, grid.channels, rows)


def check_points(walk: Walk) -> None:
    grid, leaves = walk.grid, walk.nodes(Depth.LEAF).offsets
    is_legacy = grid.grid_type != GridType.POINTS
    if not is_legacy:
        _check_tiles(walk, 1, inactive_too=False)
    if len(leaves):
        PointArrays(grid)  # refuses positions that are missing, or in an unknown encoding
    fields = ("min", "max", "values") if is_legacy else ("first", "count", "totals")
    first, count = (read_field(grid, "leaf", leaves, f).astype(np.int64) for f in fields[:2])
    for start in range(0, len(leaves), _LEAVES):
        batch = slice(start, start + _LEAVES)
        totals = read_field(grid, "leaf", leaves[batch], fields[2])
        before = np.pad(totals[:, :-1], ((0, 0), (1, 0)))
        occupied = pack_bits(totals > before)
        sound = (totals >= before).all(axis=1) & (totals[:, -1] == count[batch])
        sound &= (occupied == read_field(grid, "leaf", leaves[batch], "mask")).all(axis=1)
        require_of_nodes(walk, Depth.LEAF, sound, "has wrong running totals of points", start)
    follows = first == np.cumsum(count) - count
    require_of_nodes(walk, Depth.LEAF, follows, "has points that do not follow the last leaf's")
    points = int(count.sum())
    in_header = points if is_legacy else grid.header["value_count"]
    for stored in (in_header, grid.notes.get("points", points)):
        if stored != points:
            raise grid.fault(f"it counts {stored:,} points and its leaves hold {points:,}")
    if "thin" in grid.notes and points != walk.leaves.voxel_count:
        raise grid.fault("it is said to be thinned, and a voxel has several points")
    attributes = [a for a in grid.arrays if a.blind_class == BlindClass.ATTRIBUTE]
    _check_lengths(walk, [*grid.arrays[:1], *attributes], points)


def _check_tiles(walk: Walk, rows: int, inactive_too: bool) -> None:
    """Tiles that may be numbered hold less than ``rows``; the others and the background, 0."""
    grid, entries = walk.grid, walk.grid.root_table[walk.grid.root_table["child"] == 0]
    limits = np.array([rows if inactive_too else 1, max(rows, 1)], np.uint64)
    if grid.root["background"] or (entries["value"] >= limits[entries["active"].clip(0, 1)]).any():
        raise grid.fault("its background or a root tile has a number that it should not")
    for depth in (Depth.UPPER, Depth.LOWER):
        offsets, step = walk.nodes(depth).offsets, _TABLE_SLOTS // LEVELS[depth].slots
        for first in range(0, len(offsets), step):
            table, active, child = (
                read_field(grid, label(depth), offsets[first : first + step], field)
                for field in ("table", "tile_mask", "child_mask")
            )
            sound = unpack_bits(child) | (table["value"] < limits[unpack_bits(active).view("u1")])
            cause = "has a tile with a number that it should not"
            require_of_nodes(walk, depth, sound.all(axis=1), cause, first)


def _check_packed_counts(walk: Walk) -> None:
    totals = np.bitwise_count(walk.leaves.masks[:, :7]).cumsum(axis=1, dtype=np.uint64)
    stored = read_field(walk.grid, "leaf", walk.nodes(Depth.LEAF).offsets, "counts")
    agree = stored == (totals << _COUNT_SHIFTS).sum(axis=1)
    require_of_nodes(walk, Depth.LEAF, agree, "has prefix sums that are not its mask's")


def _check_lengths(walk: Walk, arrays: list[BlindArray], rows: int) -> None:
    for array in arrays:
        if array.length != rows:
            raise walk.grid.fault(f"array {array.name!r} has {array.length:,} rows, not {rows:,}")
