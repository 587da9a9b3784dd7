"""Our .vdb files as OpenVDB itself reads them, and .nvdb files written again."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.grids import list_grids
from tests.render.scenes import block, grid_of, shell
from vdbtool import Grid
from vdbtool.errors import VdbtoolError, VdbtoolWarning
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.layout import Codec, GridType
from vdbtool.kernels.cpu.lookup import lookup
from vdbtool.ops.sphere import make_sphere

READER = ["/usr/bin/python3", "-I", Path(__file__).with_name("openvdb_reader.py")]
UUID_END = 57  # all that follows is the same in each run


@pytest.fixture(scope="module")
def openvdb():
    """Reads (path, voxels) pairs, and gives each file's grids by name."""

    def read(*files):
        asked = json.dumps([(str(path), np.asarray(ijk).tolist()) for path, ijk in files])
        return json.loads(subprocess.check_output(READER, input=asked.encode(), timeout=120))

    try:
        read()
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs OpenVDB for /usr/bin/python3 (python3-openvdb)")
    return read


def values(volume):
    return [value for value, _ in volume["probes"]]


def test_each_column_of_a_wide_channel_is_a_grid(exported, openvdb):
    ijk, rows = np.eye(3, dtype=int), np.arange(1, 37, dtype="u2").reshape(3, 12)
    grid = grid_of(ijk, 1, attributes={"f": rows}, channels="f:max")
    (found,) = openvdb((exported(grid, "vdb"), ijk))
    assert [values(found[f"f_{column}"]) for column in range(12)] == rows.T.tolist()


def test_each_channel_is_a_grid(exported, openvdb):
    """The voxels fill eight root tiles, and several batches of lower nodes and leaves."""
    ijk, random = np.unique(shell(1200, 9000).round().astype(int), axis=0), np.random.default_rng(1)
    attributes = {
        "color": random.integers(0, 256, ijk.shape, "u1"),
        "heat": random.normal(size=len(ijk)).astype("f4"),
        "label": random.integers(-(2**24), 2**24, len(ijk), "i4"),
    }
    channels = [f"{name}:first" for name in attributes]
    grid = grid_of(ijk / 4 + 9, 0.25, origin=(9, 9, 9), attributes=attributes, channels=channels)
    (found,) = openvdb((exported(grid, "vdb"), [*ijk, (0, 0, 0)]))
    assert sorted(found) == ["color", "density", "heat", "label"]
    attributes |= {"density": np.ones(len(ijk)), "color": attributes["color"] / np.float32(255)}
    for name, volume in found.items():
        assert_array_equal(values(volume)[:-1], attributes[name])
        assert not np.any(volume["probes"][-1][0])
        assert [active for _, active in volume["probes"]] == [True] * len(ijk) + [False]
        assert (volume["active_voxels"], volume["leaves"]) == (len(ijk), grid.counts.leaf)
        assert volume["world"] == [9.25, 14, 84]


@pytest.mark.parametrize("type", ["points", "float"])
def test_density_is_the_count(exported, openvdb, type):
    grid = grid_of([(0, 0, 0)] * 3 + [(-9, 0, 0)], type=type)
    (found,) = openvdb((exported(grid, "vdb"), [(0, 0, 0), (-9, 0, 0), (1, 0, 0)]))
    assert values(found["density"]) == [3, 1, 0]
    assert found["density"]["class"] == "fog volume"


@pytest.mark.parametrize(("fog", "kind"), [(True, "fog volume"), (False, "level set")])
def test_tiles_and_inactive_values_are_kept(exported, openvdb, fog, kind):
    grid = make_sphere(25, fog=fog)
    ijk = np.random.default_rng(2).integers(-35, 35, (3000, 3), np.int32)
    volume = openvdb((exported(grid, "vdb", name="ball"), ijk))[0]["ball"]
    expected = lookup(grid, ijk)
    assert_array_equal(volume["probes"], np.stack([expected.value, expected.active], axis=1))
    assert (volume["class"], volume["leaves"]) == (kind, grid.counts.leaf)
    assert volume["active_voxels"] == grid.header["active_voxels"]


def leaves_of_every_size():
    """512 leaves in two root tiles, with from 1 to 512 voxels."""
    leaf, slot = np.nonzero(np.tri(512, dtype=bool))
    return np.stack(np.unravel_index(slot, (8, 8, 8)), axis=1) + np.outer(leaf - 100, (8, 0, 0))


