"""Rays against every voxel's box, with no tree and no stepping."""

from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import map_coordinates

import vdbtool
from tests.grids import build, own, probe, walk_of
from tests.ops.dense import one_tile, small_references
from tests.query.finding import NOWHERE, cubes_of, on_both, passage, with_matrix
from vdbtool.arrays import to_host
from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.grid.access import Depth
from vdbtool.grid.columns import is_level_set
from vdbtool.grid.layout import GridClass
from vdbtool.grid.transform import Transform
from vdbtool.kernels.device import CPU
from vdbtool.ops.sphere import make_sphere
from vdbtool.query.raycast import Raycaster


def cast(grid, backend, origins, directions, **options):
    rays = np.asarray(origins), np.asarray(directions)
    return on_both(lambda where: Raycaster(grid, where, **options).cast(*rays, CPU), backend)


def first_boxes(low, high, starts, directions):
    """For each ray, the box that it first passes through and when: infinity if there is none."""
    enter, leave = passage(low, high, starts, directions)
    times = np.where(enter < leave, enter, np.inf)
    return times.argmin(axis=1), times.min(axis=1)


def assert_first_hits(grid, backend, origins, directions, rtol=1e-12):
    low, span = cubes_of(grid)
    starts = grid.transform.to_index(origins) + 0.5
    box, t = first_boxes(low, low + span, starts, directions @ grid.transform.inverse.T)
    found, hit = cast(grid, backend, origins, directions), t < np.inf
    assert_array_equal(found.hit, hit)
    assert_allclose(found.distance, t * np.linalg.norm(directions, axis=1), rtol, 1e-9)
    within = found.ijk[hit] - low[box[hit]]
    assert ((within >= 0) & (within < span[box[hit]])).all()
    assert_allclose(found.position[hit], origins[hit] + t[hit, None] * directions[hit], rtol, 1e-9)
    assert_array_equal(found.value[hit], probe(grid, found.ijk[hit]).value)
    return hit


def aimed(grid, random, count, reach=30):
    """Rays from up to ``reach`` cubes away, to near an active one."""
    low, span = cubes_of(grid)
    picks = random.integers(len(low), size=count)
    ends = (low[picks] + span[picks] * random.uniform(-r, r, (count, 3)) for r in (reach, 1.5))
    origins, targets = map(grid.transform.to_world, ends)
    return origins, targets - origins


@pytest.mark.parametrize("corner", [0, 4096, 2**31 - 7, 6 - 2**31])
@pytest.mark.parametrize("share", [0.02, 0.3])
def test_rays_along_axes_on_faces_and_through_corners(backend, corner, share):
    """Their times are quotients of small whole numbers, in which brute force makes no error."""
    random = np.random.default_rng([corner % 97, int(share * 100)])
    grid = build(np.argwhere(random.random((12, 12, 12)) < share) - 6.0 + corner, type="index")
    origins = corner + random.integers(-16, 16, (1500, 3)) / 2
    directions = random.choice([0, 0, 1, 1, -1, -1, 2, -3, 5, -7, 49.0], (1500, 3))
    moves = directions.any(axis=1)
    hit = assert_first_hits(grid, backend, origins[moves], directions[moves])
    assert 40 < hit.sum() < 1300


@pytest.mark.parametrize("spread", [10, 300, 20_000, 2**19])
def test_rays_cross_empty_space_of_every_size(backend, spread):
    random = np.random.default_rng(spread)
    voxels = random.integers(-spread, spread, (40, 1, 3)) + random.integers(-2, 2, (40, 9, 3))
    grid = build(voxels.reshape(-1, 3) * 0.1, 0.1, type="index")
    hit = assert_first_hits(grid, backend, *aimed(grid, random, 500, reach=spread))
    assert 100 < hit.sum() < 490


