import numpy as np
import pytest

import vdbtool
from tests import grids
from tests.ops import dense
from vdbtool.errors import VdbtoolError
from vdbtool.grid.access import Depth
from vdbtool.ops.combine import combine

PLAIN = {
    "union": np.logical_or,
    "intersection": np.logical_and,
    "difference": lambda a, b: a & ~b,
    "change": np.logical_or,
}
each_operation = pytest.mark.parametrize("operation", PLAIN)


@each_operation
@pytest.mark.parametrize("tiles", [False, True])
@pytest.mark.parametrize(("kind", "other"), [("index", "v"), ("index", "w"), ("float", "v")])
def test_the_first_grid_wins(backend, operation, tiles, kind, other):
    a, b = (dense.blobs(seed, dense.CENTRES[tiles], tiles=tiles) for seed in (4, 5))
    first, second = dense.grid_of(a, kind), dense.grid_of(b, kind, other)
    found = dense.on_both(backend, lambda on: combine(operation, first, second, on))
    active, either = PLAIN[operation](a.active, b.active), np.where(a.active, a.values, b.values)
    if kind == "float":
        expected = {"value" if operation == "change" else None: either}
    else:
        expected = {"v": either} if other == "v" else {"v": a.values, "w": b.values}
    if operation == "change":
        expected["change"] = a.active + 2 * b.active
    for channel, values in expected.items():
        dense.assert_is(found, a.corner, active, values, channel)


@each_operation
def test_a_root_tile_is_split_only_where_the_other_grid_is(backend, operation):
    whole = dense.one_tile(Depth.ROOT, (0, 0, 0), 9)
    blobs = dense.blobs(6, (0, 128, 128), tiles=True)
    found = dense.on_both(backend, lambda b: combine(operation, whole, dense.grid_of(blobs), b))
    dense.assert_valid(found)
    inside = np.zeros_like(blobs.active)
    inside[16:] = True
    active, values = dense.window(found, blobs.corner, inside.shape, "v")
    assert np.array_equal(active, PLAIN[operation](inside, blobs.active))
    assert np.array_equal(values[active], np.where(inside, 9, blobs.values)[active])
    rest = (4096**3 - int(inside.sum())) * (operation != "intersection")
    assert found.header["active_voxels"] == active.sum() + rest
    assert found.counts.leaf <= 125 and found.header["tile_counts"][2] == (operation == "union")


def test_a_channel_takes_a_type_that_holds_both(backend):
    def grid(x, value):
        return grids.with_channels(grids.build([[x, 0, 0]], type="index"), v=np.array([value]))

    found = vdbtool.Grid(combine("union", grid(0, np.int8(-3)), grid(1, np.uint16(60000)), backend))
    assert found.to("cpu").channels["v"].tolist() == [-3, 60000]
    for other in (np.float32(1), np.int64([1, 2, 3])):
        with pytest.raises(VdbtoolError, match=r"channel 'v' is int64 and .*no type holds both"):
            combine("union", grid(0, np.int64(1)), grid(1, other), backend)


def test_unequal_transforms_are_both_stated(backend):
    a, b = grids.build(np.eye(3), 1.0), grids.build(np.eye(3), 0.5, origin=(0, 1, 0))
    with pytest.raises(
        VdbtoolError, match=r"size 1\.0 at origin 0.* size 0\.5 at origin 0\.0,1\.0"
    ):
        combine("union", a, b, backend)


def test_what_takes_no_values_from_the_second_grid_keeps_its_types(backend):
    a = grids.with_channels(grids.build([[0, 0, 0]], type="index"), v=np.int64([2**60 + 1]))
    found = combine("intersection", a, grids.with_channels(a, v=np.float32([1])), backend)
    assert vdbtool.Grid(found).channels["v"].tolist() == [2**60 + 1]


def test_a_denormal_survives_a_wider_type(backend):
    a, b = (grids.build([[x, 0, 0]], type="index") for x in (0, 1))
    a, b = grids.with_channels(a, v=np.float32([1e-44])), grids.with_channels(b, v=np.ones(1))
    found = vdbtool.Grid(combine("union", a, b, backend))
    assert found.channels["v"].tolist() == [float(np.float32(1e-44)), 1]


@pytest.mark.parametrize("operation", ["intersection", "difference"])
def test_a_point_grid_keeps_its_points(backend, operation):
    xyz, attributes = grids.cloud()
    is_met = vdbtool.Grid(other := grids.build(xyz[::3], type="index")).index(xyz, world=True) >= 0
    kept = is_met == (operation == "intersection")
    expected = grids.build(xyz[kept], attributes={k: v[kept] for k, v in attributes.items()})
    found = grids.points_of(combine(operation, grids.own("points"), other, backend), backend)
    np.testing.assert_equal(found, grids.points_of(expected))


def test_a_union_of_values_says_only_what_holds_of_both(backend):
    def grid(x, channel):
        return grids.build([[x, 0, 0.25]] * 2, type="float", channels=[channel])

    alike, mixed = (combine("union", grid(0, "count"), grid(1, c), backend) for c in ("count", "z"))
    coarse = [vdbtool.Grid(united).coarsen().channels for united in (alike, mixed)]
    assert (coarse[0]["count"].tolist(), coarse[1]["value"].tolist()) == ([4], [1.125])
