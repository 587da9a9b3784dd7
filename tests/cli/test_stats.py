"""``vdbtool stats``, ``validate``, ``make`` and ``bench access``, as real processes."""

import gzip
import json

import numpy as np
import pytest

from tests.grids import build, cloud, copied, grid_stats, own, save, with_channels
from vdbtool.cli.report import grid_report, share

ESCAPE = "a\x1b]0;b\x07\nc"


def output(result):
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout.decode()


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_fog_spheres_tiles_show_at_a_glance(cli):
    sphere = cli("make", "sphere", "--radius", 100, "--codec", "blosc", "-o", "-").stdout
    report = words(output(cli("stats", "-", stdin=sphere)))
    assert report[0] == "density: float, fog-volume (NanoVDB 32.9.2, codec blosc)"
    assert "active voxels 4,187,857: 22.9% in leaves, 77.1% in active tiles" in report
    assert "lower 8 6,305 3,228,160 270,848 2.9%" in report


def test_make_takes_its_options_and_validate_its_checksum(cli):
    options = (
        "--kind",
        "level-set",
        "--center",
        "-1,0,0",
        "-s",
        0.5,
        "--half-width",
        2,
        "--checksum",
    )
    output(cli("make", "sphere", "--radius", 5, *options, "--name", "ball"))
    [stats] = json.loads(output(cli("stats", "sphere.nvdb", "--json")))["grids"]
    assert (stats["class"], stats["background"]) == ("level-set", 1)
    assert stats["index_bbox"] == [[-13, -11, -11], [9, 11, 11]]
    assert output(cli("validate", "sphere.nvdb")) == "ball: valid (checksum: full)\n"


def test_validate_names_the_fault(cli, tmp_path):
    grid = copied(own("index"))
    grid.nodes("leaf")["counts"][0] += 1
    result = cli("validate", save(grid, tmp_path / "a.nvdb").name)
    assert (result.returncode, result.stdout) == (1, b"")
    assert result.stderr == (
        b"vdbtool: a.nvdb: damaged grid: "
        b"the leaf node at -8,0,0 has prefix sums that are not its mask's\n"
    )


def test_several_grids(cli, shared):
    path = shared / "grids" / "multi_grid.nvdb"
    for options, names in (
        ([], ["surface", "labels", "velocity"]),
        (["--grid", "labels"], ["labels"]),
    ):
        grids = json.loads(output(cli("stats", path, "--json", *options)))["grids"]
        assert [grid["name"] for grid in grids] == names
    assert b"choose one of 'surface', " in cli("stats", path, "--list", "tiles").stderr


def test_lists(cli, tmp_path):
    path = save(own("fog"), tmp_path / "fog.nvdb")
    assert output(cli("stats", path, "--list", "lower")).splitlines() == [
        "i\tj\tk\tleaves\tactive_voxels",
        f"0\t0\t0\t{own('fog').counts.leaf}\t33401",
    ]
    lines = output(cli("stats", path, "--list", "active-tiles", "--json")).splitlines()
    assert {"ijk": [56, 56, 56], "level": "lower", "size": 8, "value": 1} in map(json.loads, lines)


def test_names_are_printed_as_text(cli, tmp_path):
    grid = build(cloud()[0], type="index", name=ESCAPE)
    grid = with_channels(grid, **{ESCAPE: np.ones(grid.header["active_voxels"], np.uint8)})
    path = save(grid, tmp_path / "a.nvdb")
    for command, count in (("stats", 2), ("validate", 1)):
        text = output(cli(command, path))
        assert text.count(r"a\x1b]0;b\x07\nc") == count
        assert text.replace("\n", "").isprintable()


def test_the_report_has_bars_only_when_asked_and_names_the_coordinate_system():
    stats = grid_stats(own("index")) | {"codec": "none", "crs": 'PROJCS["RD New\x1b",GEOGCS["x"]]'}
    plain, barred = (words(grid_report(stats, bars)) for bars in (False, True))
    assert r"crs RD New\x1b" in plain
    assert "color uint8 x 3" in " ".join(plain)
    assert {len(b) - len(a) for a, b in zip(plain, barred, strict=True)} >= {0, 41}


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert [share(n, 10**5) for n in (0, 1, 500, 99_999, 10**5)] == [
        "0%",
        "<0.1%",
        "0.5%",
        ">99.9%",
        "100%",
    ]


