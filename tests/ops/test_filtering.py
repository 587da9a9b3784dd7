import numpy as np
import pytest
from scipy import ndimage

import vdbtool
from tests import grids
from tests.ops import dense
from vdbtool.arrays import to_host
from vdbtool.bench.workloads import make
from vdbtool.errors import TooLargeError, UsageError, VdbtoolError
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.encodings import ENCODINGS
from vdbtool.grid.transform import Transform
from vdbtool.grid.values import has_points
from vdbtool.kernels.device import CPU
from vdbtool.ops.conditions import parse_box
from vdbtool.ops.expression import parse_condition
from vdbtool.ops.fields import pack_field, unpack_field
from vdbtool.ops.filtering import filter_grid
from vdbtool.ops.sphere import make_sphere


def filtered(grid, backend, where=None, crop=None, keep=None):
    tests = where and parse_condition(where), crop and parse_box(crop), keep
    result = dense.on_both(backend, lambda b: filter_grid(grid, b, *tests))
    dense.assert_valid(result)
    return GridBuffer(to_host(result.data))


def shape_of(grid):
    """The number of leaves, and of tiles from the smallest up."""
    leaves, tiles = unpack_field(grid, CPU).region
    return len(leaves.origins), *(len(tiles.get(Depth(depth), ())) for depth in (1, 2, 3))


def voxels(grid):
    return vdbtool.Grid(grid).voxels()


CONDITIONS = {
    "value > 30000": lambda i, j, k, value, neighbors: value > 30000,
    "i % 2 == 0 or j + k > 3": lambda i, j, k, value, neighbors: (i % 2 == 0) | (j + k > 3),
    "neighbors < 26": lambda i, j, k, value, neighbors: neighbors < 26,
    "neighbors in (9, 17, 26) and x < value": lambda i, j, k, value, neighbors: (
        np.isin(neighbors, (9, 17, 26)) & (i < value)
    ),
}


@pytest.mark.parametrize("where", CONDITIONS)
@pytest.mark.parametrize("seed", range(3))
def test_conditions_agree_with_dense_arrays(backend, where, seed):
    scene, kind = (
        dense.blobs(seed, dense.CENTRES[seed], tiles=seed > 0),
        ("index", "float")[seed % 2],
    )
    ijk = np.indices(scene.active.shape) + scene.corner[:, None, None, None]
    around = ndimage.convolve(scene.active.astype(int), np.ones((3, 3, 3), int), mode="constant")
    expected = scene.active & CONDITIONS[where](*ijk, scene.values, around - 1)
    result = filtered(dense.grid_of(scene, kind, "value"), backend, where)
    dense.assert_is(result, scene.corner, expected, scene.values, "value" * (kind == "index"))


def test_batches_change_nothing(backend, monkeypatch):
    grid, where = dense.grid_of(dense.blobs(1, tiles=True)), "v > 9000 and neighbors < 20 + i % 7"
    at_once = filtered(grid, CPU, where)
    for name in ("_CPU_VOXELS", "_GPU_VOXELS"):
        monkeypatch.setattr(f"vdbtool.ops.filtering.{name}", 7000)
    assert filtered(grid, backend, where).data.tobytes() == at_once.data.tobytes()


def test_a_crop_tests_centres_under_a_rotation(backend):
    scene = dense.blobs(3, tiles=True)
    matrix = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0] * [0.5, 0.7, 0.3]
    transform = Transform(matrix, np.linalg.inv(matrix), np.array([1.0, 2, 3]))
    field = unpack_field(dense.grid_of(scene, "float"), CPU)
    grid = pack_field(field._replace(info=field.info._replace(transform=transform)), CPU)
    xyz = transform.to_world(np.argwhere(np.ones_like(scene.active)) + scene.corner)
    inside = ((xyz >= [-7, -5, -4]) & (xyz <= [9, 12, 11])).all(axis=1).reshape(scene.active.shape)
    result = filtered(grid, backend, crop="-7,-5,-4,9,12,11")
    dense.assert_is(result, scene.corner, scene.active & inside, scene.values)
    blocks = scene.values.reshape((5, 8) * 3) * inside.reshape((5, 8) * 3)
    are_whole = blocks.min(axis=(1, 3, 5)) == blocks.max(axis=(1, 3, 5)).clip(1)
    assert shape_of(result)[1] == are_whole.sum() > 0


@pytest.mark.parametrize(
    ("tests", "shape", "count"),
    [
        (dict(where="value == 2.5 and value % 2 > 0"), (0, 0, 0, 1), 4096**3),
        (dict(where="value / 0 < 3"), (0, 0, 0, 0), 0),
        (dict(keep=np.zeros(0, bool)), (0, 0, 0, 1), 4096**3),
        (dict(where="neighbors >= 7 and abs(i - 9) * j >= 0"), (0, 0, 0, 1), 4096**3),
        (dict(crop="0,0,255,127"), (0, 0, 64, 0), 256 * 128 * 4096),
        (dict(crop="0,0,0,127,127,130"), (256, 0, 1, 0), 128 * 128 * 131),
        (dict(where="i % 4096 < 8 and j < 8 and z < 20"), (1, 2, 0, 0), 8 * 8 * 20),
        (dict(where="neighbors == 7", crop="0,0,0,15,15,15"), (1, 0, 0, 0), 1),
    ],
)
def test_a_root_tile_is_split_no_further_than_it_must_be(backend, tests, shape, count):
    result = filtered(dense.one_tile(Depth.ROOT, (0, 0, 0), 2.5, "float"), backend, **tests)
    assert (shape_of(result), result.header["active_voxels"]) == (shape, count)