@pytest.fixture(scope="module")
def varied():
    """Voxels, their attributes and their grid. Some blocks shrink, some repeat, some do neither."""
    ijk, random = leaves_of_every_size(), np.random.default_rng(3)
    attributes = {
        "steps": random.integers(0, 3, len(ijk)).astype("f4"),
        "mixed": np.where(ijk[:, 0] % 8 < 4, random.normal(size=len(ijk)), 2).astype("f4"),
        "same": (ijk[:, :1] // 8 + [0.5, 1, 2]).astype("f4"),
    }
    channels = [f"{name}:first" for name in attributes]
    return ijk, attributes, grid_of(ijk, 1, attributes=attributes, channels=channels)


@pytest.mark.parametrize("half", [False, True])
def test_each_codec_gives_back_blocks_of_every_size(exported, openvdb, varied, half):
    ijk, attributes, grid = varied
    paths = [
        (path := exported(grid, "vdb", codec=codec, half=half)).rename(path.with_stem(f"{codec}"))
        for codec in ("none", "zip", "blosc", None)
    ]
    plain, zipped, blosc, default = (path.read_bytes()[UUID_END:] for path in paths)
    assert default == blosc
    assert max(len(zipped), len(blosc)) < 0.5 * len(plain)
    asked = np.r_[:2200:3, 2200 : len(ijk) : 197]
    for found in openvdb(*((path, ijk[asked]) for path in paths[:3])):
        assert set(values(found["density"])) == {1}
        for name, rows in attributes.items():
            assert_array_equal(values(found[name]), rows[asked].astype("f2" if half else "f4"))


@pytest.mark.filterwarnings("ignore:.*is written as")
@pytest.mark.parametrize("fog", [False, True])
def test_half_keeps_tiles_and_insides_and_the_hints_are_true(exported, openvdb, fog):
    grid, ijk = make_sphere(25, fog=fog), np.random.default_rng(2).integers(-35, 35, (999, 3), "i4")
    volume = openvdb((exported(grid, "vdb", half=True), ijk))[0]["density"]
    assert_array_equal(values(volume), lookup(grid, ijk).value.astype("f2"))
    notes = volume["metadata"]
    assert [notes["file_bbox_min"], notes["file_bbox_max"]] == volume["box"]
    assert notes["file_voxel_count"] == volume["active_voxels"]
    assert notes["is_saved_as_half_float"]


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (np.float32(-65_520), "holds -65520"),
        (np.uint16(2049), "holds 2049"),
        (np.float32(1e-9), "too small"),
    ],
)
def test_a_grid_that_half_would_spoil_stays_wide(exported, openvdb, value, why):
    grid = grid_of([(0, 0, 0)], attributes={"v": np.array([value])}, channels="v:first")
    with pytest.warns(VdbtoolWarning, match=f"'v' .*{why}.* keeps its full width"):
        (found,) = openvdb((exported(grid, "vdb", half=True), [(0, 0, 0)]))
    assert values(found["v"]) == [value]
    assert found["density"]["metadata"]["is_saved_as_half_float"]


def expected_volumes(probe, kind):
    if "channels" in probe:
        return {f"channel_{n}": row for n, row in enumerate(probe["channels"])} | {"density": 1}
    if "points" in probe:
        return {"density": len(probe["points"])}
    if kind == "rgba8":
        levels = np.float32(probe["value"]) / 255
        return {"density": 1, "color": levels[:3], "alpha": levels[3]}
    return (
        {"density": 1, "value": probe["value"]}
        if np.ndim(probe["value"])
        else {"density": probe["value"]}
    )


@pytest.mark.filterwarnings("ignore::vdbtool.errors.VdbtoolWarning")
def test_reference_grids(exported, openvdb, shared):
    cases = []
    for answers in sorted((shared / "grids").glob("*.json")):
        described = json.loads(answers.read_text())["grids"]
        for stored, facts in zip(list_grids(answers.with_suffix(".nvdb")), described, strict=True):
            if (grid := stored.open()).grid_type in (GridType.INT32, GridType.INT64):
                continue  # OpenVDB's Python has no integer grids
            path = exported(grid, "vdb")
            cases.append((path.rename(path.with_stem(f"{len(cases)}")), facts, answers.stem))
    files = openvdb(*((path, [p["ijk"] for p in facts["probes"]]) for path, facts, _ in cases))
    for found, (_, facts, name) in zip(files, cases, strict=True):
        for volume in found.values():
            assert volume["active_voxels"] == facts["active_voxel_count"], name
            assert_allclose(
                volume["world"], np.dot(facts["matrix"], (1, 20, 300)) + facts["translation"]
            )
        for n, probe in enumerate(facts["probes"]):
            expected = expected_volumes(probe, name)
            assert {volume["probes"][n][1] for volume in found.values()} == {probe["active"]}
            for key in expected if probe["active"] or name.startswith(("f", "double")) else ():
                assert_array_equal(found[key]["probes"][n][0], np.float32(expected[key]), name)


