"""Our OpenVDB point grids, as OpenVDB's own library and our reader read them."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vdbtool
from tests.render.scenes import grid_of
from vdbtool.errors import UsageError, VdbtoolError, VdbtoolWarning

CODINGS = [{}, {"codec": "none"}, {"half": True}]


def columns_of(path):
    """A point grid's positions and attributes, by ascending ``id``."""
    vdbtool.load(path, device="cpu").export(table := path.with_suffix(".npz"))
    with np.load(table) as arrays:
        return {name: rows[arrays["id"].argsort()] for name, rows in arrays.items()}


def cloud(count, **attributes):
    """In four root tiles."""
    xyz = np.random.default_rng(0).uniform(-1, 1, (count, 3)) * (9, 5, 0.5) + (0, 0, 1)
    return xyz, {"id": np.arange(count, dtype="i4"), **attributes}


@pytest.mark.parametrize("options", CODINGS, ids=str)
def test_openvdb_reads_positions_colours_and_normals(exported, tool, tmp_path, options):
    """NanoVDB's converter reads with OpenVDB. The positions take two pages, and several batches."""
    random, count = np.random.default_rng(1), 100_000
    color, normal = random.integers(0, 256, (count, 3), "u1"), random.random((count, 3), "f4")
    xyz, attributes = cloud(count, color=color, normal=normal, label=color[:, 0])
    path = exported(grid_of(xyz, 0.25, attributes=attributes), "vdb", what="points", **options)
    convert = tool("nanovdb_convert", "libnanovdb-tools")
    subprocess.run([convert, path, tmp_path / "again.nvdb"], check=True)
    found, half = columns_of(tmp_path / "again.nvdb"), "half" in options
    assert_allclose(found["xyz"], xyz, rtol=0, atol=3e-6 if half else 1e-8)
    assert_array_equal(found["Cd"], color / np.float32(255))
    assert_array_equal(found["N"], normal.astype("f2" if half else "f4"))
    assert_array_equal(found["label"], color[:, 0])


@pytest.mark.parametrize("options", CODINGS, ids=str)
@pytest.mark.parametrize("count", [1, 900])
def test_attributes_of_every_type_come_back(exported, count, options):
    random = np.random.default_rng(2)
    xyz, attributes = cloud(
        count,
        color=random.integers(256, 2**16, (count, 4), "u2"),
        time=random.random(count),
        big=random.integers(0, 2**32, count, "u4"),
        cell=random.integers(-9, 9, (count, 3), "i2"),
        wide=random.random((count, 5)).astype("f2"),
    )
    found = columns_of(
        exported(grid_of(xyz, attributes=attributes), "vdb", what="points", **options)
    )
    levels = np.column_stack([found["color"], found["Alpha"]]) * 65_535
    assert_array_equal(levels.round(), attributes.pop("color"))
    for name, rows in attributes.items():
        assert_array_equal(found[name], rows, name)


@pytest.mark.parametrize("encoding", ["world32", "grid64", "voxel32", "voxel8"])
def test_points_stay_where_their_encoding_has_them(exported, tmp_path, encoding):
    xyz, attributes = cloud(300)
    grid = grid_of(xyz + 5000, 0.5, attributes=attributes, encoding=encoding)
    found = columns_of(exported(grid, "vdb", what="points"))
    assert_allclose(found["xyz"], columns_of(exported(grid, "nvdb"))["xyz"], rtol=0, atol=1e-7)


def test_names_are_made_fit_and_what_half_would_spoil_stays_wide(exported):
    xyz, attributes = cloud(1, **{"P": np.ones(1, "f4"), "pulse width": np.float32([1e5])})
    with pytest.warns(VdbtoolWarning) as caught:
        path = exported(grid_of(xyz, attributes=attributes), "vdb", what="points", half=True)
    found = columns_of(path)
    assert (found["P_2"], found["pulse_width"]) == (1, 1e5)
    assert len(caught) == 3 and "keeps its full width" in str(caught[-1].message)


def test_points_from_a_vdb_stay_points_under_their_name(exported):
    path = exported(grid_of([(1, 2, 3)]), "vdb", what="points", name="dust")
    again = vdbtool.load(exported(vdbtool.load(path, device="cpu")._buffer, "vdb"), device="cpu")
    assert (again.name, again.stats()["points"]) == ("dust", 1)


def test_what_cannot_be_points_is_refused(exported):
    with pytest.raises(UsageError, match="does not zip points"):
        exported(grid_of([(0, 0, 0)]), "vdb", what="points", codec="zip")
    with pytest.raises(VdbtoolError, match="hold no points"):
        exported(grid_of([(0, 0, 0)], type="index"), "vdb", what="points")