def test_a_tile_that_passes_only_voxel_by_voxel_stays_whole():
    grid = dense.one_tile(Depth.UPPER, (-128, 0, 128), 1)
    assert filtered(grid, CPU, "i == i").data.tobytes() == grid.data.tobytes()


def test_a_split_that_will_not_fit_is_refused_with_its_size(backend, monkeypatch):
    monkeypatch.setattr(backend, "has_room", lambda size: False)
    with pytest.raises(TooLargeError, match=r"split tiles would take about 310(\.\d)? GB"):
        filtered(dense.one_tile(Depth.ROOT, (0, 0, 0), 1, "float"), backend, "i % 2 == 0")


def test_flags_follow_the_rows_of_voxels_in_any_order_of_the_root(backend):
    own = dense.grid_of(dense.blobs(0))
    for grid in (own, grids.with_root_reversed(own)):
        keep = np.random.default_rng(1).random(len(voxels(grid))) < 0.4
        kept = filtered(grid, backend, keep=keep)
        assert sorted(voxels(kept).tolist()) == sorted(voxels(grid)[keep].tolist())
        both = filtered(grid, backend, "i > 0", keep=keep)
        assert np.array_equal(voxels(both), voxels(kept)[voxels(kept)[:, 0] > 0])
    for wrong in (keep[1:], keep.astype(int), keep[:, None]):
        with pytest.raises(UsageError, match=f"a boolean for each of the {len(keep):,} rows"):
            filter_grid(own, backend, keep=wrong)


def test_names_of_channels_and_components_win(backend):
    grid = grids.own("index")
    ijk, channels = voxels(grid), vdbtool.Grid(grid).channels
    number = np.arange(len(ijk))
    wide = np.int64(2**60) + number[:, None] * [1, 2]
    grid = grids.with_channels(grid, k=number, neighbors=-number, wide=wide)
    for where, expected in {
        "green > 128 and Count == 1": (channels["color"][:, 1] > 128) & (channels["count"] == 1),
        "k < 9 or neighbors < -99": (number < 9) | (number > 99),
        f"wide_1 == {2**60 + 6}": number == 3,
        "value <= 5": number < 5,
    }.items():
        assert np.array_equal(voxels(filtered(grid, backend, where)), ijk[expected])
    with pytest.raises(VdbtoolError, match="no name 'height'"):
        filtered(grid, backend, "height > 0")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_point_grid_is_as_if_built_from_the_points_that_stay(backend, encoding):
    xyz, attributes = grids.cloud()
    grid = grids.build(xyz, type="points", encoding=encoding, attributes=attributes)
    _, voxel, counts = np.unique(
        np.floor(xyz + 0.5), axis=0, return_inverse=True, return_counts=True
    )
    stays = (counts[voxel] > 1) | (xyz[:, 0] >= 127.5)
    result = filtered(grid, backend, "count > 1 or i > 127")
    attributes = {name: rows[stays] for name, rows in attributes.items()}
    direct = grids.build(xyz[stays], type="points", encoding=encoding, attributes=attributes)
    if encoding == "id":
        ids = direct.rows(direct.arrays[0])
        ids[:] = np.flatnonzero(stays)[ids]
    assert result.data.tobytes() == direct.data.tobytes()


def test_a_point_grid_whose_totals_are_damaged_is_refused(backend):
    grid = grids.copied(grids.own("points"))
    grid.nodes("leaf")["totals"][0] *= 2
    with pytest.raises(VdbtoolError, match=r"damaged grid: its voxels hold \d+ points"):
        filtered(grid, backend, "i < 100")


def test_the_dragon_has_nanovdbs_counts(backend, shared):
    grid = grids.build(*make("dragon-4t", shared / "dragon"), type="index")
    result = filtered(grid, backend, keep=voxels(grid)[:, 0] % 2 == 0)
    assert (result.counts.leaf, result.header["active_voxels"]) == (1462, 34202)


def test_a_level_set_keeps_its_signs(backend):
    grid, box = make_sphere(20, fog=False), (np.array([-28] * 3), (56,) * 3)
    active, values = dense.window(grid, *box)
    result = filtered(grid, backend, crop="-99,-99,3,99")
    active[32:] = False
    dense.assert_is(result, box[0], active, values)
    assert np.array_equal(dense.window(result, *box)[1] < 0, values < 0)


def test_nanovdbs_grids_of_every_type(backend, shared):
    for grid, _ in dense.small_references(shared):
        ijk = voxels(grid)
        keep = ijk.sum(axis=1) % 3 > 0
        result = filtered(grid, backend, keep=keep)
        assert (result.name, result.grid_class) == (grid.name, grid.grid_class)
        assert sorted(voxels(result).tolist()) == sorted(ijk[keep].tolist())
        before, after = (grids.probe(g, ijk[keep]) for g in (grid, result))
        if not has_points(grid) and "INDEX" not in grid.grid_type.name:
            np.testing.assert_array_equal(after.value, before.value)
        if has_points(grid):
            old, new = grids.points_of(grid), grids.points_of(result)
            stays = old["ijk"].sum(axis=1) % 3 > 0
            assert sorted(new["xyz"].tolist()) == sorted(old["xyz"][stays].tolist())
        everything = filtered(grid, backend, "neighbors >= 0 and i <= 2147483647")
        assert everything.header["active_voxels"] == grid.header["active_voxels"]
