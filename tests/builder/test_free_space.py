"""Occupancy maps against every voxel's box, with no tree and no stepping."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vdbtool
from tests.grids import walk_of
from tests.helpers import assert_same_bytes, build, column, stand_in
from tests.query.finding import passage
from vdbtool.builder.free_space import build_free_space
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.ray_counts import RAYS_AT_ONCE, RayCounts
from vdbtool.errors import TooLargeError, UsageError, VdbtoolError, VdbtoolWarning
from vdbtool.grid.layout import GridType
from vdbtool.grid.transform import INDEX_SPACE
from vdbtool.kernels.beams import LONGEST_RAY, Sweep
from vdbtool.kernels.cpu import beams as cpu_beams
from vdbtool.kernels.device import CPU
from vdbtool.ops.budget import MemoryBudget
from vdbtool.query.validate import validate


def map_of(sweeps, backend, size=1.0, memory_limit=None, **options):
    """On the host. Another back end's grid must be the CPU's, to the bit."""
    options = BuildOptions(size, free_space=True, **options)

    def make(where):
        given = (Sweep(np.array(at, float), where.asarray(xyz)) for at, xyz in sweeps)
        built = build_free_space(given, options, where, memory_limit=memory_limit)
        return built.grid.moved(CPU.asarray)

    grid = make(backend)
    if backend.is_gpu:
        assert_same_bytes(grid, make(CPU))
    return grid


def table(grid):
    """By voxel, its count and its passes."""
    counts = np.column_stack([column(grid, name)[1:] for name in ("count", "passes")])
    voxels = map(tuple, walk_of(grid).coordinates().tolist())
    return dict(zip(voxels, map(tuple, counts.tolist()), strict=True))


def brute_force(start, ends, limits):
    """The same, in coordinates where voxel i runs from i to i + 1."""
    stops = start + (ends - start) * limits[:, None]
    low, high = (np.floor(f(np.vstack([stops, start]), axis=0)) for f in (np.min, np.max))
    voxels = np.argwhere(np.ones((high - low + 3).astype(int))) + low - 1
    enter, leave = passage(voxels, voxels + 1, start[None], ends - start)
    is_last = (voxels == np.floor(stops)[:, None]).all(axis=2)
    passes = ((enter < np.minimum(leave, limits[:, None])) & ~is_last).sum(axis=0)
    counts = np.column_stack([is_last[limits == 1].sum(axis=0), passes])
    used = counts.any(axis=1)
    keys = map(tuple, voxels[used].astype(int).tolist())
    return dict(zip(keys, map(tuple, counts[used].tolist()), strict=True))


@pytest.mark.parametrize("corner", [0, 4096, 2**31 - 70_000, 70_000 - 2**31])
@pytest.mark.parametrize("sensor", [(0, 0, 0), (0.5, 0, 0), (-0.5, -0.5, -0.5), (0.25, -1, 0.5)])
def test_rays_along_axes_on_faces_and_through_corners(backend, corner, sensor):
    """Their times are quotients of small whole numbers, in which brute force makes no error."""
    sensor = np.add(sensor, corner)
    random = np.random.default_rng(corner % 97)
    xyz = sensor + random.choice([0, 0, 0.5, -0.5, 1, -1, 2, -3, 3, 4.5, -6, 6], (300, 3))
    grid = map_of([(sensor, xyz)], backend)
    assert table(grid) == brute_force(sensor + 0.5, xyz + 0.5, np.ones(300))
    validate(grid)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("max_range", [None, 1.1, 0.01])
@pytest.mark.filterwarnings("ignore:no point is counted")
def test_any_rays_in_stretched_voxels(backend, dtype, max_range):
    random, size, origin = np.random.default_rng(1), (0.1, 0.3, 0.2), (12.7, -0.4, 0.13)
    sensor = random.uniform(-0.3, 0.3, 3)
    xyz = random.uniform(-1.5, 1.5, (200, 3)).astype(dtype)
    grid = map_of([(sensor, xyz)], backend, size, origin=origin, max_range=max_range)
    limits = np.minimum((max_range or np.inf) / np.linalg.norm(xyz - sensor, axis=1), 1)
    start, ends = ((p - np.array(origin)) / size + 0.5 for p in (sensor, xyz))
    assert table(grid) == brute_force(start, ends, limits)
    assert grid.notes.get("points", 0) == (limits == 1).sum()


@pytest.mark.parametrize("sensor", [(0, 0, 0), (0.5, 0.5, -0.5)])
def test_a_ray_that_is_cut_on_a_face_ends_in_the_voxel_above(backend, sensor):
    """Every ray is 14 long, and is cut in the middle."""
    whole = np.argwhere(np.ones((29, 29, 29))) - 14.0
    xyz = whole[(whole**2).sum(axis=1) == 14**2] + sensor
    with pytest.warns(VdbtoolWarning, match="no point is counted: `max_range=` cuts 54 rays"):
        grid = map_of([(sensor, xyz)], backend, max_range=7)
    assert table(grid) == brute_force(np.add(sensor, 0.5), xyz + 0.5, np.full(len(xyz), 0.5))


def test_a_ray_of_just_the_greatest_range_is_not_cut(backend):
    xyz = [[3, 4, 0], [-5, 0, 0], [0, 0, 5.001], [0, 1e30, 0], [0, -1e300, 0]]
    found = table(map_of([((0, 0, 0), np.array(xyz))], backend, max_range=5))
    assert {voxel for voxel, (count, _) in found.items() if count} == {(3, 4, 0), (-5, 0, 0)}
    assert found[0, 0, 4] == found[0, 4, 0] == (0, 1) and (0, 0, 5) not in found


def test_a_cut_ray_makes_no_node_where_it_ends(backend):
    with pytest.warns(VdbtoolWarning):
        grid = map_of([((4090, 0, 0), np.array([[5000.0, 0, 0]]))], backend, max_range=6)
    assert tuple(grid.counts) == (1, 1, 1) and len(table(grid)) == 6


def test_long_rays_cross_many_nodes(backend):
    """A ray with no special direction passes a voxel for each face between its two ends."""
    random, sensor = np.random.default_rng(2), np.array([0.1, 0.2, -0.3])
    xyz = random.uniform(-1, 1, (700, 3)) * np.geomspace(1, 5000, 700)[:, None]
    grid = map_of([(sensor, xyz)], backend)
    assert column(grid, "passes").sum() == np.abs(np.floor(xyz + 0.5)).sum()
    assert grid.counts.upper > 8
    validate(grid)


@pytest.mark.gpu
def test_a_map_that_outgrows_the_room_that_it_is_first_given():
    from vdbtool.kernels.device import select

    xyz = np.random.default_rng(3).uniform(-1500, 1500, (3001, 3))
    assert map_of([((0, 0, 0), xyz)], select("cuda")).counts.leaf > 1 << 17


@pytest.fixture
def sweeps():
    random = np.random.default_rng(4)
    return [(random.normal(0, 9, 3), random.normal(0, 9, (n, 3))) for n in [400, 0, *[2] * 40, 90]]


def test_sweeps_add_up_in_any_order_and_any_batches(backend, sweeps, monkeypatch):
    grid, wanted = map_of(sweeps, backend), {}
    for sweep in sweeps:
        for voxel, counts in table(map_of([sweep], CPU)).items():
            wanted[voxel] = tuple(np.add(wanted.get(voxel, 0), counts))
    assert table(grid) == wanted
    monkeypatch.setitem(RAYS_AT_ONCE, backend.is_gpu, 37)
    assert_same_bytes(map_of([(at, xyz[::-1]) for at, xyz in sweeps[::-1]], backend), grid)


def test_memory_follows_the_map_and_not_the_rays(backend):
    xyz = backend.asarray(np.random.default_rng(5).normal(0, 6, (3000, 3)))

    def peak(count):
        sweeps = (Sweep(np.zeros(3), xyz.copy()) for _ in range(count))
        options = BuildOptions(1.0, free_space=True)
        return backend.peak_bytes(lambda: build_free_space(sweeps, options, backend))

    assert peak(30) < 1.2 * peak(3)


def test_a_sweep_takes_little_more_memory_than_its_map(monkeypatch):
    """Rays in no order, so that each group of them meets most of the map's leaves."""
    monkeypatch.setattr(cpu_beams, "_RAYS_IN_STEP", 1000)
    monkeypatch.setattr(cpu_beams, "_KEYS_AT_ONCE", 5000)
    monkeypatch.setattr(cpu_beams, "thread_count", lambda: 2)
    sweep, grids = ((0, 0, 0), np.random.default_rng(9).uniform(-50, 50, (12_000, 3))), []
    peak = CPU.peak_bytes(lambda: grids.append(map_of([sweep], CPU)))
    assert peak < 5 * len(grids[0].data)


