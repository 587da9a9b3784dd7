import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vdbtool
from tests.helpers import assert_same_bytes, build, column, scattered, voxel_runs
from vdbtool.bench import workloads
from vdbtool.builder.build import build_grid
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.options import BuildOptions
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.encodings import ENCODINGS

TYPES = ["points", "index", "float"]
EDGES = [0, 1, 2, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025, 4095, 4096, 4097, 8193, 20_000]


def active_voxels(grid):
    leaves = grid.nodes("leaf")
    bits = np.unpackbits(leaves["mask"].copy().view("u1"), axis=1, bitorder="little")
    leaf, slot = np.nonzero(bits)
    local = np.stack(np.unravel_index(slot, (8, 8, 8)), axis=1)
    return list(map(tuple, ((leaves["box_min"] & ~7)[leaf] + local).tolist())), bits.astype(bool)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_voxels_and_their_points_follow_the_rule(device, dtype):
    xyz, origin = scattered(3000, dtype=dtype), (0.1, -7, 1e3)
    xyz[[0, 17, 2999], [0, 1, 2]] = np.nan, np.inf, -np.inf
    runs = voxel_runs(xyz, 0.5, origin)
    order = np.concatenate(list(runs.values()))
    counts = [len(rows) for rows in runs.values()]

    points = build(xyz, 0.5, origin=origin, attributes={"row": np.arange(3000)}, device=device)
    voxels, active = active_voxels(points)
    assert voxels == list(runs)
    assert column(points, "position").tobytes() == xyz[order].tobytes()
    assert column(points, "row").tolist() == order.tolist()
    leaves = points.nodes("leaf")
    assert (leaves["first"][:, None] + leaves["totals"])[active].tolist() == np.cumsum(
        counts
    ).tolist()
    assert points.root["box"].tolist() == [np.min(voxels, 0).tolist(), np.max(voxels, 0).tolist()]

    values = build(xyz, 0.5, origin=origin, type="float", device=device).nodes("leaf")["values"]
    assert values[active].tolist() == counts
    assert not values[~active].any()


def test_one_point_whose_array_was_transposed(backend):
    xyz = backend.xp.stack([backend.xp.full(1, c) for c in (1.25, 2.5, 3.75)]).T
    assert column(build(xyz, 1, device=backend.name), "position").tolist() == [[1.25, 2.5, 3.75]]


def test_a_point_on_a_face_belongs_to_the_voxel_above(device):
    xyz = [[x, 0, 0] for x in (-1.25, -0.75, -0.25, 0.25, 0.75)]
    voxels, _ = active_voxels(build(xyz, 0.5, device=device))
    assert [i for i, _, _ in voxels] == [-2, -1, 0, 1, 2]


def test_the_ends_of_the_index_range_are_usable(device):
    low, high = -(2**31), 2**31 - 1
    grid = build([[high, low, 0.0], [low, high, -1]], 1, type="index", device=device)
    assert active_voxels(grid)[0] == [(low, high, -1), (high, low, 0)]
    assert grid.header["world_box"].tolist() == [[low, low, -1], [high + 1, high + 1, 1]]


@pytest.mark.parametrize(
    "name", ["onindex", "id", "world32", "grid32", "voxel32", "voxel16", "voxel8"]
)
def test_nodes_and_points_equal_those_of_nanovdb(shared, device, name):
    kind = {"type": "index"} if name == "onindex" else {"encoding": name}
    file = "gpu_onindex" if name == "onindex" else f"gpu_points_{name}"
    theirs = read_grid(shared / "grids" / f"{file}.nvdb.gz")
    cloud = vdbtool.read_points(shared / "dragon" / "dragon_vrip_res4.ply.gz")
    ours = build(cloud, 1 / 256, device=device, **kind)

    tree = slice(672, theirs.start("leaf") + theirs.nodes("leaf").nbytes)
    assert np.array_equal(ours.data[tree], theirs.data[tree])
    for field in ("flags", "matrix", "inverse32", "world_box", "grid_class", "value_count"):
        assert np.array_equal(ours.header[field], theirs.header[field]), field
    for mine, reference in zip(ours.arrays, theirs.arrays, strict=True):
        assert mine[1:7] == reference[1:7]
        assert ours.rows(mine).tobytes() == theirs.rows(reference).tobytes()


