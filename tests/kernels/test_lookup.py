"""The accessor's cache and root lookup, and the kernels that ``bench access`` times."""

from functools import cache

import numpy as np
import pytest

from tests.grids import build, cloud, copied, own, placed, references, walk_of
from vdbtool.arrays import to_host
from vdbtool.bench.access import arrange
from vdbtool.grid import layout
from vdbtool.grid.access import RUN, Cache, Depth
from vdbtool.grid.buffer import GridBuffer, RootIndex
from vdbtool.grid.layout import HEADER, GridType
from vdbtool.kernels.cpu import access


@cache
def wanderings():
    """Short steps and long jumps, which end in leaves, in both kinds of tile and nowhere."""
    random = np.random.default_rng(5)
    places = np.array(
        [[0, 8, 8], [128, 40, 40], [40, 48, 56], [90, 90, 90], [900, 0, 0], [0, -9, 0]]
    )
    visits = np.repeat(places[random.integers(0, len(places), 500)], random.integers(1, 5, 500), 0)
    return (visits + random.integers(-2, 2, visits.shape)).astype(np.int32)


def plain_accessor(ijk, depths, levels):
    """Where each descent begins, worked out one lookup at a time."""
    for row, (voxel, depth) in enumerate(zip(ijk, depths, strict=True)):
        if row % RUN == 0:
            remembered = {}
        nodes = [tuple(voxel >> shift) for shift in (3, 7, 12)]
        start = next((n for n in range(levels) if remembered.get(n) == nodes[n]), Depth.ROOT)
        remembered |= {n: nodes[n] for n in range(depth, start)}
        yield start


@pytest.mark.parametrize("kind", ["index", "float"])
@pytest.mark.parametrize("levels", Cache)
def test_a_miss_falls_through_the_cached_levels_and_changes_no_answer(backend, kind, levels):
    grid, ijk = placed(own(kind), backend), wanderings()
    plain, cached = (
        [to_host(a).tolist() for a in backend.lookup.lookup(grid, backend.asarray(ijk), mode)]
        for mode in (Cache.NONE, levels)
    )
    assert cached[:3] == plain[:3]
    assert set(plain[0]) == {Depth.LEAF, Depth.LOWER, Depth.UPPER, Depth.BACKGROUND}
    assert cached[3] == list(plain_accessor(ijk, plain[0], levels))
    assert set(cached[3]) == {*range(levels), Depth.ROOT}


def root_tiles(origins):
    """A float grid of nothing but root tiles, in the order given. Tile n holds n + 1."""
    nodes = layout.node_layout(GridType.FLOAT)
    table = np.zeros(len(origins), nodes.entry)
    table["key"], table["value"] = layout.root_key(origins), np.arange(len(origins)) + 1
    start = own("float").data[: HEADER.itemsize + nodes.root.itemsize]
    data = np.concatenate([start, table.view(np.uint8)])
    header = data[: HEADER.itemsize].view(HEADER)[0]
    header["grid_size"], header["node_counts"], header["blind_count"] = len(data), 0, 0
    grid = GridBuffer(data)
    grid.root["table_size"] = len(table)
    return grid


def test_thousands_of_root_tiles_in_any_order(backend):
    random = np.random.default_rng(6)
    origins = (random.permutation(np.argwhere(np.ones((20, 20, 20)))) - 10 << 12).astype(np.int32)
    grid = placed(root_tiles(origins[:6000]), backend)
    ijk = origins + random.integers(0, 4096, origins.shape, np.int32)
    found = backend.lookup.lookup(grid, backend.asarray(ijk))
    assert to_host(found.value).tolist() == [*range(1, 6001), *[0] * 2000]
    assert to_host(found.depth).tolist() == [Depth.ROOT] * 6000 + [Depth.BACKGROUND] * 2000


@pytest.mark.parametrize("shape", [(1, 1, 4), (18, 18, 18), (6000, 1, 1), (1, 250, 250)])
def test_the_root_hash_takes_few_probes_however_many_tiles(shape):
    pytest.importorskip("cupy", reason="needs CuPy (the dev extra)")
    from vdbtool.kernels.gpu.accessor import hash_root, home_slots

    keys = np.sort(layout.root_key((np.argwhere(np.ones(shape)) - 3 << 12).astype(np.int32)))
    table, shift = hash_root(RootIndex(keys, np.ones(len(keys), np.int64)))
    used = np.flatnonzero(table[:, 1] == 1)
    assert sorted(table[used, 0]) == sorted(keys)
    assert used.max() < len(table) - 1
    assert (used - home_slots(table[used, 0], shift)).mean() < 1


def test_the_stencil_is_the_sum_of_27_indices(backend):
    block = np.argwhere(np.random.default_rng(8).random((12, 12, 12)) < 0.7) - [6, 6, -122]
    xyz = np.concatenate([cloud()[0], block.astype(np.float32)])
    grid = build(xyz, type="index")
    [voxels] = walk_of(grid).voxels()
    index = dict(zip(map(tuple, voxels.ijk), range(1, len(voxels) + 1), strict=True))
    xyz = np.concatenate([xyz, xyz[::5] + 2])
    ijk = np.floor(xyz.astype(float) + 0.5).astype(int)
    arguments = placed(grid, backend), backend.asarray(xyz)
    assert to_host(backend.access.index_at_points(*arguments)).tolist() == [
        index.get(tuple(voxel), 0) for voxel in ijk
    ]
    assert to_host(backend.access.stencil_at_points(*arguments)).tolist() == [
        sum(index.get(tuple(near), 0) for near in (voxel + access.STENCIL).tolist())
        for voxel in ijk
    ]


@pytest.mark.gpu
def test_the_stencil_counts_numbered_tiles(shared):
    from vdbtool.kernels.device import select

    gpu = select("cuda")
    [grid] = [g for g, _ in references(shared) if g.source.endswith("onindex_sidecar.nvdb")]
    [tile] = walk_of(grid).tiles()
    xyz = (tile.ijk + np.argwhere(np.ones((10, 10, 10))) - 1).astype(np.float32)
    expected = access.stencil_at_points(grid, xyz)
    assert 27 * int(tile.value[0]) in expected
    found = gpu.access.stencil_at_points(placed(grid, gpu), gpu.asarray(xyz))
    assert np.array_equal(to_host(found), expected)


@pytest.mark.parametrize(("count", "run"), [(1, 1), (31, 32), (33, 32), (1000, 3)])
def test_runs_sum_every_value_once(backend, count, run):
    grid, ijk = copied(own("float")), wanderings()[:count]
    grid.root["background"] = 2.5
    values = backend.lookup.lookup(placed(grid, backend), backend.asarray(ijk)).value
    bits = to_host(values).astype(np.float64).view(np.uint64).tolist()
    runs = backend.asarray(arrange(ijk, run))
    sums = backend.access.sum_runs(placed(grid, backend), runs, count, Cache.ALL, True)
    assert to_host(sums).tolist() == [sum(bits[n : n + run]) % 2**64 for n in range(0, count, run)]
