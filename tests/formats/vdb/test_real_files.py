"""Files that OpenVDB, Houdini, Blender and others wrote give the answers that OpenVDB gives."""

import json

import numpy as np
import pytest

import vdbtool
from tests.formats.clouds.manifests import DATA_FOLDER
from vdbtool.formats.nvdb.reader import open_grids
from vdbtool.formats.vdb.cloud import PointGrid
from vdbtool.formats.vdb.reader import list_grids
from vdbtool.grid.layout import label
from vdbtool.grid.values import descend, point_ranges, read_active, read_values
from vdbtool.kernels.device import CPU
from vdbtool.kernels.walk import Walk
from vdbtool.query.stats import grid_stats
from vdbtool.query.validate import validate

OUR_NAMES = {"Cd": "color", "N": "normal"}


def _files():
    """Without the data, one case remains for ``shared`` to skip."""
    found = {}
    for path in sorted(DATA_FOLDER.glob("vdb/*/*.json")):
        answers = json.loads(path.read_text())
        for file in answers if path.stem == "manifest" else [answers]:
            found[f"{path.parent.name}/{file.get('file', path.stem + '.vdb')}"] = file["grids"]
    return found or {"absent": []}


FILES = _files()


def test_every_file_has_answers(shared):
    assert {f"{p.parent.name}/{p.name}" for p in shared.glob("vdb/*/*.vdb")} == set(FILES)


@pytest.mark.parametrize("name", FILES)
def test_grids_give_openvdbs_answers(name, shared):
    path = shared / "vdb" / name
    entries = list_grids(np.fromfile(path, np.uint8), name)
    for stored, entry, answers in zip(open_grids(path).grids, entries, FILES[name], strict=True):
        assert stored.name == answers["name"]
        if answers["matrix"] is None:
            with pytest.raises(vdbtool.VdbtoolError, match="frustum"):
                stored.open()
            continue
        grid = stored.open()
        validate(grid)
        check_description(grid, answers)
        if "points" in answers:
            check_points(grid, PointGrid(entry), answers)
        else:
            check_values(grid, answers)


def check_description(grid, answers):
    stats = grid_stats(Walk(grid, CPU))
    theirs = dict(name="name", matrix="matrix", origin="translation", index_bbox="index_bbox")
    theirs |= dict(nodes="node_counts", active_voxels="active_voxel_count")
    theirs |= dict(active_tiles="active_tile_counts", background="background")
    assert {key: stats[key] for key in theirs} == {key: answers[theirs[key]] for key in theirs}
    assert stats["voxel_size"] == pytest.approx(answers["voxel_size"])
    kind = "point-data" if "points" in answers else answers["class"].replace(" ", "-")
    assert stats["class"] == kind
    assert answers["tree_type"].startswith(f"Tree_{grid.notes['openvdb']}_")


def probes(grid, answers):
    ijk = np.array([probe["ijk"] for probe in answers["probes"]], np.int32)
    for rows, places in descend(grid, ijk):
        expected = [answers["probes"][row] for row in rows]
        assert {probe["level"] for probe in expected} <= {label(places.depth)}
        assert read_active(grid, places).tolist() == [probe["active"] for probe in expected]
        yield places, [probe["value"] for probe in expected]


def check_values(grid, answers):
    for places, values in probes(grid, answers):
        assert read_values(grid, places).tolist() == values
    loaded = vdbtool.Grid(grid)
    total = loaded.probe(loaded.voxels()).value.sum(axis=0, dtype=np.float64)
    assert total.tolist() == pytest.approx(answers["active_leaf_value_sum"], rel=1e-9, abs=1e-9)


def check_points(grid, cloud, answers):
    for places, totals in probes(grid, answers):
        if label(places.depth) == "leaf":
            first, count = point_ranges(grid, places)
            start, _ = point_ranges(grid, places._replace(slot=places.slot * 0))
            assert (first + count - start).tolist() == totals
    points, fields = answers["points"], cloud.read(cloud.fields)
    xyz = np.stack([fields[axis] for axis in "xyz"], axis=1)
    assert len(xyz) == grid.notes["points"] == points["count"]
    if not points["count"]:
        return
    np.testing.assert_allclose([xyz.min(axis=0), xyz.max(axis=0)], points["world_bbox"], 1e-12)
    np.testing.assert_allclose(xyz.sum(axis=0), points["world_sum"], 1e-9)
    rows = {array.name: grid.rows(array) for array in grid.arrays}
    if "color" in rows and rows["color"].dtype == np.uint8:
        rows["color"] = rows["color"] / np.float32(255)
    named = [a["name"] for a in points["attributes"] if a["name"] != "P" and a["codec"] != "grp"]
    groups = {f"group_{group}": count for group, count in points["group_counts"].items()}
    assert set(rows) == {"position", *groups, *(OUR_NAMES.get(name, name) for name in named)}
    assert {name: rows[name].sum() for name in groups} == groups
    for attribute in (a for a in points["attributes"] if a["name"] in named):
        values = rows[OUR_NAMES.get(attribute["name"], attribute["name"])]
        np.testing.assert_allclose(values.sum(axis=0, dtype="f8"), attribute["sum"], atol=1e-4)
        for sample in points["samples"]:
            np.testing.assert_allclose(values[sample["number"]], sample[attribute["name"]], 3e-7)
    for sample in points["samples"]:
        np.testing.assert_allclose(xyz[sample["number"]], sample["world"], 1e-12)


@pytest.mark.parametrize("name", ["points_blosc", "points_zip", "imitation_blender_particles"])
def test_a_point_grid_gives_the_same_points_as_a_grid_and_as_a_cloud(name, shared, cli_here):
    path = shared / f"vdb/made/{name}.vdb"
    assert cli_here("export", path, "--grid", "0", "-o", "points.npz").returncode == 0
    exported, cloud = vdbtool.read_points("points.npz"), vdbtool.read_points(path)
    np.testing.assert_allclose(exported.xyz, cloud.xyz, atol=1e-6)
    assert cloud.attributes and list(exported.attributes) == list(cloud.attributes)
    for attribute, rows in cloud.attributes.items():
        np.testing.assert_array_equal(exported.attributes[attribute], rows)
