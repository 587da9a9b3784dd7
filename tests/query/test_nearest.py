"""Nearest voxels against a k-d tree, and against the distance to every voxel."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import vdbtool
from tests.grids import build, own, probe, walk_of
from tests.ops.dense import one_tile, small_references
from tests.query.finding import NOWHERE, cubes_of, on_both, with_matrix
from vdbtool.arrays import to_host
from vdbtool.errors import UsageError
from vdbtool.grid.access import Depth
from vdbtool.kernels.cpu import nearest as cpu_nearest
from vdbtool.kernels.cpu.ranking import Ranking
from vdbtool.kernels.device import CPU
from vdbtool.query.nearest import NearestFinder

TURN = Rotation.from_rotvec([0.3, -1, 0.5]).as_matrix()
MATRICES = {
    "cubes": np.eye(3) * 0.1,
    "stretched": np.diag([0.1, -0.3, 20]),
    "turned": TURN * [1, 2, 0.5],
    "turned in float32": TURN.astype("f4").astype("f8"),
    "sheared": [[0.6, -1.6, 0], [0.8, 1.2, 0.1], [0, 0, -0.7]],
    "nearly flat": [[1, 0.99, 0.5], [0, 0.05, 0.3], [0, 0, 0.2]],
}


def nearest(grid, backend, positions, **options):
    rows = np.asarray(positions)
    return on_both(lambda where: NearestFinder(grid, where, **options).answer(rows, CPU), backend)


def assert_as_a_k_d_tree(grid, backend, positions, voxels):
    found, centres = nearest(grid, backend, positions), grid.transform.to_world(voxels)
    distance, row = KDTree(centres).query(positions)
    assert_array_equal(found.ijk, voxels[row])
    assert_array_equal(found.position, centres[row])
    assert_allclose(found.distance, distance, 1e-14)
    assert_array_equal(found.value, probe(grid, found.ijk).value)


@pytest.mark.parametrize("spread", [10, 300, 20_000, 2**30])
@pytest.mark.parametrize("matrix", MATRICES)
def test_clumps_at_every_scale_under_every_transform(backend, spread, matrix):
    random = np.random.default_rng(spread)
    voxels = random.integers(-spread, spread, (20, 1, 3)) + random.integers(-20, 20, (20, 90, 3))
    voxels = np.unique(voxels.reshape(-1, 3), axis=0)
    grid = with_matrix(build(voxels.astype(float), type="index"), MATRICES[matrix])
    away = random.normal(size=(300, 3)) * np.geomspace(0.1, 30 * spread, 300)[:, None]
    positions = grid.transform.to_world(random.choice(voxels, 300) + away)
    assert_as_a_k_d_tree(grid, backend, positions, voxels)


def test_nodes_with_every_child_and_many_positions(backend):
    """Enough of those for each warp of a large GPU to take several."""
    random = np.random.default_rng(1)
    voxels = 8 * np.argwhere(np.ones((17, 17, 17))) + random.integers(0, 8, (17**3, 3))
    positions = random.uniform(-20, 150, (100_003 if backend.is_gpu else 2000, 3))
    assert_as_a_k_d_tree(build(voxels.astype(float), type="index"), backend, positions, voxels)


def test_the_deepest_hierarchy(backend):
    """Each cube around voxel 0 has another voxel in it, from a leaf's size up to all of int32."""
    voxels = np.outer([0, *2 ** np.arange(3, 31), -(2**31)], [1, 1, 1])
    positions = voxels * np.random.default_rng(2).uniform(0.3, 1.7, (30, 3))
    assert_as_a_k_d_tree(build(voxels.astype(float), type="index"), backend, positions, voxels)


@pytest.mark.parametrize("corner", [0, 4096, 2**31 - 10, 10 - 2**31])
@pytest.mark.parametrize("size", [(1, 1, 1), (1, 2, 3)])
def test_a_tie_takes_the_least_voxel(backend, corner, size):
    """Positions on a lattice of half voxels, whose squared distances are exact."""
    random = np.random.default_rng(corner % 97)
    voxels = np.argwhere(random.random((20, 20, 20)) < 0.05) - 10 + corner
    positions = (corner + random.integers(-26, 26, (800, 3)) / 2) * size
    squares = ((positions[:, None] - voxels * size) ** 2).sum(axis=2)
    found = nearest(build(voxels * 1.0 * size, size, type="index"), backend, positions)
    assert_array_equal(found.ijk, voxels[squares.argmin(axis=1)])
    assert ((squares == squares.min(axis=1)[:, None]).sum(axis=1) > 1).sum() > 25


def test_the_middle_of_a_ball_is_equally_far_from_much_of_it(backend, monkeypatch):
    monkeypatch.setattr(cpu_nearest, "_BATCH", 16)
    voxels = np.argwhere(np.ones((99, 99, 99))) - 49
    grid = build(voxels[(voxels**2).sum(axis=1) == 49**2] * 0.1, 0.1, type="index")
    assert nearest(grid, backend, [[0, 0, 0]] * 20).ijk.tolist() == [[-49, 0, 0]] * 20


@pytest.mark.parametrize("depth", [Depth.LOWER, Depth.UPPER, Depth.ROOT])
def test_every_voxel_of_a_tile_is_active(backend, depth):
    low = np.array([-4096, 0, 2**31 - 4096])
    positions = low + depth.span * np.random.default_rng(3).uniform(-1, 2, (200, 3))
    positions[:50] = np.floor(positions[:50]) + 0.5
    found = nearest(one_tile(depth, low, 7, "float"), backend, positions)
    assert_array_equal(found.ijk, np.ceil(positions - 0.5).clip(low, low + depth.span - 1))
    assert (found.value == 7).all()


