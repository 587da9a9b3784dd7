"""Grids that the tests of reading share: NanoVDB's, with their answers, and small ones of ours."""

import json
from functools import cache

import numpy as np

import vdbtool
from vdbtool.arrays import to_host
from vdbtool.formats.nvdb.reader import open_grids
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.device import CPU, backend_of
from vdbtool.kernels.walk import Walk
from vdbtool.ops.sphere import make_sphere
from vdbtool.query import stats
from vdbtool.query.points import PointArrays
from vdbtool.query.probe import Prober

LEVELS = ("leaf", "lower", "upper", "root", "background")


@cache
def references(shared):
    """(grid, what NanoVDB says of it) for every grid in every reference file."""
    pairs = []
    for path in sorted((shared / "grids").glob("*.json")):
        stored, answers = list_grids(path.with_suffix(".nvdb")), json.loads(path.read_text())
        pairs += zip((grid.open() for grid in stored), answers["grids"], strict=True)
    assert len(pairs) >= 33
    return pairs


def placed(grid, backend):
    return GridBuffer(backend.asarray(grid.data), grid.source)


def walk_of(grid):
    return Walk(grid, backend_of(grid.data))


def grid_stats(grid):
    return stats.grid_stats(walk_of(grid))


def probe(grid, positions, **options):
    return Prober(grid, backend_of(grid.data), **options).answer(positions, backend_of(positions))


def list_grids(path):
    return open_grids(path).grids


def points_of(grid, backend=CPU, size=1 << 18):
    """A point grid's points in storage order: ``ijk``, ``xyz`` and each stored array."""
    walk = Walk(grid, backend)
    arrays, batches = PointArrays(walk.grid), []
    for rows, ijk in (find() for find in arrays.row_tasks(walk, size)):
        assert len(rows) <= size
        stored = {array.name: arrays.take(array, rows) for array in walk.grid.arrays}
        batches.append({"ijk": ijk, "xyz": arrays.world_positions(rows, ijk), **stored})
    return {name: np.concatenate([to_host(b[name]) for b in batches]) for name in batches[0]}


def copied(grid):
    """A grid whose bytes a test may change."""
    return GridBuffer(grid.data.copy(), grid.source)


def build(xyz, voxel_size=1.0, **options):
    return vdbtool.build(np.asarray(xyz), voxel_size, device="cpu", **options)._buffer


def with_channels(grid, **channels):
    wrapped = vdbtool.Grid(grid)
    for name, values in channels.items():
        wrapped = wrapped.with_channel(name, values)
    return wrapped._buffer


@cache
def cloud():
    """600 points on both sides of the corners of a leaf, a lower node and a tile."""
    random = np.random.default_rng(7)
    corners = np.repeat([[0, 8, 8], [128, 40, 40], [40, 48, 56]], 200, axis=0)
    xyz = (corners + random.uniform(-4, 4, (600, 3))).astype(np.float32)
    attributes = {
        "color": random.integers(0, 256, (600, 3), np.uint8),
        "intensity": random.integers(0, 65536, 600, np.uint16),
    }
    return xyz, attributes


@cache
def own(kind):
    """``points``, ``index``, ``float`` or ``fog``."""
    if kind == "fog":
        return make_sphere(20, fog=True, center=(60, 60, 60))
    xyz, attributes = cloud()
    channels = ["count", "color", "intensity:max"] if kind == "index" else []
    return build(xyz, type=kind, attributes=attributes, channels=channels)


def save(grid, path, **options):
    vdbtool.Grid(grid).save(path, **options)
    return path


def with_root_reversed(grid):
    """The same grid, as a writer that orders its root's table otherwise might store it."""
    grid = copied(grid)
    grid.root_table[:] = grid.root_table[::-1].copy()
    return GridBuffer(grid.data, grid.source)
