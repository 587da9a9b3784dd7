"""Launchers for ``cuda/mesh.cu``."""

from functools import cache

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair, gpu_of
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF
from vdbtool.grid.transform import Transform
from vdbtool.kernels.cube_cases import MOST_TRIANGLES, case_table
from vdbtool.kernels.gpu.accessor import MOTION, tree_argument
from vdbtool.kernels.gpu.launch import WARP, by_value, launch, zeros
from vdbtool.kernels.gpu.walk import bit_starts, list_bits
from vdbtool.kernels.meshing import Blocks, Cubes, Marks, Threshold, Vertices, vertex_matrices


def read_blocks(grid: GridBuffer, origins: Array, threshold: Threshold | None) -> Blocks:
    count, rule = len(origins), map(float, threshold or (0, 0, 0))
    inside, known = cupy.empty((count, 8), np.uint64), cupy.empty((count, 8), np.uint64)
    heights = cupy.empty((count + 1, LEAF.slots), np.float32) if threshold else None
    places = tree_argument(grid), origins, count
    launch("mesh.read_blocks", WARP * (count + 1), *places, *rule, inside, known, heights)
    return Blocks(inside, known, heights)


def find_cubes(blocks: Blocks, around: Array) -> Cubes:
    count, (counts, _) = len(around), _tables(gpu_of(around))
    meshed, cases = cupy.empty((count, 8), np.uint64), zeros((count, LEAF.slots), np.uint8)
    edges, triangles = (cupy.empty((each * count, 8), np.uint64) for each in (3, MOST_TRIANGLES))
    voxels = blocks.inside, blocks.known, around, count
    launch("mesh.find_cubes", meshed.size, *voxels, counts, meshed, cases, triangles)
    launch("mesh.find_edges", meshed.size, blocks.inside, meshed, around, count, edges)
    return Cubes(cases, Marks(edges, *bit_starts(edges)), Marks(triangles, *bit_starts(triangles)))


def place_vertices(
    blocks: Blocks,
    origins: Array,
    around: Array,
    edges: Marks,
    transform: Transform,
    with_voxels: bool,
) -> Vertices:
    shape, marked = (edges.total, 3), list_bits(edges.masks, (edges.starts, edges.total))
    positions, normals = cupy.empty(shape, np.float64), cupy.empty(shape, np.float32)
    voxels = cupy.empty((edges.total * with_voxels, 3), np.int32)
    outs = positions, normals, voxels if with_voxels else None
    matrices = (by_value(MOTION, *matrix.flat) for matrix in vertex_matrices(transform))
    near = blocks.inside, blocks.heights, origins, around, len(origins)
    launch("mesh.place_vertices", edges.total, marked, edges.total, *near, *matrices, *outs)
    return Vertices(positions, normals, voxels)


def connect(cubes: Cubes, around: Array, mirrored: bool) -> Array:
    edges, (masks, starts, total) = cubes.edges, cubes.triangles
    words, (_, table) = edges.masks.size, _tables(gpu_of(around))
    ranked, triangles = cupy.empty(2 * words, np.uint64), cupy.empty((total, 3), np.int32)
    launch("mesh.rank_edges", words, edges.masks, words, edges.starts, ranked)
    marked, sources = list_bits(masks, (starts, total)), (cubes.cases, table, ranked, around)
    launch("mesh.connect_vertices", total, marked, total, *sources, int(mirrored), triangles)
    return triangles


@cache
def _tables(gpu: int) -> Pair:
    """``case_table`` on the current GPU, whole before any stream can use it."""
    counts, edges = (cupy.asarray(table, blocking=True) for table in case_table())
    return counts, edges