@pytest.mark.parametrize("matrix", ["sheared", "nearly flat"])
def test_a_sheared_tile(backend, matrix):
    grid = with_matrix(one_tile(Depth.UPPER, (0, 0, 0), 7, "float"), MATRICES[matrix])
    positions = grid.transform.to_world(np.random.default_rng(4).uniform(-90, 220, (12, 3)))
    voxels = np.argwhere(np.ones((128, 128, 128), bool))
    centres = grid.transform.to_world(voxels)
    lengths = (centres**2).sum(axis=1)
    wanted = [(lengths - centres @ (2 * position)).argmin() for position in positions]
    assert_array_equal(nearest(grid, backend, positions).ijk, voxels[wanted])


def test_every_grid_of_nanovdbs(shared, backend):
    random, asked = np.random.default_rng(5), 0
    for grid, _ in small_references(shared):
        if not any(walk_of(grid).active_totals):
            assert not nearest(grid, backend, [0, 0, 0]).hit.any()
            continue
        low, span = cubes_of(grid)
        index = random.choice(low, 8) + random.normal(0, 20, (8, 3))
        found = nearest(grid, backend, positions := grid.transform.to_world(index))
        for at, position, distance in zip(index, positions, found.distance, strict=True):
            centres = grid.transform.to_world(at.round().clip(low, low + span - 1))
            assert_allclose(distance, np.linalg.norm(centres - position, axis=1).min(), 1e-9)
            asked += 1
        assert probe(grid, found.ijk).active.all()
    assert asked > 150


@pytest.mark.parametrize("far", [1e4, 1e9, 1e17, 1e100])
def test_from_very_far_away_the_answer_is_that_of_exact_arithmetic(backend, far):
    random = np.random.default_rng(6)
    voxels = np.unique(random.integers(-9, 9, (200, 3)), axis=0)
    ways = np.vstack([np.eye(3), -np.eye(3), random.normal(size=(10, 3))])
    positions = far * ways + random.uniform(-9, 9, (16, 3))
    found = nearest(build(voxels.astype(float), type="index"), backend, positions)
    for position, ijk in zip(positions, found.ijk.tolist(), strict=True):
        squares = ((voxels.astype(object) - [*map(Fraction, position)]) ** 2).sum(axis=1)
        assert ijk == voxels[squares.argmin()].tolist()
    assert_allclose(found.distance, far * np.linalg.norm(ways, axis=1), 40 / far + 1e-15)


@pytest.mark.parametrize("height", [3, 1e4, 1e15, 1e100])
def test_a_position_far_above_a_floor_looks_at_one_leaf(monkeypatch, height):
    grid = build(np.argwhere(np.ones((200, 200, 1))).astype(float), type="index")
    leaves, rank = [], Ranking.in_leaves
    monkeypatch.setattr(Ranking, "in_leaves", lambda *a: leaves.extend(a[1]) or rank(*a))
    assert nearest(grid, CPU, [77.2, 101.4, height]).ijk.tolist() == [[77, 101, 0]]
    assert len(leaves) == 1


def test_a_position_that_is_not_finite_is_a_miss(backend):
    positions = [*product([0, np.nan, np.inf, -np.inf, 1e300], repeat=3)]
    found = nearest(build([[0, 0, 0]], type="index"), backend, positions)
    assert found.hit.tolist() == [True] + [False] * 124
    assert np.isposinf(found.distance[1:]).all() and np.isnan(found.position[1:]).all()
    assert (found.ijk[1:] == NOWHERE).all() and not found.value[1:].any()


@pytest.mark.parametrize("matrix", ["cubes", "stretched", "sheared"])
def test_the_greatest_distance_is_inclusive(backend, matrix):
    grid, random = with_matrix(own("index"), MATRICES[matrix]), np.random.default_rng(7)
    away = random.normal(size=(200, 3)) * np.append(0, np.geomspace(0.1, 1e12, 199))[:, None]
    positions = grid.transform.to_world(random.choice(cubes_of(grid)[0], 200) + away)
    distances = nearest(grid, backend, positions).distance
    for limit in (0, *np.sort(distances)[[30, 190]], np.nextafter(np.sort(distances)[60], 0)):
        found = nearest(grid, backend, positions, max_distance=limit)
        assert found.hit.any()
        assert_array_equal(found.distance, np.where(distances <= limit, distances, np.inf))


class TestInPython:
    @pytest.fixture
    def grid(self, device):
        points = [[2, 0, 0], [2, 0, 0], [0, 3, 0]]
        return vdbtool.build(points, 1, type="index", channels="count", device=device)

    def test_positions_and_channels(self, grid):
        found = grid.nearest([[0, 0, 0], [0, 7, 3], [0, 0, 9]], max_distance=5)
        assert isinstance(found, vdbtool.Hit)
        assert found.distance.tolist() == [2, 5, np.inf]
        assert found.channels["count"].tolist() == [2, 1, 0]
        assert grid.nearest([0, 0, 0], channels=()).channels == {}
        assert grid.nearest(dict(t=[9], y=[5], x=[0], z=[0])).distance.tolist() == [2]
        assert grid.nearest([]).ijk.shape == (0, 3)

    def test_answers_are_where_the_positions_are(self, grid, backend):
        positions = backend.asarray([[0, 0, 0]], np.int16)
        for found in (grid.nearest(positions), grid.to("cpu").nearest(positions)):
            assert type(found.distance) is type(found.channels["count"]) is type(positions)
            assert to_host(found.distance).tolist() == [2]

    def test_positions_have_three_columns(self, grid):
        with pytest.raises(UsageError, match=r"positions must be \(n, 3\)"):
            grid.nearest(np.ones((2, 6)))