def test_a_ray_goes_from_one_end_of_index_space_to_the_other(backend):
    low, high = -(2**31), 2**31 - 1
    grid = build([[low, low, high], [high, high, high], [high, low, low]], type="index")
    found = cast(grid, backend, [low, low, low], [[1, 1, 1], [1, 0, 0], [0, 1, 0], [3, 2, 1]])
    assert found.ijk.tolist() == [[high] * 3, [high, low, low], NOWHERE, NOWHERE]
    assert found.distance[1] == 2**32 - 1.5


@pytest.mark.parametrize(
    "matrix", [np.diag([0.1, 0.3, 2]), [[0.6, -1.6, 0], [0.8, 1.2, 0.1], [0, 0, -0.7]]]
)
def test_stretched_turned_and_mirrored_voxels(backend, matrix):
    random = np.random.default_rng(3)
    grid = build(random.integers(-9, 9, (300, 3)).astype(float), type="index")
    grid = with_matrix(grid, matrix)
    assert 200 < assert_first_hits(grid, backend, *aimed(grid, random, 500)).sum() < 490


@pytest.mark.parametrize("depth", [Depth.LOWER, Depth.UPPER, Depth.ROOT])
def test_a_tile_is_hit_at_the_voxel_where_the_ray_enters(backend, depth):
    grid = one_tile(depth, (-4096, 0, 4096), 7, "float")
    found = cast(grid, backend, [[9, 3, 4101], [-4090, 2, 4099]], [-1, 0, 0])
    assert found.ijk.tolist() == [[depth.span - 4097, 3, 4101], [-4090, 2, 4099]]
    assert found.distance.tolist() == [4105.5 - depth.span, 0]
    assert found.value.tolist() == [7, 7]


def test_every_grid_of_nanovdbs(shared, backend):
    random, hits = np.random.default_rng(4), 0
    for grid, _ in small_references(shared):
        if not any(walk_of(grid).active_totals):
            assert not cast(grid, backend, [0, 0, 0], [1, 1, 1]).hit.any()
        elif is_level_set(grid):
            found = cast(grid, backend, *aimed(grid, random, 20))
            values = probe(grid, found.position[found.hit], world=True, sample="linear").value
            assert_allclose(values, 0, atol=1e-5)
        else:
            hits += assert_first_hits(grid, backend, *aimed(grid, random, 12), rtol=1e-9).sum()
    assert hits > 150


@pytest.mark.parametrize("far", [1e7, 2.0**45, 1e18, 2.0**200, 2.0**1000])
def test_a_ray_from_very_far_away_hits_what_it_is_aimed_at(backend, far):
    grid = build([[0, 0, 0], [1, 0, 0], [0, 5, 2], [-1, -1, 1]], type="index")
    directions = np.array([[1, 0, 0], [-1, 0, 0], [2, 1, -4], [0, 0, -1], [1, 1, 1]])
    origins = -far * directions + [[0, 5, 2], [0, 0.49, 0], [0, 0, 0], [-1, -1, 0], [0, 0, 0]]
    found = cast(grid, backend, origins, directions)
    assert found.ijk.tolist() == [[0, 5, 2], [1, 0, 0], [0, 0, 0], [-1, -1, 1], [0, 0, 0]]
    assert_allclose(found.position[:3], [[-0.5, 5, 2], [1.5, 0.49, 0], [-0.25, -0.125, 0.5]], 1e-9)
    assert_allclose(found.distance, far * np.linalg.norm(directions, axis=1), 1e-6)
    assert not cast(grid, backend, origins, -directions).hit.any()


def test_a_far_ray_stays_on_its_line(backend):
    """The hit is where exact arithmetic puts it, though a float64 step there is 16 voxels."""
    random = np.random.default_rng(5)
    directions = random.uniform(0.5, 1, (50, 3))
    origins = directions * -1.1e17
    wall = np.stack(np.broadcast_arrays(0, *np.ogrid[-40:40, -40:40]), -1).reshape(-1, 3)
    found = cast(build(wall.astype(float), type="index"), backend, origins, directions)
    for origin, direction, position in zip(origins, directions, found.position, strict=True):
        o, d = ([*map(Fraction, row)] for row in (origin, direction))
        t = (Fraction(-1, 2) - o[0]) / d[0]
        assert_allclose(position, [float(o[i] + t * d[i]) for i in range(3)], atol=1e-8)


