"""Small grids that straddle the borders of leaves, nodes and tiles, as dense arrays."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

import vdbtool
from tests import grids
from vdbtool.arrays import to_host
from vdbtool.grid.access import Depth
from vdbtool.grid.blind import new_array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import BlindClass, GridClass, GridType
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import Column, GridInfo
from vdbtool.kernels.device import CPU
from vdbtool.ops.fields import VoxelField, pack_field, unpack_field
from vdbtool.ops.regions import region_of
from vdbtool.query.validate import validate

#: Centres: zero, where eight root tiles meet; a lower node's corner; an upper node's edge.
CENTRES = [(0, 0, 0), (128, -128, 256), (-4096, 8192, 40)]
SIDE = 40


class Dense(NamedTuple):
    corner: np.ndarray
    active: np.ndarray
    values: np.ndarray  #: distinct, but for those of one tile


def structure(neighbors):
    return ndimage.generate_binary_structure(3, {6: 1, 18: 2, 26: 3}[neighbors])


def blobs(seed, centre=(0, 0, 0), share=0.3, tiles=False):
    """Smooth lumps and specks. With ``tiles``, some blocks of 8³ voxels are full and uniform."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(SIDE,) * 3), 2.5)
    active = (noise > np.quantile(noise, 1 - share)) ^ (rng.random(noise.shape) < 0.003)
    values = (1 + rng.permutation(SIDE**3)).reshape(active.shape).astype(np.float32)
    for block in np.argwhere(rng.random((SIDE // 8,) * 3) < 0.35) if tiles else ():
        where = tuple(slice(8 * b, 8 * b + 8) for b in block)
        active[where], values[where] = True, values[where].max()
    return Dense(np.array(centre) - 16, active, values * active)


def grid_of(dense, kind="index", name="v"):
    """An index grid with one channel, or a float grid. Its uniform blocks are tiles."""
    blocks = dense.values.reshape((SIDE // 8, 8) * 3).transpose(0, 2, 4, 1, 3, 5)
    blocks = blocks.reshape(*blocks.shape[:3], -1)
    uniform = (blocks == blocks[..., :1]).all(axis=3) & (blocks[..., 0] != 0)
    ijk = np.argwhere(dense.active) + dense.corner
    leaves = unpack_field(
        vdbtool.build(ijk, 1, type="index", device="cpu")._buffer, CPU
    ).region.leaves
    tiles = {Depth.LOWER: [(8 * np.argwhere(uniform) + dense.corner).astype(np.int32)]}
    region = region_of(leaves, tiles, CPU)
    return packed(region, dense.values[tuple((places_of(region) - dense.corner).T)], kind, name)


def small_references(shared):
    """NanoVDB's grids, but for a large fog. A small one has tiles at every depth."""
    return [pair for pair in grids.references(shared) if pair[1]["name"] != "fog_big"]


def one_tile(depth, origin, value, kind="index"):
    nothing = CPU.leaves.unite(np.empty((0, 3), np.int32), np.empty((0, 8), np.uint64))
    return packed(region_of(nothing, {depth: [np.int32([origin])]}, CPU), [value], kind)


def places_of(region):
    """The least voxel of each of a region's rows after the background."""
    positions = CPU.walk.list_bits(region.leaves.masks)
    local = np.stack(np.unravel_index(positions & 511, (8, 8, 8)), axis=1)
    tiles = [region.tiles[depth] for depth in sorted(region.tiles)]
    return np.concatenate([region.leaves.origins[positions >> 9] + local, *tiles])


def packed(region, values, kind="index", name="v"):
    types = {
        "index": (GridType.INDEX, GridClass.INDEX_GRID),
        "float": (GridType.FLOAT, GridClass.UNKNOWN),
    }
    info = GridInfo(
        *types[kind], "test", Transform.aligned(1.0), notes={}, has_ranges=kind == "float"
    )
    rows = np.concatenate([np.zeros(1, np.float32), np.float32(values)])
    column = Column(new_array(name, rows.dtype, 0, BlindClass.CHANNEL), rows)
    return pack_field(VoxelField(info, region, [column]), CPU)


def window(grid, corner, shape, channel=None):
    """What lookups find in a box: which voxels are active, and their values or a channel's."""
    grid = vdbtool.Grid(GridBuffer(to_host(grid.data)))
    found = grid.probe(np.indices(shape).reshape(3, -1).T + corner)
    values = found.channels[channel] if channel else found.value
    return found.active.reshape(shape), values.reshape(*shape, *values.shape[1:])


def assert_is(grid, corner, active, values=None, channel=None):
    """The grid is sound, and holds these voxels and no others."""
    assert_valid(grid)
    found, held = window(grid, corner, active.shape, channel)
    assert np.array_equal(found, active)
    assert int(grid.header["active_voxels"]) == active.sum()
    if values is not None:
        assert np.array_equal(held[active], values[active])


def assert_valid(grid):
    validate(GridBuffer(to_host(grid.data)))


def on_both(backend, work):
    """``work(backend)``, which must give the bytes that the CPU gives."""
    grid = work(backend)
    if backend.is_gpu:
        assert to_host(grid.data).tobytes() == work(CPU).data.tobytes()
    return grid
