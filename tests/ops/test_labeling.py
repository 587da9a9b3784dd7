import numpy as np
import pytest
from scipy import ndimage

from tests import grids
from tests.ops import dense
from vdbtool.arrays import to_host
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.device import CPU
from vdbtool.ops.fields import unpack_field
from vdbtool.ops.labeling import label
from vdbtool.ops.regions import region_of


def labeled(grid, backend, neighbors=26):
    result = dense.on_both(backend, lambda b: label(grid, b, neighbors))
    dense.assert_valid(result)
    return GridBuffer(to_host(result.data))


def columns(grid):
    return {array.name: grid.rows(array) for array in grid.channels}


@pytest.mark.parametrize("neighbors", [6, 18, 26])
@pytest.mark.parametrize("seed", range(3))
def test_components_are_scipys_in_storage_order(backend, neighbors, seed):
    scene = dense.blobs(seed, dense.CENTRES[seed], share=0.1, tiles=seed > 0)
    specks = np.random.default_rng(seed).random(scene.active.shape) < 2.2 / neighbors
    noise = np.random.default_rng(9).uniform(1, 2, specks.shape).astype(np.float32)
    scene = scene._replace(
        active=scene.active | specks, values=np.where(scene.active, scene.values, noise * specks)
    )
    result = labeled(dense.grid_of(scene, "float"), backend, neighbors)
    expected, count = ndimage.label(scene.active, dense.structure(neighbors))
    places = dense.places_of(unpack_field(result, CPU).region) - scene.corner
    firsts = np.unique(expected[tuple(places.T)], return_index=True)[1]
    assert len(firsts) == count > 50
    numbers = np.append(0, 1 + firsts.argsort().argsort())
    wanted = {"component": numbers[expected], "value": scene.values}
    wanted["component_size"] = np.bincount(expected.ravel())[expected]
    for channel, values in wanted.items():
        dense.assert_is(result, scene.corner, scene.active, values, channel)


@pytest.mark.parametrize(
    ("neighbors", "components"),
    [(6, [1, 2, 3, 4, 5, 4, 1]), (18, [1, 1, 2, 3, 3, 3, 1]), (26, [1, 1, 1, 1, 1, 1, 1])],
)
def test_tiles_of_every_size_touch_by_faces_edges_and_corners(backend, neighbors, components):
    voxels = [[-1, 5, 5], [-1, 9, -1], [4096, 4096, 4096]]
    leaves = unpack_field(grids.build(voxels, type="index"), CPU).region.leaves
    tiles = {
        Depth.LOWER: [np.int32([[-136, -128, -128], [-128, 0, -136]])],
        Depth.UPPER: [np.int32([[-128, -128, -128]])],
        Depth.ROOT: [np.int32([[0, 0, 0]])],
    }
    region = region_of(leaves, tiles, CPU)
    result = labeled(dense.packed(region, np.arange(7)), backend, neighbors)
    # The voxel at an edge of the root tile is stored first.
    found = columns(result)["component"][[2, 1, 3, 4, 5, 6, 7]]
    assert np.array_equal(found[:, None] == found, np.equal.outer(components, components))
    sizes = np.bincount(components, [1, 1, 1, 8**3, 8**3, 128**3, 4096**3])[components]
    assert columns(result)["component_size"][[2, 1, 3, 4, 5, 6, 7]].tolist() == sizes.tolist()
    assert unpack_field(result, CPU).region.row_count == region.row_count


def test_a_long_winding_line_is_one_component(backend):
    steps = np.eye(3, dtype=int)[np.random.default_rng(0).integers(0, 3, 3000)] * [1, -1, 1]
    found = columns(labeled(grids.build(steps.cumsum(axis=0), type="index"), backend, 6))
    assert found["component"].tolist() == [0] + [1] * 3000
    assert found["component_size"].tolist() == [0] + [3000] * 3000


def test_nothing_wraps_at_the_ends_of_int32(backend):
    grid = grids.build([[2**31 - 1, 0, 0], [-(2**31), 0, 0], [2**31 - 2, 0, 0]], type="index")
    assert columns(labeled(grid, backend))["component"].tolist() == [0, 1, 2, 2]


def test_channels_of_its_names_are_replaced_and_others_kept(backend):
    grid = grids.own("index")
    grid = grids.with_channels(grid, component=np.ones(grid.header["active_voxels"], "f4"))
    once = labeled(grid, backend)
    assert [*columns(once)] == ["count", "color", "intensity", "component", "component_size"]
    assert columns(once)["component"].dtype == np.uint32
    assert np.array_equal(columns(once)["color"], columns(grid)["color"])
    assert labeled(once, backend).data.tobytes() == once.data.tobytes()


@pytest.mark.filterwarnings("ignore:no points")
def test_a_grid_with_no_voxels(backend):
    found = columns(labeled(grids.build(np.empty((0, 3)), type="index"), backend))
    assert {name: rows.tolist() for name, rows in found.items()} == {
        "component": [0],
        "component_size": [0],
    }


def test_nanovdbs_grids_of_every_type(backend, shared):
    for grid, _ in grids.references(shared):
        found = columns(labeled(grid, backend))
        firsts = np.unique(found["component"], return_index=True)[1]
        assert found["component_size"][firsts].sum() == grid.header["active_voxels"]