def test_the_counts_are_those_of_a_plain_build(device):
    xyz = np.random.default_rng(6).integers(-60, 60, (2000, 3)) * np.float32(0.05)
    xyz[::9, 1] = np.nan
    with pytest.warns(VdbtoolWarning, match="dropped 223 points"):
        grid = vdbtool.build(xyz, 0.1, free_space=True, device=device).to("cpu")
    plain = vdbtool.Grid(build(xyz, 0.1, channels="count"))
    found = grid.probe(plain.voxels()).channels["count"]
    assert_array_equal(found, plain.channels["count"])
    assert found.sum() == grid.channels["count"].sum()


def test_the_sensor_moves_with_the_points_and_those_left_out_cast_no_ray(device):
    pose = [[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30]]
    xyz, how = [[2, 0, 0], [0, 0, 9]], {"transform": pose, "where": "own_z < 5"}
    grid = build(xyz, 1, free_space=True, device=device, **how)
    assert table(grid) == {(10, 20, 30): (0, 1), (10, 21, 30): (0, 1), (10, 22, 30): (1, 0)}


@pytest.mark.parametrize("how", [{}, {"resolution": 20}, {"points_per_voxel": 4}])
def test_the_voxel_size_is_chosen_as_in_any_build(device, how):
    xyz = np.random.default_rng(7).normal(size=(500, 3))
    assert (
        build(xyz, free_space=True, device=device, **how).transform == build(xyz, **how).transform
    )


