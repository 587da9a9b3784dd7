"""What ``load``, ``read_points`` and the commands make of ``.vdb`` files."""

import gzip
import json

import numpy as np
import pytest

import vdbtool
from tests.formats.vdb import files
from tests.formats.vdb.files import FRUSTUM, Stored, instance, points, vdb, volume
from vdbtool.bench.vdb_reading import measure_vdb_reading
from vdbtool.query.validate import validate

FOG = volume("fog", **{"class": "fog volume"})[0]
STRINGS = Stored("words", "Tree_string_5_4_3", b"?")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.vdb"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def described(result):
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("kind", "flags", "half"),
    [("float", flags, half) for flags in (0, 2, 3, 4, 6) for half in (False, True)]
    + [("double", 6, True), ("int32", 3, False), ("vec3s", 6, True), ("vec3i", 6, False)],
)
def test_every_mode_and_compression(kind, flags, half, saved):
    out_of_order = (4096, 0, 0), (-4096, 8192, 0)
    stored, ijk, values, active = volume("a", kind, flags, half, out_of_order)
    grid = vdbtool.load(saved(vdb(stored)))
    validate(grid._buffer)
    found = grid.probe(ijk)
    np.testing.assert_array_equal(found.value, values)
    np.testing.assert_array_equal(found.active, active)
    assert (grid.voxel_size, grid.crs) == ((0.5,) * 3, "EPSG:32610")


def test_a_grid_is_loaded_onto_a_device(device, saved):
    stored, _, _, active = volume()
    grid = vdbtool.load(saved(vdb(stored)), device=device)
    assert grid.device.startswith(device) and len(grid.voxels()) == active.sum()


def test_a_long_name_is_kept_and_a_class_that_nanovdb_forbids_is_not(saved):
    grid = vdbtool.load(saved(vdb(volume("é" * 300, "int32", **{"class": "level set"})[0])))
    validate(grid._buffer)
    assert (grid.name, grid.stats()["class"]) == ("é" * 300, "unknown")


@pytest.mark.parametrize("offsets", [True, False])
def test_grids_are_picked_by_name_and_then_by_number(offsets, saved):
    first = FOG._replace(name="fog\x1e0")
    grids = first, instance("fog\x1e1", first, 2), instance("0", first, 3), points()
    path = saved(vdb(*grids, offsets=offsets))
    for choice, size in {"1": 2, "fog[1]": 2, "fog[0]": 0.5, "0": 3, 0: 0.5, 2: 3}.items():
        assert vdbtool.load(path, grid=choice).voxel_size[0] == size
    assert vdbtool.load(path, grid="3").type == "points"
    with pytest.warns(vdbtool.VdbtoolWarning, match="the first of 2 grids named 'fog'"):
        assert vdbtool.load(path, grid="fog").voxel_size[0] == 0.5
    for choice in (None, "4", -1, "fog[2]", "1]"):
        with pytest.raises(vdbtool.VdbtoolError, match="or give its number, 0 to 3"):
            vdbtool.load(path, grid=choice)


def test_stats_names_what_it_cannot_read_and_describes_the_rest(cli_here, saved):
    saved(vdb(volume("cone", transform=FRUSTUM)[0], STRINGS, FOG))
    result = cli_here("stats", "a.vdb", "--json")
    assert result.returncode == 0 and result.stderr.count(b"\n") == 2
    assert [(g["name"], g["number"]) for g in described(result)["grids"]] == [("fog", 2)]
    cone, words = described(result)["unreadable"]
    assert (cone["name"], words["number"]) == ("cone", 1) and "frustum" in cone["error"]
    text = cli_here("stats", "a.vdb").stdout.decode()
    assert "[1] words: cannot be read" in text and "[2] fog: float, fog-volume (OpenVDB" in text
    assert cli_here("stats", "a.vdb", "--grid", "cone").returncode == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (vdb(FOG, FOG)[:-9], "grid 1 ('fog'): truncated"),
        (vdb(FOG, STRINGS, FOG, offsets=False), "so the 1 after it cannot be found"),
        (vdb(FOG, instance("b", FOG._replace(name="gone"))), "shares the tree of 'gone'"),
        (vdb(FOG, instance("b", FOG, 0)), "has no inverse"),
    ],
)
def test_damage_fails_stats_once_the_sound_grids_are_described(content, cause, cli_here, saved):
    result = cli_here("stats", saved(content), "--json")
    assert result.returncode == 1 and cause in result.stderr.decode()
    assert [grid["number"] for grid in described(result)["grids"]] == [0]


