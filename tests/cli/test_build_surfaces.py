"""``vdbtool build --type level-set`` and ``--type fog``, from files."""

import json

import numpy as np
import pytest

import vdbtool
from tests.helpers import assert_same_bytes, build, write_ply, xyz_columns

XYZ = np.random.default_rng(0).uniform(0, 1, (30, 3)).astype(np.float32)
RADII = np.linspace(0.1, 0.3, 30, dtype=np.float32)


@pytest.fixture(autouse=True)
def clouds(tmp_path):
    write_ply(tmp_path / "a.ply", xyz_columns(XYZ) | {"pscale": RADII})
    write_ply(tmp_path / "b.ply", xyz_columns(XYZ + 1))


def test_the_command_builds_what_python_does(cli_here, device):
    flags = "-s", 0.1, "--type", "level-set", "--radius", "pscale", "--half-width", 2, "--json"
    done = cli_here("build", "a.ply", *flags, "--where", "x > 0.5", "--device", device)
    report, kept = json.loads(done.stdout), XYZ[:, 0] > 0.5
    options = {"radius": "r", "attributes": {"r": RADII[kept]}, "half_width": 2}
    expected = build(XYZ[kept], 0.1, type="level-set", device="cpu", **options)
    assert_same_bytes(vdbtool.load("a.nvdb")._buffer, expected)
    assert (report["points"], report["filtered"]) == (kept.sum(), (~kept).sum())
    assert report["active_voxels"] == expected.header["active_voxels"]


def test_the_report_accounts_for_every_point(cli_here, tmp_path, device):
    rows = "0,0,0,1,0,0,1 1,0,0,0,0,0,1 nan,0,0,0,0,0,1 2,0,0,nan,0,0,1 3,0,0,1,0,0,0 9,0,0,0,0,0,1"
    (tmp_path / "p.csv").write_text("\n".join(["x,y,z,r,nx,ny,nz", *rows.split()]))
    flags = "build p.csv -s 0.5 --type level-set --radius r --from-normals --where x<9".split()
    report = json.loads(cli_here(*flags, "--device", device, "--json").stdout)
    assert (report["points"], report["dropped"], report["filtered"]) == (1, 4, 1)
    said = cli_here(*flags, "--device", device).stderr.decode()
    assert "dropped 1 point with a coordinate" in said and "; 1 point in " in said
    assert said.endswith("; 1 point filtered out; 3 points left out\n")
    done = cli_here(*flags[:-1], "x > 0.5 and x < 2.5", "--device", device)
    assert done.returncode == 1 and b"every point has a radius of 0 or NaN" in done.stderr


def test_each_file_gets_its_pose_and_the_default_size(cli_here, tmp_path):
    (tmp_path / "poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 50 0 1 0 0 0 0 1 0\n")
    flags = "--type", "fog", "--each", "--poses", "poses.txt", "-o", "out"
    assert cli_here("build", "a.ply", "b.ply", *flags).returncode == 0
    expected = build(XYZ + 1 + np.array([50.0, 0, 0]), type="fog", device="cpu")
    assert_same_bytes(vdbtool.load("out/b.nvdb")._buffer, expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("b.ply --radius pscale", "b.ply: --radius is 'pscale', which is neither"),
        ("--workers 2", "--type level-set is built in memory"),
        ("--radius 5 --memory-limit 1MB", "a.ply: the grid would take at least"),
        ("--radius nan", "--radius must be a positive number"),
        ("--from-normals", "--from-normals needs normals"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(cli_here, tmp_path, flags, message):
    done = cli_here("build", "a.ply", *flags.split(), "-s", 0.1, "--type", "level-set")
    [line] = done.stderr.decode().splitlines()
    assert done.returncode and message in line and not (tmp_path / "a.nvdb").exists()


def test_a_cloud_that_does_not_fit_is_refused_with_the_remedy(cli_here, tmp_path):
    np.save(tmp_path / "many.npy", np.zeros((30_000, 3), np.float32))
    done = cli_here("build", "many.npy", "--type", "fog", "--memory-limit", "1MB")
    assert done.returncode == 1
    assert b"do not fit in memory" in done.stderr and b"--crop or --where" in done.stderr