@pytest.mark.parametrize("xyz", [np.empty((0, 3)), [[np.inf, 0, 0]]])
@pytest.mark.parametrize("size", [1, None])
def test_no_points_give_an_empty_map(device, xyz, size):
    grid = build(xyz, size, free_space=True, device=device)
    assert table(grid) == {} and [array.name for array in grid.channels] == ["count", "passes"]


class TestLimits:
    @pytest.mark.parametrize("far", [LONGEST_RAY + 1, -5e6, 1e300])
    def test_a_ray_that_is_too_long(self, backend, far):
        xyz = np.array([[1, 1, 1], [np.nan, 0, 0], [0, far, 0]])
        with pytest.raises(VdbtoolError, match=r"at 0,0,0, is .* long.*65,536 voxels.*own frame"):
            map_of([((0, 0, 0), xyz)], backend)

    def test_the_longest_ray(self, backend):
        sweep = (0, -0.5, 0), np.array([[0, -0.5 - LONGEST_RAY, 0]])
        voxels = walk_of(map_of([sweep], backend)).coordinates()
        assert_array_equal(np.sort(voxels[:, 1]), np.arange(-LONGEST_RAY, 0))

    def test_a_sensor_at_the_end_of_index_space(self, backend):
        with pytest.raises(VdbtoolError, match="the sensor, at 0,0,2147483000, has voxel index"):
            map_of([((0, 0, 2147483000), np.zeros((1, 3)))], backend)

    def test_a_map_that_is_too_large_is_refused_before_its_voxels_are_found(self, backend):
        xyz = np.random.default_rng(8).uniform(-6e4, 6e4, (2000, 3))
        with pytest.raises(
            TooLargeError, match=r"making the map would take at least .* GB.*`max_range=`"
        ):
            map_of([((0, 0, 0), xyz)], backend, memory_limit=10**8)

    def test_a_count_that_does_not_fit(self, backend):
        def follow(*arguments):
            parts = backend.beams.follow(*arguments)
            return (part._replace(counts=part.counts << 31) for part in parts)

        inflating = stand_in(backend, "beams", follow=follow)
        occupancy = RayCounts(INDEX_SPACE, None, inflating, MemoryBudget(backend, GridType.INDEX))
        occupancy.rays = 2**32
        with pytest.raises(TooLargeError, match="more rays than uint32 holds"):
            for _ in range(2):
                occupancy.add(Sweep(np.zeros(3), backend.asarray([[2.0, 0, 0]])))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"type": "points"}, "omit `type='points'`"),
        ({"type": "fog"}, "omit `type='fog'`"),
        ({"channels": "z"}, "omit `channels=`"),
        ({"thin": "first"}, "omit `thin=`"),
        ({"encoding": "id"}, "omit `encoding=`"),
        ({"max_range": 0}, "more than 0"),
        ({"max_range": np.nan}, "more than 0"),
        ({"max_range": 5, "free_space": False}, "is for `free_space=True`"),
    ],
)
def test_options_that_do_not_go_with_it(options, cause):
    with pytest.raises(UsageError, match=cause):
        vdbtool.build([[0, 0, 1]], 1, **{"free_space": True} | options)


def test_points_that_were_posed_as_they_were_read_have_lost_their_sensor(samples):
    cloud = vdbtool.read_points(samples / "room", poses=samples / "room/poses.txt")
    with pytest.raises(UsageError, match="their sensor is not at 0,0,0"):
        vdbtool.build(cloud, 0.5, free_space=True)
