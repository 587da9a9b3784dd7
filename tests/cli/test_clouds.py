"""Point files as people really save them, through ``vdbtool build``."""

import gzip
import json

import pytest
from typer.testing import CliRunner

from tests.formats.clouds.manifests import each_entry
from vdbtool.cli.main import make_app

# What an error must say, where the manifest describes it and does not quote it.
DESCRIBED_ERRORS = {"index_overflow.xyz": ["32-bit", "voxel size 0.001", "y = ", "5.41e+09"]}
WARNINGS = {
    "nan_inf_ascii.ply": "dropped 4 points",
    "organized_nan_compressed.pcd": "dropped 8 points",
    "utm_text_declared_float.ply": "coarser than the voxel size",
    "zero_points.ply": "no points",
}


def as_json(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@each_entry("real")
@pytest.mark.filterwarnings("ignore::vdbtool.errors.VdbtoolWarning")
def test_real_files(entry, shared, tmp_path):
    """In this process, since there are many. The awkward cases get real ones."""
    sides = [high - low for low, high in zip(*entry["bbox"] or [[0], [0]], strict=True)]
    size = max(sides) / 10 or 1000
    path = shared / "clouds/real" / entry["file"]
    arguments = ["build", path, "-s", size, "-o", tmp_path / "out.nvdb", "--device=cpu", "--json"]
    result = CliRunner().invoke(make_app(["build"]), list(map(str, arguments)))
    assert result.exit_code == 0, result.exception
    report = json.loads(result.stdout)
    assert report["points"] == entry["finite_points"]
    assert report["dropped"] == entry["points"] - entry["finite_points"]


@each_entry("cases")
def test_awkward_cases(entry, shared, cli, tmp_path):
    name, expected = entry["file"], entry["expected"]
    options = ["--type", "index", "-s", entry["voxel_size"], "-o", "out.nvdb", "--json"]
    result = cli("build", shared / "clouds/cases" / name, *options)
    said = result.stderr.decode()
    if "error" in expected:
        assert (result.returncode, said.count("\n")) == (1, 1)
        for words in [name, *DESCRIBED_ERRORS.get(name, [expected["error"]])]:
            assert words in said
        assert not list(tmp_path.iterdir())
        return
    report = as_json(result)
    assert (report["points"], report["dropped"]) == (expected["points"], expected["dropped"])
    assert WARNINGS[name] in said if name in WARNINGS else not said
    assert report["active_voxels"] == len(expected["voxels"])
    voxels = "".join("{},{},{}\n".format(*ijk) for ijk in expected["voxels"]).encode()
    summary = as_json(cli("probe", "out.nvdb", "--summary", "--json", stdin=voxels))
    assert summary["active"] == len(expected["voxels"])


def test_messy_text_gives_the_clean_file_s_grid(cli):
    clean = b"x,y,z,label\n0.5,1.25,-2,3\n4,5.5,6,7\n"
    messy = 'Site A\r\n"X"; "Y"; "Z"; label\r\n\r\n0,5; 1,25; -2; 3\r\n# moved\r\n4; 5,5; 6; 7'
    grids = [
        cli("build", "-", "-s", 0.5, stdin=text).stdout
        for text in (clean, gzip.compress(messy.encode("utf-16")))
    ]
    assert grids[0].startswith(b"NanoVDB")
    assert grids[0] == grids[1]


@pytest.mark.parametrize(("columns", "status"), [(None, 1), ("_,x,y,z", 0), ("x,y", 2)])
def test_columns_settle_a_numbered_list(columns, status, cli):
    options = ["--columns", columns] if columns else []
    text = b"1 0.5 0 0\n2 0.5 1 0\n3 0.5 0 1\n"
    result = cli("build", "-", "-s", 1, *options, stdin=text)
    assert result.returncode == status
    assert (b"--columns" in result.stderr) == bool(status)


def test_a_survey_s_coordinate_system_reaches_stats(cli, samples):
    survey = (samples / "survey.laz").read_bytes()
    as_json(cli("build", "-", "--type", "index", "-s", 5, "-o", "a.nvdb", "--json", stdin=survey))
    assert b"UTM zone 32N" in cli("stats", "a.nvdb").stdout
