"""Statistics and listings, against NanoVDB's answers and against the points themselves."""

import numpy as np
import pytest

import vdbtool
from tests.grids import (
    build,
    cloud,
    copied,
    grid_stats,
    own,
    placed,
    references,
    walk_of,
    with_channels,
)
from vdbtool.grid.access import Depth
from vdbtool.grid.layout import GridFlag
from vdbtool.query.listing import list_active_tiles, list_nodes

TYPE_NAMES = {"OnIndex": "index", "Index": "dense-index"} | {
    f"Float{n}": f"fp{n}".lower() for n in (4, 8, 16, "N")
}


def histogram(values):
    lengths = [int(value).bit_length() for value in values]
    return [lengths.count(n) for n in range(min(lengths), max(lengths) + 1)]


def counts_by(ijk, shift):
    return np.unique(ijk >> shift, axis=0, return_counts=True)[1]


def test_stats_match_nanovdb(shared, backend):
    for grid, truth in references(shared):
        stats = grid_stats(placed(grid, backend))
        active = truth["active_voxel_count"]
        expected = {
            "name": truth["name"],
            "type": TYPE_NAMES.get(truth["type"], truth["type"].lower()),
            "version": truth["version"],
            "nodes": truth["node_counts"],
            "active_tiles": truth["active_tile_counts"],
            "active_voxels": active,
            "index_bbox": truth["index_bbox"] if active else None,
            "matrix": truth["matrix"],
            "origin": truth["translation"],
            "background": truth["background"],
        }
        assert {key: stats[key] for key in expected} == expected, grid.source
        assert stats["active_voxels_in_leaves"] + stats["active_voxels_in_tiles"] == active
        assert stats["bytes"]["total"] == truth["grid_size"] == sum(stats["bytes"].values()) / 2
        if expected["type"] != "fpn":  # NanoVDB leaves room there for the widest codes
            assert 0 <= stats["bytes"]["padding"] <= 31 * len(truth["blind"]), grid.source
        assert stats["voxel_size"] == pytest.approx(np.linalg.norm(truth["matrix"], axis=0))


def test_ranges_match_nanovdb_whether_stored_or_not(shared):
    cases = [
        (g, t) for g, t in references(shared) if t["min"] is not None and t["active_voxel_count"]
    ]
    for grid, truth in cases:
        if truth["type"] in ("RGBA8", "bool") or truth["name"] == "points":
            continue  # what NanoVDB stores for these is not the range of their values
        unflagged = copied(grid)
        unflagged.header["flags"] &= ~np.uint32(GridFlag.MIN_MAX)
        for stats in (grid_stats(grid), grid_stats(unflagged)):
            assert [stats["min"], stats["max"]] == [truth["min"], truth["max"]], grid.source
    assert len(cases) > 20


def test_the_world_box_encloses_the_cells():
    stats = grid_stats(build([[10.0, 20, 30], [11, 20, 29]], 0.5, origin=(10, 20, 30)))
    assert stats["index_bbox"] == [[0, 0, -2], [2, 0, 0]]
    assert stats["world_bbox"] == [[9.75, 19.75, 28.75], [11.25, 20.25, 30.25]]


@pytest.mark.parametrize("kind", ["points", "index", "float"])
def test_histograms(kind):
    ijk = np.floor(cloud()[0].astype(float) + 0.5).astype(int)
    stats = grid_stats(own(kind))
    assert stats["points"] == len(ijk)
    assert {name: [b["count"] for b in bins] for name, bins in stats["histograms"].items()} == {
        "voxels_per_leaf": histogram(counts_by(np.unique(ijk, axis=0), 3)),
        "points_per_voxel": histogram(counts_by(ijk, 0)),
        "points_per_tile": histogram(counts_by(ijk, 12)),
    }
    assert [(b["from"], b["to"]) for b in stats["histograms"]["points_per_voxel"][:2]] == [
        (1, 1),
        (2, 3),
    ]
    assert stats["max"] == (None if kind == "index" else counts_by(ijk, 0).max())


def test_channels_have_their_true_type_and_a_range_without_the_background():
    grid = build([[0.0, 0, 0], [1, 0, 0], [2, 0, 0]], channels=["top=x:max"])
    grid = with_channels(
        grid,
        label=np.array([7, 60000, 9], np.uint16),
        weight=np.array([-2.5, np.nan, -1], np.float32),
        color=np.array([[1, 9, 5], [2, 8, 5], [3, 7, 5]], np.uint8),
    )
    keys = "name", "dtype", "components", "min", "max", "source", "reduce"
    assert [tuple(map(channel.get, keys)) for channel in grid_stats(grid)["channels"]] == [
        ("top", "float64", 1, 0, 2, "x", "max"),
        ("label", "uint16", 1, 7, 60000, None, None),
        ("weight", "float32", 1, -2.5, -1, None, None),
        ("color", "uint8", 3, [1, 7, 5], [3, 9, 5], None, None),
    ]


def test_a_point_grid_lists_its_encoding_attributes_and_coordinate_system(samples):
    survey = vdbtool.read_points(samples / "survey.laz")
    stats = grid_stats(vdbtool.build(survey, 2.0, device="cpu")._buffer)
    assert (stats["encoding"], stats["crs"]) == ("world64", survey.crs)
    assert survey.crs
    assert {a["name"]: a["dtype"] for a in stats["attributes"]} == {
        name: values.dtype.name for name, values in survey.attributes.items()
    }


@pytest.mark.filterwarnings("ignore::vdbtool.VdbtoolWarning")
@pytest.mark.parametrize("options", [{"type": "points"}, {"type": "float"}, {"channels": "count"}])
def test_an_empty_grid(options):
    stats = grid_stats(build(np.empty((0, 3)), **options))
    assert (stats["active_voxels"], stats["points"]) == (0, 0)
    assert {stats[key] for key in ("index_bbox", "world_bbox", "min", "bytes_per_voxel")} == {None}


@pytest.mark.parametrize(("depth", "shift"), [(Depth.LEAF, 3), (Depth.LOWER, 7), (Depth.ROOT, 12)])
def test_listed_nodes_hold_their_points(depth, shift):
    ijk = np.floor(cloud()[0].astype(float) + 0.5).astype(int)
    [rows] = list_nodes(walk_of(own("points")), depth)
    order = np.lexsort(rows["ijk"].T[::-1])
    assert np.array_equal(rows["ijk"][order], np.unique(ijk >> shift, axis=0) << shift)
    assert np.array_equal(rows["points"][order], counts_by(ijk, shift))
    assert np.array_equal(rows["active_voxels"][order], counts_by(np.unique(ijk, axis=0), shift))


def test_listed_tiles_match_nanovdb(shared):
    for grid, truth in references(shared):
        [rows] = list_nodes(walk_of(grid), Depth.ROOT)
        assert rows["ijk"].tolist() == truth["root_origins"]
        assert rows["active_voxels"].sum() == truth["active_voxel_count"]
        assert rows["leaves"].sum() == truth["node_counts"]["leaf"]
        levels = [level for batch in list_active_tiles(walk_of(grid)) for level in batch["level"]]
        assert {n: levels.count(n) for n in ("lower", "upper", "root")} == truth[
            "active_tile_counts"
        ]