def test_a_point_file_is_recognised_by_content(cli, tmp_path):
    text = b"x,y,z,weight\n0,0,0,1.5\n1,2,3,2.5\nnan,0,0,1\n"
    (tmp_path / "scan").write_bytes(text)
    described = json.loads(cli("stats", "-", "--json", stdin=gzip.compress(text)).stdout)["cloud"]
    assert (described["points"], described["dropped"]) == (2, 1)
    assert described["bbox"] == [[0, 0, 0], [1, 2, 3]]
    report = words(cli("stats", "scan").stdout.decode())
    assert "world box 0,0,0 to 1,2,3" in report
    assert f"suggested voxel size: {described['suggested']['voxel_size']:g}" in report


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("a.nvdb", b"1 2 3\n", "not a NanoVDB file"), ("a.vdb", b" BDV\0\0\0\0", "truncated")],
)
def test_other_files(cli, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    result = cli("stats", name)
    assert result.returncode == 1
    assert result.stderr.decode().startswith(f"vdbtool: {name}: {cause}")


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (["--require-leaves"], 0, b""),
        (["--domain", 20], 0, b"vdbtool: warning: FEW LOOKUPS REACH A LEAF"),
        (["--domain", 20, "--require-leaves"], 1, b"vdbtool: FEW LOOKUPS REACH A LEAF"),
    ],
)
def test_bench_access_objects_only_when_few_lookups_reach_a_leaf(
    cli, tmp_path, options, code, said
):
    path = save(own("fog"), tmp_path / "fog.nvdb")
    result = cli(
        "bench", "access", path, "--lookups", 999, "--pattern", "random", "--cache", "all", *options
    )
    assert (result.returncode, result.stderr.partition(b" (")[0]) == (code, said)
    rows = [line.split() for line in result.stdout.decode().splitlines()[3:]]
    assert [row[:3] for row in rows] == [
        ["Random", "all", "fall-through"],
        ["Random", "all", "restart"],
    ]
    assert rows[0][5:7] == (["0%", "100%"] if said else ["100%", "0%"])


def test_point_files_are_reported_as_one_cloud(cli_here, tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,classification,heat,t\n1,1,1,2,nan,1\n2,2,2,6,4,1\n")
    (tmp_path / "b.csv").write_text(
        "x,y,z,classification,heat\n3,3,3,2,-1\n4,4,4,99,0\n5,5,5,7,0\n"
    )
    (tmp_path / "c.xyz").write_text("9 9 9\n")
    done = cli_here("stats", ".", "--include", "*.csv", "--where", "classification != 7")
    report = words(output(done))
    assert report[:3] == ["point cloud: text (2 files)", "points 4", "filtered out 1"]
    for line in ("left out t (not in ./b.csv)", "heat float64 -1 to 4 (1 NaN)"):
        assert line in report
    table = report[report.index("classification count share") :]
    assert table[1:4] == ["2 ground 2 50.0%", "6 building 1 25.0%", "99 1 25.0%"]


def test_the_rarest_of_many_classes_share_a_row(cli_here, tmp_path):
    labels = [*range(40), 39]
    (tmp_path / "a.csv").write_text("x,y,z,label\n" + "".join(f"{n},1,1,{n}\n" for n in labels))
    report = words(output(cli_here("stats", "a.csv")))
    assert report[report.index("label count share") + 32 :][:2] == ["39 2 4.9%", "8 others 8 19.5%"]


def test_unequal_edges_and_a_wide_channel_are_reported_briefly():
    features = {"f": np.arange(64.0).reshape(2, 32)}
    grid = build([[0, 0, 0], [5, 5, 5]], (1, 2, 0.5), attributes=features, channels=["f"])
    report = words(grid_report(grid_stats(grid) | {"codec": "none"}, bars=False))
    assert {"voxel size 1,2,0.5", "f float64 x 32 0 to 63 (mean of f)"} <= set(report)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["a.csv", "a.nvdb"], "a.nvdb: a grid cannot be one of several inputs"),
        (["a.nvdb", "--where", "z > 0"], "a.nvdb: is a grid, and --where is for point files"),
        (["a.csv", "a.csv", "--list", "tiles"], "--list and --grid are for grids"),
    ],
)
def test_grids_and_points_do_not_mix(cli_here, tmp_path, arguments, said):
    save(own("index"), tmp_path / "a.nvdb")
    (tmp_path / "a.csv").write_text("1,2,3\n")
    done = cli_here("stats", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (2, b"", 1)
    assert said in done.stderr.decode()