def test_commands_take_a_file_a_compressed_file_and_a_pipe(cli, cli_here, saved, tmp_path):
    wanted = vdbtool.load(saved(vdb(FOG))).to_bytes()
    saved(gzip.compress(vdb(FOG)), "a.vdb.gz")
    assert cli_here("export", "a.vdb.gz", "-o", "a.nvdb").returncode == 0
    assert (tmp_path / "a.nvdb").read_bytes() == wanted
    assert cli("dilate", "-", stdin=vdb(FOG)).stdout == cli_here("dilate", "a.nvdb").stdout != b""
    for command in ("validate", "probe 0,0,9", "stats --list leaves"):
        name, *rest = command.split()
        assert (
            cli_here(name, "a.vdb", *rest).stdout == cli_here(name, "a.nvdb", *rest).stdout != b""
        )


def test_our_own_export_opens(tmp_path):
    built = vdbtool.build(files.XYZ, voxel_size=0.25, type="float", device="cpu")
    built.export(tmp_path / "a.vdb")
    grid = vdbtool.load(tmp_path / "a.vdb")
    np.testing.assert_array_equal(grid.voxels(), built.voxels())
    np.testing.assert_array_equal(*(g.probe(built.voxels()).value for g in (grid, built)))


@pytest.mark.parametrize("storage", ["paged", "raw", "frames"])
def test_points_as_a_cloud_and_as_a_grid(storage, saved, tmp_path):
    path = saved(vdb(FOG, points(storage=storage)))
    grid = vdbtool.load(path, grid="points")
    validate(grid._buffer)
    grid.export(tmp_path / "a.npz")
    wanted = dict(color=files.COLORS, x_value=[-4, -4, -4, 5, 6], group_lit=[0, 1, 1, 0, 1])
    for cloud in map(vdbtool.read_points, (path, tmp_path / "a.npz")):
        np.testing.assert_array_equal(cloud.xyz, files.XYZ)
        np.testing.assert_equal(dict(cloud.attributes), wanted)


def test_several_point_grids_are_one_cloud(saved):
    unknown = {"P": files.ATTRIBUTES["P"], "Cd": ("vec3s", "new", files.COLORS)}
    with pytest.warns(vdbtool.VdbtoolWarning) as said:
        cloud = vdbtool.read_points(saved(vdb(points("a"), points("b", unknown))))
    np.testing.assert_array_equal(cloud.xyz, [*files.XYZ, *files.XYZ])
    assert "unknown type or a varying length: 'Cd'" in str(said[0].message)
    assert "took the points of 'a', 'b', and left out" in str(said[1].message)


def test_an_option_for_points_makes_a_cloud_of_a_point_grid(cli, cli_here, saved):
    saved(content := vdb(points()))
    assert described(cli_here("stats", "a.vdb", "--json"))["grids"][0]["points"] == 5
    piped = cli("stats", "-", "--where", "group_lit == 1", "--json", stdin=gzip.compress(content))
    assert described(piped)["cloud"]["points"] == 3
    assert cli_here("render", "a.vdb", "-s", "1", "--size", "32x32", "-o", "a.png").returncode == 0
    saved(vdb(FOG))
    assert b"is a grid" in cli_here("stats", "a.vdb", "--where", "z > 0").stderr
    assert b"a grid, not a point file" in cli_here("build", "a.vdb").stderr


def test_a_folder_gives_its_vdb_files_only_if_it_has_no_other_points(saved, tmp_path):
    saved(vdb(points()))
    assert len(vdbtool.read_points(tmp_path)) == 5
    saved(b"1 2 3\n4 5 6\n", "b.xyz")
    assert len(vdbtool.read_points(tmp_path)) == 2


def test_the_benchmark_runs(tmp_path):
    clock, cpu = measure_vdb_reading(1000, tmp_path, runs=1)
    assert "level set" in clock["case"] and "CPU" in cpu["case"] and not [*tmp_path.iterdir()]
