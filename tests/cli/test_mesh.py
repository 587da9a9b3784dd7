"""``vdbtool mesh``, and its files as trimesh reads them."""

import io
import json
import struct

import numpy as np
import pytest
from plyfile import PlyData

import vdbtool
from tests.grids import build, cloud, own, save, with_channels
from vdbtool.formats.meshes import glb, stl
from vdbtool.jobs.mesh import FORMATS
from vdbtool.ops.sphere import make_sphere

FAR = np.array([512_345.0, 5_412_345.0, 400.0])
each_format = pytest.mark.parametrize("ending", FORMATS)


@pytest.fixture(scope="module")
def read():
    trimesh = pytest.importorskip("trimesh", reason="needs trimesh (the test extra)")

    def load(path, process=False):
        scene = trimesh.load_scene(path, process=process, maintain_order=True)
        [mesh] = scene.geometry.values()
        return mesh

    return load


@pytest.fixture
def mesh_of(cli_here, tmp_path):
    """Runs the command on a grid, and gives its outcome and the path of its output."""

    def run(grid, name, *options):
        done = cli_here("mesh", save(grid, tmp_path / "in.nvdb"), "-o", name, *options)
        assert (tmp_path / name).exists() == (done.returncode == 0 and name != "-")
        return done, tmp_path / name

    return run


def far_grid():
    return build(cloud()[0] * 0.1 + FAR, 0.1, type="index")


@each_format
def test_a_sphere_is_read_back_whole(mesh_of, read, ending):
    """Its radius is a whole number of voxels, so some values are exactly 0."""
    grid = make_sphere(1.5, fog=False, voxel_size=0.125, center=(1, 0, -2))
    done, path = mesh_of(grid, f"ball.{ending}", "--json")
    mesh, ours = read(path, process=ending == "stl"), vdbtool.Grid(grid).mesh()
    report = json.loads(done.stdout)
    assert (report["vertices"], report["triangles"]) == (len(mesh.vertices), len(mesh.faces))
    assert np.allclose(report["bounds"], mesh.bounds) and report["iso"] == 0
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.euler_number == 2
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * 1.5**3, rel=0.01)
    assert mesh.area == pytest.approx(4 * np.pi * 1.5**2, rel=0.01)
    assert np.array_equal(np.float32(mesh.triangles), np.float32(ours.vertices[ours.triangles]))
    if ending == "stl":
        stored = np.frombuffer(path.read_bytes(), "(12,)<f4,<u2", offset=84)["f0"][:, :3]
        sides = np.diff(mesh.triangles, axis=1)
        across = np.cross(sides[:, 0], sides[:, 1])
        assert np.allclose(stored, across / np.linalg.norm(across, axis=1)[:, None], atol=1e-6)
    else:
        assert np.allclose(mesh.vertex_normals, ours.normals, rtol=0, atol=1e-5)


@pytest.mark.parametrize("ending", ["ply", "obj", "glb"])
@pytest.mark.parametrize("dtype, white", [("u1", 255), ("u2", 65_535), ("f4", 1)])
def test_colours(mesh_of, read, ending, dtype, white):
    levels = vdbtool.Grid(own("index")).channels["color"]
    grid = with_channels(own("index"), color=(levels * (white / 255)).astype(dtype))
    wanted = vdbtool.Grid(own("index")).mesh().channels["color"] / 255
    if ending == "glb":
        wanted = np.where(wanted > 0.04045, ((wanted + 0.055) / 1.055) ** 2.4, wanted / 12.92)
    colors = read(mesh_of(grid, f"a.{ending}")[1]).visual.vertex_colors[:, :3]
    assert np.abs(colors - 255 * wanted).max() < 0.51


def test_channels_are_on_the_vertices(mesh_of, read):
    grid = with_channels(own("index"), normal=vdbtool.Grid(own("index")).voxels().astype("f4"))
    options = "--channel", "intensity", "--channel", "normal"
    wanted = vdbtool.Grid(grid).mesh(channels=["intensity", "normal"]).channels
    done, path = mesh_of(grid, "a.ply", *options)
    rows = PlyData.read(path, known_list_len={"face": {"vertex_indices": 3}})["vertex"]
    assert b"'normal' is written as 'normal_2'" in done.stderr
    assert np.array_equal(rows["intensity"], wanted["intensity"])
    assert np.array_equal(rows["normal_2_1"], wanted["normal"][:, 1])
    attributes = read(mesh_of(grid, "a.glb", *options)[1]).vertex_attributes
    assert np.array_equal(attributes["_INTENSITY"].ravel(), wanted["intensity"])
    assert np.array_equal(attributes["_NORMAL"], wanted["normal"])


def test_glb_states_its_sizes_and_bounds(mesh_of):
    data = mesh_of(own("fog"), "-", "--format", "glb")[0].stdout
    magic, version, size, text_size, kind = struct.unpack_from("<4sIII4s", data)
    assert (magic, version, size, text_size % 4, kind) == (b"glTF", 2, len(data), 0, b"JSON")
    document = json.loads(data[20 : 20 + text_size])
    assert document["buffers"] == [{"byteLength": len(data) - 28 - text_size}]
    positions = document["accessors"][0]
    xyz = np.frombuffer(data, "3f4", positions["count"], 28 + text_size)
    assert [positions["min"], positions["max"]] == [xyz.min(0).tolist(), xyz.max(0).tolist()]


