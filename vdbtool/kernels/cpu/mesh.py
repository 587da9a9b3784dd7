"""Marching cubes in NumPy. ``kernels/meshing.py`` has the terms."""

from collections.abc import Callable

import numpy as np

from vdbtool import threads
from vdbtool.arrays import Array, pack_bits, starts_of, unpack_bits
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import CODE_BITS, LEAF, GridType
from vdbtool.grid.transform import Transform
from vdbtool.grid.values import Places, descend, read_active, read_field, read_values
from vdbtool.kernels.cpu.walk import bit_starts, list_bits
from vdbtool.kernels.cube_cases import CORNERS, MOST_TRIANGLES, case_table
from vdbtool.kernels.meshing import (
    GREATEST_HEIGHT,
    LEAST_HEIGHT,
    MARGIN,
    Blocks,
    Cubes,
    Marks,
    Threshold,
    Vertices,
    vertex_matrices,
)

_BATCH = 256  # blocks
_CENTRE, _TOWARDS = 13, (9, 3, 1)  # in a row of `around`
_LAST_Z = np.uint64(0x8080_8080_8080_8080)

# A *spot* numbers the voxels from -1 to 9 along each axis of a block, so that a step is a sum.
_STEPS = np.array([121, 11, 1])
_IJK_OF_SPOT = np.indices((11, 11, 11)).reshape(3, -1) - 1
_DIRECTION_OF_SPOT = _CENTRE + _TOWARDS @ (_IJK_OF_SPOT >> 3)
_SLOT_OF_SPOT = (64, 8, 1) @ (_IJK_OF_SPOT & 7)
_SPOT_OF_SLOT = np.flatnonzero(_DIRECTION_OF_SPOT == _CENTRE)


def read_blocks(grid: GridBuffer, origins: Array, threshold: Threshold | None) -> Blocks:
    """What a sound grid holds in these blocks. With no ``threshold``, what is active is inside."""
    inside = np.empty((len(origins), 8), np.uint64)
    known, heights = np.full_like(inside, 2**64 - 1), None
    if threshold:
        heights = np.empty((len(origins) + 1, LEAF.slots), np.float32)
        heights[-1] = threshold.empty

    def read(batch: tuple[Array, Places]) -> None:
        rows, places = batch
        if places.depth == Depth.LEAF:
            active = unpack_bits(read_field(grid, "leaf", places.node, "mask"))
        else:
            active = read_active(grid, places)[:, None].repeat(LEAF.slots, axis=1)
        if threshold is None or heights is None:
            inside[rows] = pack_bits(active)
            return
        found = _heights(_block_values(grid, places), threshold)
        active &= found == found
        heights[rows] = np.where(active, found, np.float32(threshold.empty))
        if np.isnan(threshold.empty):
            inside[rows], known[rows] = pack_bits(found < 0), pack_bits(active)
        else:
            inside[rows] = pack_bits(active & (found < 0))

    batches = [
        (rows[span], Places(depth, node[span], slot[span]))
        for rows, (depth, node, slot) in descend(grid, origins)
        for span in threads.blocks(len(rows), _BATCH)
    ]
    threads.in_threads(read, batches)
    return Blocks(inside, known, heights)


def _block_values(grid: GridBuffer, places: Places) -> Array:
    if places.depth != Depth.LEAF:
        return read_values(grid, places)[:, None].repeat(LEAF.slots, axis=1)
    if grid.grid_type not in (GridType.BOOL, *CODE_BITS):
        return read_field(grid, "leaf", places.node, "values")
    slots = np.tile(np.arange(LEAF.slots), len(places.node))
    voxels = Places(Depth.LEAF, places.node.repeat(LEAF.slots), slots)
    return read_values(grid, voxels).reshape(-1, LEAF.slots)


def _heights(values: Array, threshold: Threshold) -> Array:
    """As float32 that are finite or NaN, and that are negative wherever the exact height is."""
    with np.errstate(all="ignore"):
        exact = np.subtract(values, threshold.iso, dtype=np.float64)
        exact *= threshold.sign
        heights = exact.astype(np.float32).clip(-GREATEST_HEIGHT, GREATEST_HEIGHT)
        heights[(exact < 0) & (heights > -LEAST_HEIGHT)] = -LEAST_HEIGHT
    return heights


