import numpy as np
import pytest

import vdbtool
from tests import grids
from tests.ops.dense import CENTRES, assert_valid, blobs, grid_of, on_both, one_tile, packed, window
from vdbtool.arrays import to_host
from vdbtool.bench import workloads
from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.grid.access import Depth
from vdbtool.grid.layout import GridClass, GridType
from vdbtool.grid.volume import Column, Leaves
from vdbtool.kernels.device import CPU
from vdbtool.ops.coarsen import coarsen
from vdbtool.ops.fields import VoxelField, pack_field, unpack_field
from vdbtool.ops.labeling import label
from vdbtool.ops.morphology import erode
from vdbtool.ops.refine import refine
from vdbtool.ops.regions import Region
from vdbtool.ops.sphere import make_sphere


def mode(values):
    found, counts = np.unique(values, return_counts=True)
    return found[counts.argmax()]


PLAIN = {
    "sum": np.sum,
    "mean": np.mean,
    "min": np.min,
    "max": np.max,
    "std": np.std,
    "median": np.median,
    "p30": lambda values: np.percentile(values, 30),
    "mode": mode,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}


def assert_reduces(coarse, dense, factor, reduce, channel):
    """Against NumPy's reduction of each cell's voxels, taken in storage order."""
    ijk = np.argwhere(dense.active) + dense.corner
    ijk = ijk[np.lexsort([axis for shift in (0, 3, 7, 12) for axis in (ijk >> shift).T[::-1]])]
    values = dense.values[tuple((ijk - dense.corner).T)].astype(np.float64)
    corner = dense.corner // factor
    active, held = window(coarse, corner, (40 // factor + 2,) * 3, channel)
    cells = np.ravel_multi_index((ijk // factor - corner).T, active.shape)
    assert np.array_equal(np.flatnonzero(active), np.unique(cells))
    assert coarse.header["active_voxels"] == active.sum()
    order = cells.argsort(kind="stable")
    groups = np.split(values[order], 1 + np.flatnonzero(np.diff(cells[order])))
    np.testing.assert_allclose(held[active], [*map(PLAIN[reduce], groups)], rtol=2e-7)
    assert_valid(coarse)


@pytest.mark.parametrize("tiles", [False, True])
@pytest.mark.parametrize("factor", [2, 3, 13, 10**6])
def test_any_factor_gives_the_mean_of_each_cell(backend, factor, tiles):
    dense = blobs(factor, CENTRES[factor % 3], share=0.1, tiles=tiles)
    grid = grid_of(dense, "float")
    assert_reduces(
        on_both(backend, lambda on: coarsen(grid, on, factor)), dense, factor, "mean", None
    )


@pytest.mark.parametrize("reduce", PLAIN)
def test_a_tile_weighs_as_the_voxels_that_it_covers(backend, reduce):
    dense = blobs(5, tiles=True)
    grid = grid_of(dense)
    coarse = on_both(backend, lambda on: coarsen(grid, on, 7, [f"v:{reduce}"]))
    assert_reduces(coarse, dense, 7, reduce, "v")


def cell(**channels):
    """The voxels of one cell, as many as the channels have rows."""
    count = len(next(iter(channels.values())))
    return grids.with_channels(
        grids.build(np.argwhere(np.ones((2, 2, 2)))[:count], type="index"), **channels
    )


def coarse_channels(backend, grid, *channels, factor=2):
    coarse = on_both(backend, lambda b: coarsen(grid, b, factor, channels))
    assert_valid(coarse)
    return vdbtool.Grid(coarse).to("cpu").channels


@pytest.mark.parametrize(("factor", "kind"), [(2, "index"), (3, "float"), (4, "points")])
def test_counts_equal_those_of_a_direct_build(backend, factor, kind):
    xyz, attributes = grids.cloud()
    size, origin = np.array([0.5, 1, 0.25]), np.array([3, -2, 0.5])
    options = {"type": kind, "name": "n"}
    if kind == "index":
        channels = ["count", "z:min", "intensity:sum", "color:max"]
        options |= {"channels": channels, "attributes": attributes}
    fine = grids.build(xyz, tuple(size), origin=origin, **options)
    coarse = on_both(backend, lambda b: coarsen(fine, b, factor))
    if kind == "points":
        options |= {"type": "index", "channels": ["count"]}
    origin += size * (factor - 1) / 2
    direct = grids.build(xyz, tuple(size * factor), origin=origin, **options)
    assert to_host(coarse.data).tobytes() == direct.data.tobytes()


@pytest.mark.parametrize("factor", [2, 5])
def test_a_mean_weighted_by_count_is_that_of_the_points(backend, factor):
    xyz, _ = grids.cloud()
    options = {
        "attributes": {"f": np.random.default_rng(0).random((600, 8))},
        "channels": ["n=count", "z", "f"],
    }
    found = coarse_channels(backend, grids.build(xyz, **options), factor=factor)
    direct = vdbtool.build(xyz, factor, origin=[(factor - 1) / 2] * 3, device="cpu", **options)
    for name, values in direct.channels.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-6)


def test_voxels_with_no_count_weigh_only_where_none_has_one(backend):
    values = np.float32([1, 3, np.inf])
    assert coarse_channels(backend, cell(count=np.uint32([1, 3, 0]), v=values))["v"] == 2.5
    assert coarse_channels(backend, cell(count=np.uint32([0, 0]), v=values[:2]))["v"] == 2


def test_the_default_suits_each_channel(backend):
    grid = cell(
        label=np.uint8([7, 2, 7, 9]),
        intensity=np.uint16([1, 2, 3, 4]),
        color=np.uint8([[255, 0, 1]] * 3 + [[255, 3, 0]]),
        normal=np.float32([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, -1]]),
        gaps=np.float32([np.nan, 1, 2, np.nan]),
        nothing=np.float32([np.nan] * 4),
        component=np.uint32([4, 3, 3, 4]),
        component_size=np.uint32([20, 50, 50, 20]),
    )
    found = {name: rows[0] for name, rows in coarse_channels(backend, grid).items()}
    assert found.pop("normal") == pytest.approx([0.5**0.5, 0.5**0.5, 0])
    assert np.isnan(found.pop("nothing"))
    expected = dict(
        label=7, intensity=2, color=[255, 1, 1], gaps=1.5, component=3, component_size=50
    )
    assert {name: row.tolist() for name, row in found.items()} == expected


def test_a_size_stays_with_its_component(backend):
    labeled = label(
        grids.build([[0, 0, 0], [3, 3, 2], [3, 3, 4], [3, 3, 3], [0, 0, 1]], type="index"), CPU
    )
    found = coarse_channels(backend, labeled, factor=4)
    assert (found["component"].tolist(), found["component_size"].tolist()) == ([1, 2], [2, 3])
    found = coarse_channels(backend, labeled, "component_size:max", factor=4)
    assert found["component_size"].tolist() == [3, 3]


def test_other_reductions_must_be_named_and_then_carry_on(backend):
    grid = grids.build([[0, 0, 0], [0, 0, 1], [0, 0, 3]], channels=["a:b=z:median"])
    with pytest.raises(
        VdbtoolError, match=r"'a:b' holds each voxel's median.*`channels='a:b:mean'`"
    ):
        coarsen(grid, backend)
    assert coarse_channels(backend, coarsen(grid, CPU, 2, ["a:b:max"]))["a:b"].tolist() == [3]


def test_an_overflow_is_an_error_until_a_wider_type_is_named(backend):
    grid = cell(count=np.uint8([200, 100]))
    with pytest.raises(VdbtoolError, match=r"300 does not fit in uint8.*'count:sum:int64'"):
        coarsen(grid, backend)
    assert coarse_channels(backend, grid, "count:int16")["count"].tolist() == [300]
    tile = refine(cell(count=np.int64([2**62])), CPU, 2)
    with pytest.raises(VdbtoolError, match="exceeds int64"):
        coarsen(tile, backend)
    tile = one_tile(Depth.ROOT, (0, 0, 0), 3, "float")
    found = coarse_channels(backend, tile, "value:sum:int64", factor=10**12)
    assert found["value"].tolist() == [3 * 4096**3]


@pytest.mark.parametrize(
    ("channels", "message"),
    [
        (["count"], "write it as NAME:REDUCE"),
        (["count:avg"], "unknown reduction 'avg'"),
        (["count:sum:int3"], "int3"),
        (["count:sum", "count:max"], "named twice"),
        (["z:max"], "no channel 'z'; it has 'count', 'color'"),
    ],
)
def test_a_bad_channel_is_refused(channels, message):
    with pytest.raises(VdbtoolError, match=message):
        coarsen(grids.own("index"), CPU, 2, channels)


def test_a_root_tile_is_not_expanded(backend):
    grid = one_tile(Depth.ROOT, (-4096, 0, 4096), 3)
    halved = on_both(backend, lambda b: coarsen(grid, b, 2, ["v:sum"]))
    assert (halved.counts.leaf, halved.header["tile_counts"].tolist()) == (0, [0, 16**3, 0])
    assert window(halved, (-1, 0, 2047), (2, 1, 2), "v")[1].ravel().tolist() == [0, 24, 0, 0]
    uneven = on_both(backend, lambda b: coarsen(grid, b, 100, ["v:sum"]))  # 41 by 41 by 42 voxels
    assert uneven.header["tile_counts"].tolist() == [5 * 5 * 4, 0, 0]
    assert window(uneven, (-41, 0, 40), (41, 41, 42), "v")[1].sum() == 3 * 4096**3
    assert_valid(uneven)


def test_fog_keeps_its_inside(backend):
    fog = make_sphere(36, fog=True)
    coarse = on_both(backend, lambda b: coarsen(fog, b))
    assert coarse.header["tile_counts"][0] == 8
    assert (coarse.root["background"], coarse.grid_class) == (3, fog.grid_class)
    active, values = (a.reshape(40, 2, 40, 2, 2) for a in window(fog, (-40, -40, 0), (80, 80, 2)))
    counts, sums = (a.sum(axis=(1, 3, 4)) for a in (active, values * active))
    found, held = (a[..., 0] for a in window(coarse, (-20, -20, 0), (40, 40, 1)))
    assert np.array_equal(found, counts > 0)
    np.testing.assert_allclose(held[found], sums[found] / counts[found], rtol=1e-6)


def test_half_floats_are_rounded_once(backend):
    field = unpack_field(cell(value=np.float32([6e4, 6e4, 1e-7])), CPU)
    [(array, rows)], info = field.columns, field.info._replace(grid_type=GridType.HALF)
    halves = [Column(array._replace(stored=np.dtype("f2")), rows.astype("f2"))]
    grid = pack_field(
        VoxelField(info._replace(grid_class=GridClass.UNKNOWN), field.region, halves), CPU
    )
    coarse = on_both(backend, lambda b: coarsen(grid, b))
    assert window(coarse, (0, 0, 0), (1, 1, 1))[1] == np.float16(4e4)
    with pytest.raises(VdbtoolError, match="does not fit in float16"):
        coarsen(grid, backend, 2, ["value:sum"])


def test_a_grid_with_no_voxels_keeps_its_channels(backend):
    empty = erode(grids.own("index"), CPU, 9)
    for operation in (coarsen, refine):
        found = vdbtool.Grid(on_both(backend, lambda b, op=operation: op(empty, b))).to("cpu")
        assert found.channels["color"].shape == (0, 3)


@pytest.mark.parametrize("used", [[1, 3], []])
def test_empty_leaves_are_passed_over(backend, used):
    origins = np.int32([[-64, 0, 0], [0, 0, 0], [0, 0, 64], [0, 64, 0], [64, 0, 0]])
    masks = np.zeros((5, 8), np.uint64)
    masks[used, 0] = 3
    leaves = Leaves(origins, masks, *CPU.walk.bit_starts(masks))
    grid = packed(Region(leaves, {}), np.arange(leaves.voxel_count))
    assert coarse_channels(backend, grid)["v"].tolist() == [0.5, 2.5][: len(used)]
    assert coarse_channels(backend, grid, factor=3)["v"].tolist() == [0.5, 2.5][: len(used)]
    assert on_both(backend, lambda b: refine(grid, b)).counts.leaf == len(used)


def test_the_counts_are_nanovdbs(shared, backend):
    grid = grids.build(*workloads.make("dragon-4t", shared / "dragon"), type="index")
    results = coarsen(grid, backend), refine(grid, backend)
    found = [(each.counts.leaf, each.header["active_voxels"]) for each in results]
    assert found == [(352, 22_466), (6_018, 548_376)]


def test_limits_are_errors(backend):
    for operation in (coarsen, refine):
        with pytest.raises(VdbtoolError, match="level set's values are distances"):
            operation(make_sphere(5, fog=False), backend)
        with pytest.raises(UsageError, match="at least 1, not 0"):
            operation(grids.own("index"), backend, 0)
        with pytest.raises(VdbtoolError, match=r"voxels would be too (large|small)"):
            operation(grids.own("index"), backend, 10**400)


@pytest.mark.parametrize("kind", ["index", "float"])
def test_only_a_sum_of_counts_is_a_number_of_points(kind):
    grid = vdbtool.build(np.eye(3), 1, type=kind, channels=["count"], device="cpu")
    for reduce, has_counts in (("sum", True), ("max", False), ("mean", False)):
        histograms = grid.coarsen(2, f"count:{reduce}").stats()["histograms"]
        assert bool(histograms.get("points_per_voxel")) == has_counts


def test_of_two_counts_the_one_named_count_weighs_a_mean(backend):
    one = grids.build([[0, 0, 0]], type="float", channels=["count"])
    other = grids.build([[0, 0, 0], *[[0, 0, 1]] * 3], channels=["count", "z"])
    both = vdbtool.Grid(one).combine(vdbtool.Grid(other))._buffer
    assert vdbtool.Grid(coarsen(both, backend)).channels["z"].tolist() == [0.75]
