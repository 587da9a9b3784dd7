"""Level sets and fog from points, against a k-d tree and against their formulas."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial import KDTree

import vdbtool
from tests.grids import probe, walk_of
from tests.helpers import assert_same_bytes, build, stand_in
from vdbtool.builder.build import build_grid
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.enclosed import enclosed_tiles
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import TooLargeError, UsageError, VdbtoolError, VdbtoolWarning
from vdbtool.grid.access import Depth
from vdbtool.grid.layout import GridClass
from vdbtool.kernels.device import CPU
from vdbtool.query.validate import validate

SURVEY = np.array([500_000.0, 5_000_000.0, 100.0])


def checked(xyz, size, device, type="level-set", **options):
    grid = build(xyz, size, type=type, device=device, **options)
    validate(grid)
    if device != "cpu":
        assert_same_bytes(grid, build(xyz, size, type=type, device="cpu", **options))
    return grid


def box_around(index, margin):
    """Every voxel within a margin of some points, which are in voxel coordinates."""
    low, high = np.floor(index.min(axis=0) - margin), np.ceil(index.max(axis=0) + margin)
    return (np.indices((high - low + 1).astype(int)).reshape(3, -1).T + low).astype(np.int32)


def assert_distances(grid, ijk, distances, size=1.0, half_width=3):
    found = probe(grid, ijk)
    assert np.abs(found.value / size - distances.clip(-half_width, half_width)).max() < 1e-4
    is_clear = np.abs(np.abs(distances) - half_width) > 1e-4
    assert np.array_equal(found.active[is_clear], (np.abs(distances) < half_width)[is_clear])
    return found


def directions(count):
    """Evenly spread over a sphere."""
    z, angle = (np.arange(count) + 0.5) * 2 / count - 1, np.arange(count) * np.pi * (3 - 5**0.5)
    return np.stack([np.cos(angle) * np.sqrt(1 - z * z), np.sin(angle) * np.sqrt(1 - z * z), z], 1)


@pytest.mark.parametrize(
    ("radius", "half_width", "shift"),
    [(None, None, 0), (1, 1, 0), (3.5, 4.5, SURVEY), (11, 2, SURVEY), (17, 1.5, 0)],
)
def test_distances_are_a_k_d_trees(device, radius, half_width, shift):
    size, origin = 0.003, (0.1, -0.2, 0.0007)
    xyz = np.random.default_rng(1).uniform(-9, 9, (150, 3)) * size + shift + origin
    options = {"radius": radius and radius * size, "half_width": half_width, "origin": origin}
    grid, radius, half_width = checked(xyz, size, device, **options), radius or 2, half_width or 3
    index = grid.transform.to_index(xyz)
    ijk = box_around(index, radius + half_width + 1)
    found = assert_distances(grid, ijk, KDTree(index).query(ijk)[0] - radius, size, half_width)
    assert found.active.sum() == grid.header["active_voxels"]
    assert (grid.name, grid.grid_class) == ("surface", GridClass.LEVEL_SET)


def test_the_band_is_open_at_both_ends(device):
    grid = checked(np.zeros((1, 3), np.float32), 1.0, device, radius=5)
    found = probe(grid, np.arange(10)[:, None] * (0, 1, 0))
    assert found.value.tolist() == [-3, -3, -3, -2, -1, 0, 1, 2, 3, 3]
    assert np.flatnonzero(found.active).tolist() == [3, 4, 5, 6, 7]


@pytest.mark.parametrize("type", ["level-set", "fog"])
@pytest.mark.parametrize("radius", [2.5, "few", "wide"])
def test_each_point_has_its_radius(device, type, radius):
    rng = np.random.default_rng(2)
    xyz = rng.uniform(-10, 10, (40, 3)).astype(np.float32)
    radii = {"few": rng.integers(1, 5, 40, np.uint8), "wide": 1 + 12 * rng.random(40) ** 4}
    grid = checked(xyz, 1.0, device, type, radius=radius, attributes=radii)
    radii = np.broadcast_to(radii.get(radius, radius), 40)
    ijk = box_around(xyz, radii.max() + 4)
    apart = np.array([np.linalg.norm(ijk - p, axis=1) for p in xyz.astype(float)]).T
    if type == "level-set":
        assert_distances(grid, ijk, (apart - radii).min(axis=1))
        return
    found, density = probe(grid, ijk), (1 - (apart / radii) ** 2).max(axis=1).clip(0)
    assert np.abs(found.value - density).max() < 1e-5
    assert np.array_equal(found.active, found.value > 0)
    assert (grid.name, grid.grid_class) == ("density", GridClass.FOG_VOLUME)


def test_a_crowded_leaf_loses_no_point(device):
    xyz = np.random.default_rng(3).uniform(0, 7, (70_000, 3)) * (1, 1, 0.1)
    ijk = box_around(xyz, 6)
    assert_distances(checked(xyz, 1.0, device), ijk, KDTree(xyz).query(ijk)[0] - 2)


def test_a_large_ball_is_a_band_around_tiles(device):
    xyz = np.random.default_rng(4).uniform(-2, 2, (3, 3)) + 64
    grid = checked(xyz, 1.0, device, radius=120, half_width=1)
    lengths = np.r_[0:115:5, 115:125:0.7, 130, 300]
    ijk = np.rint(64 + directions(500)[:, None] * lengths[:, None]).reshape(-1, 3).astype(np.int32)
    found = assert_distances(grid, ijk, KDTree(xyz).query(ijk)[0] - 120, half_width=1)
    assert {*found.level[found.value < 0]} == {Depth.LEAF, Depth.LOWER, Depth.UPPER}
    assert walk_of(grid).leaves.masks.any(axis=1).all()


def test_a_leaf_that_balls_cover_between_them_is_a_tile(device):
    xyz = box_around(np.array([[0, 0, 0], [7, 7, 7]]), 1).astype(float)
    found = probe(checked(xyz, 1.0, device, radius=2, half_width=1), np.array([[3, 3, 3]]))
    assert (found.level[0], found.value[0], found.active[0]) == (Depth.LOWER, -1, False)


def test_the_order_of_points_does_not_matter(device):
    rng = np.random.default_rng(5)
    normals, order = directions(300), rng.permutation(300)
    xyz = 6 * normals + rng.normal(0, 0.2, normals.shape)
    grids = (
        checked(xyz[rows], 1.0, device, from_normals=True, attributes={"normal": normals[rows]})
        for rows in (slice(None), order)
    )
    assert_same_bytes(*grids)


def test_either_sort_gives_the_same_grid(device):
    xyz = np.random.default_rng(7).uniform(-9, 9, (50, 3))
    assert_same_bytes(*(checked(xyz, 1.0, device, sort=how) for how in ("per-tile", "segmented")))


def test_a_sheet_is_the_weighted_mean_of_heights(device):
    rng = np.random.default_rng(6)
    xyz, radii = rng.uniform(-6, 6, (40, 3)) * (1, 1, 0.2), rng.uniform(1, 4, 40)
    normals = rng.normal((0, 0, 2), 0.4, (40, 3))
    attributes = {"normal": normals, "r": radii}
    grid = checked(xyz, 1.0, device, from_normals=True, radius="r", attributes=attributes)
    ijk = box_around(xyz, 8)
    steps = ijk[:, None] - xyz
    squared = (steps**2).sum(axis=2)
    heights = (steps * normals).sum(axis=2) / np.linalg.norm(normals, axis=1)
    weights = (1 - (squared - squared.min(axis=1)[:, None]) / radii**2).clip(0) ** 2
    mean, found = np.average(heights, axis=1, weights=weights), probe(grid, ijk)
    is_near = (squared - radii**2).min(axis=1) < mean**2
    assert np.array_equal(found.active, is_near & (np.abs(mean) < 3))
    assert np.abs(found.value - mean)[found.active].max() < 1e-4
    assert probe(grid, np.array([[0, 0, -20]])).value[0] == 3  # nothing is under an open sheet


def test_a_closed_sheet_is_negative_inside(device):
    normals = directions(2500)
    grid = checked(22 * normals, 1.0, device, from_normals=True, attributes={"normal": normals})
    ijk = box_around(22 * normals, 8)
    found, distances = probe(grid, ijk), np.linalg.norm(ijk, axis=1) - 22
    assert np.abs(found.value - distances.clip(-3, 3)).max() < 0.1
    assert (found.level[distances < -15] == Depth.LOWER).all()


def test_a_long_gap_is_filled_with_the_largest_tiles():
    origins = np.array([[0, 0, -24], [0, 0, 8192 + 128 + 8], [0, 0, 9000 & -8]], np.int32)
    ends = np.array([[False, True], [True, False], [True, True]])
    tiles = enclosed_tiles(origins, ends, lambda size: None)
    assert {depth: places[:, 2].tolist() for depth, places in tiles.items()} == {
        Depth.ROOT: [0, 4096],
        Depth.UPPER: [8192],
        Depth.LOWER: [-16, -8, 8192 + 128],
    }


def test_the_knots_sheet_lies_on_its_tube(device, samples):
    size = 0.02  # its default, at which the tube's radius is under three voxels
    grid = checked(vdbtool.read_points(samples / "knot.ply"), size, device, from_normals=True)
    t = np.linspace(0, 2 * np.pi, 20_000)
    ring = 2 + 0.95 * np.cos(3 * t)
    axis = np.stack([ring * np.cos(2 * t), ring * np.sin(2 * t), 1.1 * np.sin(3 * t)], -1) / 6
    ijk = walk_of(grid).coordinates()[::7]
    true = (KDTree(axis).query(ijk * size)[0] - 0.053) / size
    errors = np.abs(probe(grid, ijk).value / size - true)[np.abs(true) < 1]
    assert len(errors) > 500 and errors.mean() < 0.25


@pytest.mark.parametrize("options", [{"type": "fog"}, {"radius": "r"}, {"from_normals": True}])
@pytest.mark.parametrize("count", [0, 2])
def test_no_points_give_an_empty_grid(device, options, count):
    xyz, attributes = np.full((count, 3), np.nan), {"r": np.full(count, np.nan)}
    options = {"type": "level-set", "attributes": attributes | {"normal": xyz}, **options}
    with pytest.warns(VdbtoolWarning) as said:
        grid = vdbtool.build(xyz, device=device, **options)
    assert grid.active_voxels == 0 and "no points" in str(said[-1].message)
    validate(grid.to("cpu")._buffer)


def test_points_without_a_radius_or_a_normal_are_left_out(device):
    xyz = np.arange(21.0).reshape(7, 3)
    radii, normals = np.array([2, 2, 0, np.nan, 2, 2, 2]), np.ones((7, 3), np.float32)
    normals[4:] = [[0], [np.nan], [np.inf]]
    options = {"type": "level-set", "radius": "r", "from_normals": True, "device": device}
    with pytest.warns(VdbtoolWarning) as said:
        grid = vdbtool.build(xyz, 1.0, attributes={"r": radii, "normal": normals}, **options)
    assert [str(caution.message) for caution in said] == [
        "left out 2 points with a radius of 0 or NaN",
        "left out 3 points with a normal that is zero or not finite",
    ]
    sound = {"r": radii[:2], "normal": normals[:2]}
    assert_same_bytes(grid._buffer, build(xyz[:2], 1.0, attributes=sound, **options))


@pytest.mark.parametrize(
    ("radius", "cause"), [(-1, "cannot be -1"), (np.inf, "cannot be inf"), (0, "every point has")]
)
def test_bad_radii_are_refused(device, radius, cause):
    attributes = {"r": np.array([0.0, radius])}
    with pytest.raises(VdbtoolError, match=cause):
        build(np.eye(3)[:2], 1.0, type="fog", radius="r", attributes=attributes, device=device)


@pytest.mark.parametrize("radius", [0.8, 1e-300])
@pytest.mark.parametrize("type", ["level-set", "fog"])
def test_a_radius_too_small_to_show_is_a_warning(device, type, radius):
    with pytest.warns(VdbtoolWarning, match="can fall between voxels"):
        grid = vdbtool.build(np.zeros((1, 3)), 1.0, type=type, radius=radius, device=device)
    assert grid.active_voxels == 1 if type == "fog" else grid.active_voxels > 1


@pytest.mark.parametrize(
    "options",
    [{"radius": 1e6}, {"radius": 1e300}, {"half_width": 1e5}, {"type": "fog", "radius": 1e5}],
)
def test_a_radius_too_large_is_refused_before_its_memory_is_taken(options):
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError, match=r"take at least [\d.,]+ [TP]B.*smaller `radius=`"):
            build(np.zeros((1, 3)), 1.0, device=CPU.name, **{"type": "level-set", **options})
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("type", "least_span"), [("fog", 128), ("level-set", 32)])
def test_too_many_balls_are_refused_while_their_cells_are_large(type, least_span):
    spans, xyz = [], box_around(np.zeros((1, 3)), 2) * 1000.0

    def narrow(balls, cells, check_size):
        spans.append(cells.span)
        return CPU.balls.narrow(balls, cells, check_size)

    backend, options = (
        stand_in(CPU, "balls", narrow=narrow),
        BuildOptions(1.0, type=type, radius=120),
    )
    with pytest.raises(TooLargeError, match="take at least"):
        build_grid(PointCloud(xyz), options, backend, memory_limit=10**8)
    assert min(spans) >= least_span


@pytest.mark.parametrize(("x", "cause"), [(2**31 - 3, "radii reach the end"), (1e12, "beyond the")])
def test_the_band_must_have_voxel_indices(device, x, cause):
    with pytest.raises(VdbtoolError, match=cause):
        build(np.array([[x, 0.0, 0.0]]), 1.0, type="level-set", device=device)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"radius": 0}, "must be a positive number"),
        ({"radius": -1.0}, "must be a positive number"),
        ({"radius": np.nan}, "must be a positive number"),
        ({"radius": [1, 2]}, "must be a number"),
        ({"radius": "size"}, "neither a number nor an attribute"),
        ({"half_width": 0.5}, "must be from 1"),
        ({"half_width": np.nan}, "must be from 1"),
        ({"from_normals": True}, "needs normals"),
        ({"voxel_size": (1, 1, 2)}, "cubes"),
        ({"channels": "count"}, "has no channels"),
        ({"thin": "first"}, "does not apply"),
        ({"encoding": "voxel8"}, "for point grids"),
        ({"type": "fog", "half_width": 3}, "is for level sets"),
        ({"type": "fog", "from_normals": True}, "is for level sets"),
        ({"type": "auto", "radius": 1}, "for level sets and fog"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, cause):
    with pytest.raises(UsageError, match=cause):
        build(np.eye(3), **{"type": "level-set", "device": "cpu", **options})


def test_points_are_chosen_and_moved_first(device):
    normals, quarter_turn = directions(400), np.array([[0.0, -1, 0, 5], [1, 0, 0, 0], [0, 0, 1, 0]])
    options = {"type": "level-set", "from_normals": True, "device": device}
    choice = {"where": "z > 0", "crop": (0, -9, 9, 9), "transform": quarter_turn}
    grid = build(6 * normals, 1.0, attributes={"normal": normals}, **options, **choice)
    turned = normals @ quarter_turn[:, :3].T
    xyz = 6 * turned + (5, 0, 0)
    kept = (xyz[:, 2] > 0) & (xyz[:, 0] >= 0) & (xyz[:, 0] <= 9)
    expected = build(xyz[kept], 1.0, attributes={"normal": turned[kept]}, **options)
    ijk = box_around(xyz, 4)
    assert np.abs(probe(grid, ijk).value - probe(expected, ijk).value).max() < 1e-4