def find_cubes(blocks: Blocks, around: Array) -> Cubes:
    """A cube has triangles if the surface crosses its edges, and only between known voxels."""
    count, (counts, _) = len(around), case_table()
    meshed, cases = np.zeros_like(blocks.inside), np.zeros((count, LEAF.slots), np.uint8)
    edges, triangles = (np.zeros((count, each, 8), np.uint64) for each in (3, MOST_TRIANGLES))

    def classify(span: slice) -> None:
        inside, known = (_at_corners(m, around[span], 1) for m in (blocks.inside, blocks.known))
        crossed, spoiled = np.zeros((2, *inside[0].shape), np.uint64)
        for a, b in ((a, a | step) for step in (4, 2, 1) for a in range(8) if not a & step):
            crossed |= inside[a] ^ inside[b]
            spoiled |= (inside[a] ^ inside[b]) & ~(known[a] & known[b])
        meshed[span] = cubes = crossed & ~spoiled
        for axis in range(3):
            edges[span, axis] = inside[0] ^ inside[4 >> axis]
        used = np.flatnonzero(cubes.any(axis=1))
        found = np.zeros((len(used), LEAF.slots), np.uint8)
        for corner, masks in enumerate(inside):
            found |= unpack_bits((masks & cubes)[used]).view(np.uint8) * (1 << corner)
        cases[span][used], in_cubes = found, counts.take(found)
        for k in range(MOST_TRIANGLES):
            triangles[span, k][used] = pack_bits(in_cubes > k)

    def keep_used_edges(span: slice) -> None:
        behind = _at_corners(meshed, around[span], -1)
        for axis in range(3):
            sharing = [behind[corner] for corner in range(8) if not corner & 4 >> axis]
            edges[span, axis] &= np.bitwise_or.reduce(sharing)

    for work in (classify, keep_used_edges):
        threads.in_threads(work, threads.blocks(count, 4 * _BATCH))
    return Cubes(cases, _marks(edges), _marks(triangles))


def _marks(masks: Array) -> Marks:
    return Marks(masks.reshape(-1, 8), *bit_starts(masks.reshape(-1, 8)))


def _at_corners(masks: Array, around: Array, step: int) -> list[Array]:
    """For each corner, masks in which a voxel has the bit of the voxel ``step`` times that far."""
    near = {}
    for corner, direction in enumerate(_CENTRE + step * CORNERS @ _TOWARDS):
        near[corner] = masks.take(around[:, direction], axis=0)
        near[corner][around[:, direction] < 0] = 0
    corners = [near]  # each as the blocks that later shifts will draw on
    for axis, bit in (2, 1), (1, 2), (0, 4):
        kept = range(0, 8, 2 * bit)
        corners += [{c: _shifted(m[c], m[c | bit], axis, step) for c in kept} for m in corners]
    return [shifted[0] for shifted in corners]


def _shifted(own: Array, beyond: Array, axis: int, step: int) -> Array:
    """The masks in which each voxel has the bit of the next one, which may be in ``beyond``."""
    low, high = (own, beyond) if step > 0 else (beyond, own)
    if axis == 0:
        return np.hstack([low[:, step:], high[:, :step]])
    if axis == 1:
        return low >> 8 * (step % 8) | high << 8 * (-step % 8)
    from_high = _LAST_Z if step > 0 else ~(_LAST_Z >> 7)
    return low >> step % 8 & ~from_high | high << -step % 8 & from_high


def place_vertices(
    blocks: Blocks,
    origins: Array,
    around: Array,
    edges: Marks,
    transform: Transform,
    with_voxels: bool,
) -> Vertices:
    """A vertex is where the line between its edge's two heights crosses 0.

    Its normal is the gradient at the two ends, mixed likewise.
    """
    positions, normals = np.empty((edges.total, 3)), np.empty((edges.total, 3), np.float32)
    voxels = np.empty((edges.total * with_voxels, 3), np.int32)
    to_world, to_normal = vertex_matrices(transform)

    def place(rows: slice, block: Array, axis: Array, slot: Array) -> None:
        heights_at = _height_reader(blocks, around, block)
        start = _SPOT_OF_SLOT.take(slot)
        end = start + _STEPS.take(axis)
        first, second = heights_at(start), heights_at(end)
        share, rise = (first / (first - second)).clip(MARGIN, 1 - MARGIN), second - first
        index, gradient = [], []
        for along, step in enumerate(_STEPS):
            is_own = axis == along
            whole = origins[:, along].take(block) + (slot >> 3 * (2 - along) & 7)
            index.append(whole + share * is_own)
            if with_voxels:
                voxels[rows, along] = whole + (is_own & (second < 0))
            at_start = _slope(heights_at(start - step), first, heights_at(start + step))
            at_end = _slope(heights_at(end - step), second, heights_at(end + step))
            slope = at_start + share * (at_end - at_start)
            # Around a thin wall, the wider differences may cancel or point inward.
            gradient.append(np.where(is_own & (slope * rise <= 0), rise, slope))
        x, y, z = (_dot(gradient, row) for row in to_normal)
        length = np.sqrt(x * x + y * y + z * z)
        for along, part in enumerate((x, y, z)):
            positions[rows, along] = _dot(index, to_world[along]) + to_world[along, 3]
            normals[rows, along] = part / length

    _for_marks(edges, 3, place)
    return Vertices(positions, normals, voxels)