@pytest.mark.parametrize("name", ["int32", "int64"])
def test_integers_that_a_float_would_change_stay_integers(exported, tool, shared, tmp_path, name):
    path = exported(read_grid(shared / "grids" / f"{name}.nvdb"), "vdb", name="value")
    convert = tool("nanovdb_convert", "libnanovdb-tools")
    subprocess.run([convert, path, tmp_path / "again.nvdb"], check=True)
    probes = json.loads((shared / "grids" / f"{name}.json").read_text())["grids"][0]["probes"]
    again = read_grid(tmp_path / "again.nvdb", "value")
    found = lookup(again, np.array([probe["ijk"] for probe in probes], np.int32))
    assert found.value.dtype == name
    assert found.value.tolist() == [probe["value"] for probe in probes]
    assert found.active.tolist() == [probe["active"] for probe in probes]


@pytest.mark.parametrize("name", ["bool_mask", "scalar_types", "value_modes", "maps_instanced"])
def test_a_grid_from_a_vdb_is_written_as_it_came(exported, shared, name):
    for stored in list_grids(shared / "vdb" / "made" / f"{name}.vdb"):
        (again,) = list_grids(exported(grid := stored.open(), "vdb"))
        assert_array_equal(again.open().data, grid.data)


@pytest.mark.filterwarnings("error")
def test_names_and_classes(exported, openvdb, tmp_path):
    density, point = {"attributes": {"density": np.float32([0.5])}}, [(0, 0, 0)]
    cases = [
        (grid_of(point, type="level-set"), None, {"surface": "level set"}),
        (grid_of(point, type="fog", name="smoke"), None, {"smoke": "fog volume"}),
        (grid_of(point, type="level-set"), "skin", {"skin": "level set"}),
        (grid_of(point, channels="density", **density), None, {"density": "fog volume"}),
        (grid_of(point, channels="count"), "a", {"a": "fog volume", "count": "unknown"}),
    ]
    paths = [
        exported(g, "vdb", name=n).rename(tmp_path / f"{i}.vdb")
        for i, (g, n, _) in enumerate(cases)
    ]
    for found, (*_, classes) in zip(openvdb(*((path, []) for path in paths)), cases, strict=True):
        assert {name: volume["class"] for name, volume in found.items()} == classes


def test_a_new_name_is_a_warning(exported):
    with pytest.warns(VdbtoolWarning, match="'heat' is written as 'density'; `name=`"):
        exported(grid_of([(0, 0, 0)], type="float", name="heat"), "vdb")


@pytest.mark.filterwarnings("error")
def test_voxels_too_small_for_openvdb_are_a_warning(exported):
    exported(grid_of([(0, 0, 0)], 1.45e-5), "vdb")
    with pytest.warns(VdbtoolWarning, match="1.4e-05 are too small for OpenVDB"):
        exported(grid_of([(0, 0, 0)], 1.4e-5), "vdb")


def test_names_stay_apart(exported, openvdb):
    attributes = {
        "density": np.array([7], "f4"),
        "a[1]": np.ones(1, "f4"),
        "a\x1e0": np.ones(1, "f4"),
    }
    grid = grid_of([(0, 0, 0)], type="index")
    for name, row in attributes.items():
        grid = Grid(grid).with_channel(name, row)._buffer
    with pytest.warns(VdbtoolWarning, match="is written as"):
        (found,) = openvdb((exported(grid, "vdb"), [(0, 0, 0)]))
    assert {name: values(volume) for name, volume in found.items()} == {
        "density": [7],
        "a[1]": [1],
        r"a\x1e0": [1],
    }


@pytest.mark.parametrize("value", [np.float64(1e39), np.array([0, 2**24 + 1, 0])])
def test_a_value_that_no_float_holds_is_an_error(exported, value):
    grid = Grid(grid_of([(0, 0, 0)], type="index")).with_channel("big", np.array([value]))._buffer
    with pytest.raises(VdbtoolError, match=r"'big' holds .*, which a .vdb float cannot"):
        exported(grid, "vdb")


def test_rounding_a_double_is_said_once(exported):
    grid = grid_of(block(3, 1, 1) * 500 + 5_000_000.125, channels="position")
    with pytest.warns(VdbtoolWarning, match=r"rounds: 5000000\.125 to 5000000\.0$") as caught:
        exported(grid, "vdb")
    assert len(caught) == 1


@pytest.mark.parametrize("codec", ["none", "zip", "blosc"])
def test_nvdb_changes_only_the_codec(exported, codec):
    grid = grid_of(block(9, 9, 9))
    (stored,) = list_grids(exported(grid, "nvdb", codec=codec))
    assert stored.codec == Codec[codec.upper()]
    assert_array_equal(stored.open().data, grid.data)


@pytest.mark.parametrize("dtype", ["float32", "uint16", "int64"])
def test_colours_run_to_1_in_any_type(exported, openvdb, dtype):
    color = np.array([(255, 51, 0)], "u1")
    grid = grid_of([(0, 0, 0)], attributes={"color": color}, channels=f"color:{dtype}")
    (found,) = openvdb((exported(grid, "vdb"), [(0, 0, 0)]))
    assert_array_equal(values(found["color"]), np.float32([(1, 0.2, 0)]))