def test_64_bit_encodings_keep_survey_millimetres(device):
    xyz = np.array([[512345.678, 5412345.123, 231.4], [512345.679, 5412345.123, 231.4]])
    assert column(build(xyz, 0.05, device=device), "position").tolist() == xyz.tolist()
    grid = build(xyz, 0.05, encoding="grid64", device=device)
    assert column(grid, "position").tolist() == (xyz * (1 / 0.05)).tolist()


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize("shape", [(), (3,)], ids=["scalar", "vector"])
def test_attributes_of_every_type_come_back_exactly(device, dtype, shape):
    xyz = scattered(50)
    values = np.random.default_rng(1).integers(0, 256, (50, *shape, np.dtype(dtype).itemsize), "u1")
    values = (
        values.view(dtype)[..., 0] >> 12 if dtype in ("i8", "u8") else values.view(dtype)[..., 0]
    )
    order = np.concatenate(list(voxel_runs(xyz, 0.5).values()))
    grid = build(xyz, 0.5, attributes={"a": values}, device=device)
    assert column(grid, "a").tobytes() == values[order].tobytes()


@pytest.mark.parametrize(
    ("voxel_size", "counts"),
    [(1e-3, (4, 7, 1_552, 85_000)), (1e-4, (4, 540, 121_787, 380_751))],
)
def test_the_dragon_has_the_known_counts(shared, device, voxel_size, counts):
    cloud = vdbtool.read_points(shared / "dragon" / "dragon_vrip.ply.gz")
    grid = build(cloud, voxel_size, type="index", device=device)
    assert (*grid.counts, grid.header["active_voxels"]) == counts


@pytest.mark.parametrize("name", ["dragon-4t", "outliers-10m"])
def test_workloads_have_the_known_counts(shared, backend, name):
    xyz, voxel_size = workloads.make(name, shared / "dragon", backend.xp)
    totals = build_grid(PointCloud(xyz), BuildOptions(voxel_size, type="index"), backend).totals
    assert (*totals.nodes, totals.voxels) == workloads.WORKLOADS[name].counts


@pytest.mark.gpu
class TestBothBackEndsGiveTheSameBytes:
    def check(self, *args, **options):
        assert_same_bytes(
            build(*args, device="cuda", **options), build(*args, device="cpu", **options)
        )

    @pytest.mark.parametrize("sort", ["per-tile", "segmented"])
    @pytest.mark.parametrize("n", EDGES)
    def test_sizes_around_warp_and_block_edges(self, n, sort):
        for grid_type in TYPES:
            self.check(scattered(n, n), 0.5, type=grid_type, sort=sort)

    @pytest.mark.parametrize("sort", ["per-tile", "segmented"])
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    @pytest.mark.parametrize("encoding", ENCODINGS)
    def test_every_encoding(self, encoding, dtype, sort):
        xyz = scattered(1500, dtype=dtype)
        xyz[5], xyz[6], xyz[7] = np.nan, 1e-42, -0.0  # 1e-42 is a float32 denormal
        self.check(xyz, 0.3, origin=(0, 0, 1 / 3), encoding=encoding, sort=sort)

    def test_no_finite_points(self):
        self.check(np.full((40, 3), np.nan), 1)

    def test_more_nodes_than_the_first_room_holds(self):
        xyz = np.random.default_rng(0).uniform(-1500, 1500, (140_000, 3))
        self.check(xyz, 1, type="index", channels="count")

    def test_more_tiles_than_the_first_table_holds(self):
        self.check(np.random.default_rng(0).uniform(-2e9, 2e9, (2100, 3)), 1)

    @settings(max_examples=25)
    @given(
        st.lists(st.tuples(*[st.floats(-1e4, 1e4, width=32)] * 3), max_size=12),
        st.floats(1e-3, 1e3),
        st.sampled_from(TYPES),
    )
    def test_any_small_cloud(self, points, voxel_size, grid_type):
        self.check(np.array(points, np.float32).reshape(-1, 3), voxel_size, type=grid_type)