def _height_reader(blocks: Blocks, around: Array, block: Array) -> Callable[[Array], Array]:
    """A function from a spot of each of these ascending blocks to its float64 height."""
    firsts = around[block[0] : block[-1] + 1] * np.int64(LEAF.slots)
    rows = 27 * (block - block[0])

    def heights_at(spots: Array) -> Array:
        voxels = firsts.take(rows + _DIRECTION_OF_SPOT.take(spots))
        voxels += _SLOT_OF_SPOT.take(spots)
        if blocks.heights is not None:
            return blocks.heights.take(voxels).astype(np.float64)
        is_inside = blocks.inside.view(np.uint8).take(voxels >> 3) >> (voxels & 7) & (voxels >= 0)
        return 1.0 - 2 * is_inside

    return heights_at


def _slope(before: Array, here: Array, after: Array) -> Array:
    """The central difference, or a one-sided one where a height is not known, or else 0."""
    slope = (after - before) * 0.5
    if len(rows := np.flatnonzero(slope != slope)):
        forward, backward = after[rows] - here[rows], here[rows] - before[rows]
        slope[rows] = np.where(forward == forward, forward, np.nan_to_num(backward))
    return slope


def _dot(vector: list[Array], row: np.ndarray) -> Array:
    return vector[0] * row[0] + vector[1] * row[1] + vector[2] * row[2]


def connect(cubes: Cubes, around: Array, mirrored: bool) -> Array:
    """(n, 3) int32: each triangle's vertices, anticlockwise from outside, or else clockwise."""
    triangles, words = np.empty((cubes.triangles.total, 3), np.int32), cubes.edges.masks.ravel()
    last_before = (starts_of(np.bitwise_count(words)) - 1).astype(np.int32)
    table = case_table()[1].reshape(-1, 3).T[:: -1 if mirrored else 1] * np.int64(LEAF.slots)
    # Where the bit is of each edge of each cube of a block.
    spots = np.tile((CORNERS @ _STEPS)[:, None] + _SPOT_OF_SLOT, (3, 1, 1))
    bits = _SLOT_OF_SPOT[spots] + LEAF.slots * np.arange(3)[:, None, None]
    direction, word, shift = _DIRECTION_OF_SPOT[spots], bits >> 6, np.uint64(~bits & 63)

    def join(rows: slice, block: Array, k: Array, slot: Array) -> None:
        entry = cubes.cases.take(block * LEAF.slots + slot) * np.int64(MOST_TRIANGLES) + k
        firsts, near = around[block[0] : block[-1] + 1] * np.int64(3 * 8), 27 * (block - block[0])
        for corner, edges in enumerate(table):
            edge = edges.take(entry) + slot
            at = firsts.take(near + direction.take(edge)) + word.take(edge)
            through = np.bitwise_count(words.take(at) << shift.take(edge))
            triangles[rows, corner] = last_before.take(at) + through

    _for_marks(cubes.triangles, MOST_TRIANGLES, join)
    return triangles


def _for_marks(marks: Marks, each: int, work: Callable[[slice, Array, Array, Array], None]) -> None:
    """Call ``work`` on batches of bits: their rows, blocks, masks within the block, and slots."""

    def run(span: slice) -> None:
        if len(bits := list_bits(marks.masks[span])):
            block, mask = np.divmod(np.arange(span.start, span.stop), each)
            rows = slice(marks.starts[span.start], marks.starts[span.stop])
            work(rows, block.take(bits >> 9), mask.take(bits >> 9), bits & 511)

    threads.in_threads(run, threads.blocks(len(marks.masks), 2 * _BATCH))
