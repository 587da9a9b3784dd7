import laspy
import numpy as np
import pytest

import vdbtool
from tests.helpers import write_ply, xyz_columns
from vdbtool.builder.selection import selection_of
from vdbtool.errors import VdbtoolError, VdbtoolWarning
from vdbtool.jobs import describe as module
from vdbtool.jobs.inputs import Inputs
from vdbtool.kernels.device import CPU


def describe(*paths, backend=CPU, **choices):
    return module.describe_cloud(Inputs(paths, selection=selection_of(**choices)), backend)


def attributes_of(described):
    return {attribute["name"]: attribute for attribute in described["attributes"]}


def counts_of(labels):
    values, counts = np.unique(labels, return_counts=True)
    return [{"value": v, "count": n} for v, n in zip(values, counts, strict=True)]


@pytest.mark.parametrize("sample", ["knot.ply", "survey.laz"])
def test_the_suggestion_is_what_build_makes(samples, sample):
    suggested, cloud = (
        describe(samples / sample)["suggested"],
        vdbtool.read_points(samples / sample),
    )
    for kind in ("index", "points"):
        stats = vdbtool.build(cloud, type=kind, device="cpu").stats()
        assert suggested["bytes"][kind] == stats["bytes"]["total"]
        assert suggested["voxel_size"] == stats["voxel_size"][0]
        assert suggested["nodes"] == stats["nodes"]


def test_the_box_and_the_count_leave_out_what_is_not_finite(tmp_path):
    xyz = np.array([[1, 2, 3], [np.nan, 99, 0], [-1, 5, 3]])
    found = describe(write_ply(tmp_path / "a.ply", xyz_columns(xyz)))
    assert (found["points"], found["dropped"], found["bbox"]) == (2, 1, [[-1, 2, 3], [1, 5, 3]])


@pytest.fixture
def scans(tmp_path):
    """Three files, of which the last lacks ``heat``; and all their columns, joined."""
    rng = np.random.default_rng(0)
    columns = xyz_columns(rng.random((900, 3)) * 10)
    columns |= {name: rng.integers(9, 250, 900).astype("u1") for name in ("red", "green", "blue")}
    columns |= {"label": rng.integers(-2, 5, 900).astype("i2"), "heat": rng.random(900)}
    columns["x"][5], columns["label"][5] = np.nan, 77
    for number in range(3):
        kept = {n: c[300 * number :][:300] for n, c in columns.items() if n != "heat" or number < 2}
        write_ply(tmp_path / f"{number}.ply", kept)
    return columns


@pytest.mark.parametrize("batch_bytes", [350, 1 << 20])
def test_a_folder_is_one_cloud(scans, tmp_path, backend, monkeypatch, batch_bytes):
    monkeypatch.setattr(module, "_BATCH_BYTES", batch_bytes)
    found, finite = describe(tmp_path, backend=backend), np.isfinite(scans["x"])
    assert (found["files"], found["points"], found["dropped"], found["filtered"]) == (3, 899, 1, 0)
    assert found["left_out"] == [{"name": "heat", "not_in": str(tmp_path / "2.ply")}]
    color, label = found["attributes"]
    rgb = np.column_stack([scans[name] for name in ("red", "green", "blue")])[finite]
    assert [color["min"], color["max"]] == [rgb.min(axis=0).tolist(), rgb.max(axis=0).tolist()]
    assert (color["classes"], label["classes"]) == (None, counts_of(scans["label"][finite]))
    assert (label["min"], label["max"]) == (-2, 4)
    joined = write_ply(tmp_path / "all.ply", {n: c for n, c in scans.items() if n != "heat"})
    assert found == describe(joined) | {"files": 3, "left_out": found["left_out"]}


def test_only_the_chosen_points_are_described(scans, tmp_path, backend):
    shift = "1,0,0,100, 0,1,0,0, 0,0,1,0"
    choices = {"where": "label != 0", "crop": "100,0,105,10", "transform": shift}
    found = describe(tmp_path, backend=backend, **choices)
    chosen = (scans["label"] != 0) & (scans["x"] <= 5)
    assert (found["points"], found["dropped"]) == (chosen.sum(), 1)
    assert found["filtered"] == 899 - chosen.sum()
    assert found["bbox"][1][0] == scans["x"][chosen].max() + 100
    assert attributes_of(found)["label"]["classes"] == counts_of(scans["label"][chosen])

    none = describe(tmp_path, backend=backend, where="z > 99")
    assert (none["points"], none["filtered"], none["suggested"]) == (0, 899, None)
    assert {none["attributes"][1][key] for key in ("min", "max", "nan", "classes")} == {None}


def test_a_survey_has_laspys_classes_and_ranges(samples, backend):
    found = attributes_of(describe(samples / "survey.laz", backend=backend))
    las = laspy.read(samples / "survey.laz")
    assert found["classification"]["classes"] == counts_of(las.classification)
    for name in ("intensity", "gps_time"):
        assert (found[name]["min"], found[name]["max"]) == (las[name].min(), las[name].max())
        assert found[name]["classes"] is None


def test_a_late_fault_costs_the_ranges_only_if_it_is_in_an_attribute(tmp_path):
    rows = "x,y,z,label\n" + "1,2,3,4\n" * 20_000
    (path := tmp_path / "a.csv").write_text(rows + "2,2,3,4.5\n")
    [label] = describe(path)["attributes"]
    assert (label["dtype"], label["max"], label["classes"]) == ("float64", 4.5, None)

    path.write_text(rows + "2,2,3,four\n")
    with pytest.warns(VdbtoolWarning, match="line 20,002.*four.*no attribute is measured"):
        found = describe(path)
    assert (found["points"], found["attributes"][0]["max"]) == (20_001, None)

    path.write_text(rows + "two,2,3,4\n")
    with pytest.raises(VdbtoolError, match="line 20,002"):
        describe(path)