def test_a_directions_length_does_not_matter(backend):
    lengths = [5e-324, 1e-300, 1e-30, 1, 1e30, 1.7e308]
    found = cast(build([[4, 4, 0]], type="index"), backend, [0, 0, 0], np.outer(lengths, [1, 1, 0]))
    assert_allclose(found.distance, 3.5 * 2**0.5, 1e-15)


@pytest.mark.parametrize("kind", ["index", "sphere"])
def test_a_ray_with_no_direction_or_no_start_is_a_miss(backend, kind):
    """Even from within an active voxel."""
    grid = make_sphere(2, fog=False) if kind == "sphere" else build([[0, 0, 0]], type=kind)
    rays = np.array([*product([0, 1, np.nan, np.inf, -np.inf], repeat=6)])[::7]
    rays = rays[~np.isfinite(rays).all(axis=1) | ~rays[:, 3:].any(axis=1)]
    found = cast(grid, backend, rays[:, :3], rays[:, 3:])
    assert len(rays) > 2000 and not found.hit.any()
    assert np.isposinf(found.distance).all() and np.isnan(found.position).all()
    assert (found.ijk == NOWHERE).all() and (found.value == grid.root["background"]).all()


def test_the_greatest_distance_is_inclusive(backend):
    grid, random = own("index"), np.random.default_rng(6)
    rays = aimed(grid, random, 200)
    distances = cast(grid, backend, *rays).distance
    for limit in (0, *np.sort(distances)[[30, 90]], np.nextafter(np.sort(distances)[60], 0)):
        found = cast(grid, backend, *rays, max_distance=limit)
        assert_array_equal(found.distance, np.where(distances <= limit, distances, np.inf))


class TestLevelSets:
    def test_the_hit_is_the_first_zero_of_the_interpolated_values(self, backend):
        """Values at random, so that a ray may go in and out of the surface within one voxel."""
        random = np.random.default_rng(7)
        grid = build(np.argwhere(np.ones((8, 8, 8))).astype(float), type="float")
        grid.header["grid_class"] = GridClass.LEVEL_SET
        grid.nodes("leaf")["values"] = values = random.uniform(-0.5, 1, 512).astype(np.float32)
        origins, ends = random.uniform(0, 7, (2, 300, 3))
        length, shares = np.linalg.norm(ends - origins, axis=1), np.linspace(0, 1, 2001)
        line = origins.T[..., None] + (ends - origins).T[..., None] * shares
        signs = map_coordinates(values.reshape(8, 8, 8).astype(float), line, order=1) > 0
        changes = signs != signs[:, :1]
        wanted = np.where(changes.any(axis=1), shares[changes.argmax(axis=1)], np.inf)
        found = cast(grid, backend, origins, ends - origins).distance / length
        assert_allclose(np.where(found <= 1, found, np.inf), wanted, atol=1 / 2000)
        assert 150 < changes.any(axis=1).sum() < 295

    @pytest.mark.parametrize("start", [40, 11, 3])
    def test_a_sphere_from_outside_its_band_and_inside(self, backend, start):
        centre, ways = np.array([3.3, -2.1, 0.4]), np.random.default_rng(8).normal(size=(200, 3))
        ways /= np.linalg.norm(ways, axis=1)[:, None]
        grid = make_sphere(12, fog=False, center=centre)
        found = cast(grid, backend, centre + start * ways, ways if start < 12 else -ways)
        assert_allclose(found.distance, abs(start - 12), atol=0.03)
        assert probe(grid, found.ijk).active.all()

    def test_passing_through_the_band_is_no_hit(self, backend):
        found = cast(make_sphere(12, fog=False), backend, [[-30, 13, 0], [-30, 11, 0]], [1, 0, 0])
        assert found.hit.tolist() == [False, True]