@each_format
def test_far_from_zero(mesh_of, read, ending):
    ours = vdbtool.Grid(far_grid()).mesh()
    done, path = mesh_of(far_grid(), f"far.{ending}")
    if ending in ("ply", "obj"):
        assert np.array_equal(read(path).vertices, ours.vertices)
    else:
        assert (
            done.returncode == 1 and b"5 voxels apart at 5,412,350; give --recenter" in done.stderr
        )
    done, path = mesh_of(far_grid(), f"near.{ending}", "--recenter", "--json")
    moved, center = read(path).triangles, json.loads(done.stdout)["center"]
    assert np.abs(moved).max() < 10 and f"moved by {-center[0]}," in done.stderr.decode()
    assert np.allclose(moved + center, ours.vertices[ours.triangles], rtol=0, atol=1e-6)


def test_y_up_turns_normals_and_vectors_too(mesh_of, read):
    grid = with_channels(own("index"), flow=vdbtool.Grid(own("index")).voxels().astype("f4"))
    ours, turn = vdbtool.Grid(grid).mesh(channels="flow"), [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
    mesh = read(mesh_of(grid, "a.glb", "--up", "y", "--channel", "flow")[1])
    assert np.array_equal(mesh.vertices, ours.vertices @ turn) and mesh.volume > 0
    assert np.array_equal(mesh.vertex_normals, ours.normals @ turn)
    assert np.array_equal(mesh.vertex_attributes["_FLOW"], ours.channels["flow"] @ turn)


def test_a_small_loss_of_precision_is_a_warning(mesh_of):
    done, _ = mesh_of(build([[0, 0, 0], [1e5, 0, 0]], type="index"), "a.stl", "--recenter")
    assert done.returncode == 0 and b"apart at 50,000.5; write PLY or OBJ" in done.stderr


def test_doubles_that_glb_rounds_are_a_warning(mesh_of):
    times = {"time": np.float64([3e8 + 5]), "even": np.float64([0.5])}
    grid = with_channels(build([[0, 0, 0]], type="index"), **times)
    done, _ = mesh_of(grid, "a.glb", "--channel", "time", "--channel", "even")
    assert done.returncode == 0 and done.stderr.count(b"warning") == 1
    assert b"change 'time' by up to 5; PLY keeps doubles" in done.stderr


def test_from_a_pipe_to_a_pipe(cli):
    grid = vdbtool.Grid(own("fog"))
    done = cli("mesh", "-", "--iso", "0.25", "--json", stdin=grid.to_bytes())
    assert json.loads(done.stderr)["iso"] == 0.25
    header = PlyData._parse_header(io.BytesIO(done.stdout))
    assert header["face"].count == len(grid.mesh(0.25).triangles)


@pytest.mark.parametrize(
    "kind, name, options, code, words",
    [
        ("fog", "a.fbx", "", 2, "a.fbx: cannot tell the format"),
        ("fog", "a.ply", "--format fbx", 2, "unknown format 'fbx'"),
        ("fog", "a.ply", "--iso nan", 2, "--iso must be a finite number"),
        ("fog", "a.ply", "--iso 7", 1, "its values do not cross 7"),
        ("index", "a.ply", "--iso 1", 1, "--iso needs a number in each voxel"),
        ("index", "a.obj", "--channel count", 2, "OBJ has no place for the channel 'count'"),
        ("index", "a.stl", "--channel color", 2, "STL has no place"),
        ("odd", "a.glb", "--channel wide", 1, "'wide' holds 5 numbers for each voxel"),
        ("odd", "a.glb", "--channel id", 1, "'id' holds 16777217, which GLB cannot"),
        ("odd", "a.glb", "--channel gap", 1, "'gap' holds nan, which GLB cannot"),
        ("empty", "a.ply", "", 1, "has no active voxels"),
    ],
)
def test_faults(mesh_of, kind, name, options, code, words):
    voxel = build([[0, 0, 0]], type="index")
    odd = {"wide": np.ones((1, 5)), "id": np.uint32([2**24 + 1]), "gap": np.float32([np.nan])}
    grids = {"odd": with_channels(voxel, **odd), "empty": vdbtool.Grid(voxel).erode()._buffer}
    done, _ = mesh_of(grids.get(kind) or own(kind), name, *options.split())
    assert done.returncode == code and done.stderr.count(b"\n") == 1
    assert words in done.stderr.decode()


def test_a_format_s_limit_is_an_error_with_the_size(mesh_of, monkeypatch):
    monkeypatch.setattr(glb, "MOST_BYTES", 500)
    monkeypatch.setattr(stl, "MOST_TRIANGLES", 7)
    voxel = build([[0, 0, 0]], type="index")
    assert b"8 triangles, and STL holds 7; write PLY" in mesh_of(voxel, "a.stl")[0].stderr
    assert b"B, and GLB holds 500 B; write PLY" in mesh_of(voxel, "a.glb")[0].stderr