class TestInPython:
    @pytest.fixture
    def grid(self, device):
        return vdbtool.build(
            [[2, 0, 0], [2, 0, 0], [0, 3, 0]], 1, type="index", channels="count", device=device
        )

    def test_one_origin_or_six_columns(self, grid):
        directions = [[1, 0, 0], [0, 2, 0], [0, 0, 1]]
        for rays in (([0, 0, 0], directions), (np.hstack([np.zeros((3, 3)), directions]),)):
            found = grid.raycast(*rays)
            assert isinstance(found, vdbtool.Hit)
            assert found.distance.tolist() == [1.5, 2.5, np.inf]
            assert found.channels["count"].tolist() == [2, 1, 0]
        assert grid.raycast([0, 0, 0], directions, max_distance=2).hit.tolist() == [1, 0, 0]
        assert grid.raycast([0, 0, 0, 1, 0, 0], channels=()).channels == {}

    def test_a_table_is_read_by_its_names(self, grid):
        ray = pd.DataFrame(dict(dz=[0], dy=[1], dx=[0], t=[9], x=[0], y=[0.5], z=[0]))
        plain = pd.DataFrame([[0, 0.5, 0, 0, 1, 0]])
        for rays in [ray], [ray[["z", "y", "x"]], ray[["dy", "dx", "dz"]]], [plain]:
            assert grid.raycast(*rays).distance.tolist() == [2]
        with pytest.raises(UsageError, match="no dx, dy and dz"):
            grid.raycast(pd.DataFrame([range(6)], columns=[*"xyzrgb"]))

    def test_no_rays(self, grid):
        assert grid.raycast(np.empty((0, 3)), [1, 0, 0]).ijk.shape == (0, 3)
        assert grid.raycast([0, 0, 0], []).channels["count"].shape == (0,)

    @pytest.mark.parametrize("dtype", ["f2", ">f4", "i1", "u8", "g"])
    def test_any_numbers(self, grid, dtype):
        assert grid.raycast(np.array([0, 0, 0, 1, 0, 0], dtype)).distance.tolist() == [1.5]

    def test_answers_are_where_the_rays_are(self, grid, backend):
        rays = backend.asarray([[0.0, 0, 0, 1, 0, 0]] * 2)
        for found in (grid.to("cpu").raycast(rays), grid.raycast([0, 0, 0], rays[:, 3:])):
            assert type(found.distance) is type(found.channels["count"]) is type(rays)
            assert to_host(found.distance).tolist() == [1.5, 1.5]

    @pytest.mark.parametrize(
        ("rays", "options", "cause"),
        [
            ((np.ones((2, 3)), np.ones((3, 3))), {}, "2 origins and 3 directions"),
            ((np.ones((2, 3)),), {}, r"rays must be \(n, 6\)"),
            (([0, 0, 0], "up"), {}, r"directions must be \(n, 3\)"),
            (([0] * 6,), {"max_distance": -1}, "0 or more"),
            (([0] * 6,), {"max_distance": np.nan}, "0 or more"),
            (([0] * 6,), {"channels": ["nope"]}, "no channel named 'nope'"),
        ],
    )
    def test_faults(self, grid, rays, options, cause):
        with pytest.raises(UsageError, match=cause):
            grid.raycast(*rays, **options)


def test_a_transform_at_odds_with_its_inverse_is_refused():
    grid = build([[0, 0, 0]], type="index")
    grid.transform = Transform(np.eye(3), 2 * np.eye(3), np.zeros(3))
    with pytest.raises(VdbtoolError, match="inverse does not undo"):
        Raycaster(grid, CPU)
