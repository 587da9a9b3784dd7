"""The public API. What a release offered must keep working, so these names may only be added to."""

import inspect

import numpy as np
import pytest

import vdbtool
from tests.helpers import scattered, write_ply, xyz_columns
from vdbtool.arrays import on_gpu, to_host

RELEASED = {
    "build": "points voxel_size * resolution points_per_voxel origin type encoding attributes "
    "channels sort sort_threshold name device",
    "load": "path * grid device",
    "read_points": "paths * columns device",
    "PointCloud": "xyz attributes crs",
    "Probe": "ijk active level value channels",
    "Grid.to": "self device",
    "Grid.stats": "self",
    "Grid.voxels": "self",
    "Grid.probe": "self positions * world sample border channels",
    "Grid.with_channel": "self name values",
    "Grid.save": "self path * codec checksum",
}


@pytest.mark.parametrize("name", RELEASED)
def test_released_arguments_are_still_taken(name):
    target = vdbtool
    for part in name.split("."):
        target = getattr(target, part)
    parameters = list(inspect.signature(target).parameters)
    positional, _, keywords = (text.split() for text in RELEASED[name].partition("*"))
    assert parameters[: len(positional)] == positional
    assert set(keywords) <= set(parameters)


def test_from_a_file_to_a_file_and_back(tmp_path, backend, device):
    xyz = scattered(500)
    path = write_ply(tmp_path / "a.ply", xyz_columns(xyz) | {"label": np.full(500, 7, "u1")})
    cloud = vdbtool.read_points(path, device=device)
    grid = vdbtool.build(cloud, 0.5, channels=["count", "label"], name="scan", device=device)
    assert (grid.name, grid.type, grid.device) == ("scan", "index", backend.name)
    grid.save(tmp_path / "a.nvdb", codec="zip")

    loaded = vdbtool.load(tmp_path / "a.nvdb", device=device)
    assert loaded.stats() == grid.stats()
    found = loaded.probe(cloud.xyz, world=True)
    assert on_gpu(found.value) == backend.is_gpu
    assert to_host(found.channels["label"]).tolist() == [7] * 500
    assert to_host(loaded.probe(loaded.voxels()).channels["count"]).sum() == 500


@pytest.mark.parametrize(
    ("name", "remedy"), [("a.vdb", "export"), ("a.PLY", "export"), ("a.nvdb.gz", "codec='zip'")]
)
def test_a_grid_is_not_saved_under_another_formats_name(tmp_path, name, remedy):
    with pytest.raises(vdbtool.VdbtoolError, match=remedy):
        vdbtool.build([[0, 0, 0]]).save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_path_is_not_points():
    with pytest.raises(vdbtool.VdbtoolError, match=r"read_points\('a.ply'\)"):
        vdbtool.build("a.ply")


def test_masked_values_are_left_out_and_a_column_is_a_scalar(device):
    heat = np.ma.masked_equal([[1.0], [-9999], [3]], -9999)
    options = {"attributes": {"heat": heat}, "channels": "heat", "device": device}
    found = vdbtool.build(np.zeros((3, 3)), 1, **options).probe([[0, 0, 0]])
    assert found.channels["heat"].tolist() == [2]
    with pytest.raises(vdbtool.VdbtoolError, match="masked integers"):
        vdbtool.build(np.zeros((3, 3)), 1, attributes={"heat": heat.astype(int)}, device=device)


@pytest.mark.gpu
def test_a_cupy_array_is_built_where_it_is(monkeypatch):
    import cupy

    monkeypatch.delenv("VDBTOOL_DEVICE", raising=False)
    strided = cupy.asarray(np.hstack([scattered(100)] * 2))[:, 3:]
    grid = vdbtool.build(strided, 0.5)
    assert grid.device == "cuda:0"
    assert grid.stats() == vdbtool.build(strided, 0.5, device="cpu").stats()


def test_thinning_keeps_a_point_in_each_voxel(device):
    grid = vdbtool.build([[0, 0, 0], [0.1, 0, 0], [5, 0, 0]], 1, thin="first", device=device)
    assert (grid.type, grid.channels["count"].tolist()) == ("points", [1, 1])


class TestChoosing:
    XYZ = np.random.default_rng(0).integers(-9, 9, (300, 3)).astype("f4")
    HEAT = np.arange(300, dtype="u2")
    TURN = np.array([[0, -1, 0, 2], [1, 0, 0, 0], [0, 0, 1, 0.5]])

    def expected(self, xyz):
        moved = xyz @ self.TURN[:, :3].T + self.TURN[:, 3]
        return moved, (abs(moved[:, :2]) <= 5).all(axis=1) & (self.HEAT % 3 == 0)

    def options(self, backend):
        given = dict(crop=[-5, -5, 5, 5], transform=backend.asarray(self.TURN))
        return dict(given, where="heat % 3 == 0", device=backend.name)

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize(
        "kind", [{}, {"channels": "z:max"}, {"thin": "nearest"}, {"encoding": "id"}]
    )
    def test_build(self, backend, kind):
        moved, kept = self.expected(self.XYZ)
        grid = vdbtool.build(
            self.XYZ, 2, attributes={"heat": self.HEAT}, **kind, **self.options(backend)
        )
        heat = {"heat": self.HEAT[kept]}
        plain = vdbtool.build(moved[kept], 2, attributes=heat, device="cpu", **kind)
        assert grid.voxels().tolist() == plain.voxels().tolist()
        assert "encoding" in kind or grid.to_bytes() == plain.to_bytes()

    def test_read_points(self, backend, tmp_path):
        columns = xyz_columns(self.XYZ) | {"heat": self.HEAT}
        paths = [write_ply(tmp_path / name, columns) for name in ("a.ply", "b.ply")]
        poses = [backend.asarray(np.eye(4) + np.eye(4, k=3) * shift) for shift in (0, 3)]
        cloud = vdbtool.read_points(paths, poses=poses, **self.options(backend))
        parts = [self.expected(self.XYZ + np.array([shift, 0, 0])) for shift in (0, 3)]
        assert cloud.xyz.tolist() == np.vstack([xyz[kept] for xyz, kept in parts]).tolist()


class TestWithChannel:
    @pytest.fixture
    def grid(self, device):
        xyz = np.column_stack([np.arange(256) - 100, np.zeros((256, 2))])
        return vdbtool.build(xyz, 1, channels="count", device=device)

    @pytest.mark.parametrize("dtype", "u1 i1 u2 i4 i8 u8 f4 f8".split())
    @pytest.mark.parametrize("shape", [(256,), (256, 3)])
    def test_values_read_back_exactly(self, grid, backend, tmp_path, dtype, shape):
        values = (np.arange(np.prod(shape)) % 256).reshape(shape).astype(dtype)
        grid.with_channel("mine", backend.asarray(values)).save(tmp_path / "a.nvdb")
        found = vdbtool.load(tmp_path / "a.nvdb").probe(to_host(grid.voxels())).channels
        assert found["mine"].dtype == dtype
        assert found["mine"].tolist() == values.tolist()
        assert found["count"].tolist() == [1] * 256

    def test_it_replaces_a_channel_and_can_set_the_background(self, grid):
        changed = grid.with_channel("count", np.arange(257.0) - 1)
        assert [channel["name"] for channel in changed.stats()["channels"]] == ["count"]
        assert changed.probe([[0, 9, 9], [-99, 0, 0]]).channels["count"].tolist() == [-1, 1]
        assert grid.probe([[-99, 0, 0]]).channels["count"].dtype == np.uint32

    def test_it_keeps_the_channels_of_another_writer(self, shared):
        theirs = vdbtool.load(shared / "grids" / "onindex_plain.nvdb")
        ours = theirs.with_channel("i", theirs.voxels()[:, 0])
        before, after = (grid.probe(theirs.voxels()).channels for grid in (theirs, ours))
        assert after["i"].tolist() == theirs.voxels()[:, 0].tolist()
        assert after["channel_1"].tolist() == before["channel_1"].tolist()

    def test_faults(self, grid):
        with pytest.raises(vdbtool.VdbtoolError, match="has 3 rows; give 256"):
            grid.with_channel("a", [1, 2, 3])
        with pytest.raises(vdbtool.VdbtoolError, match="only an index grid"):
            vdbtool.build([[0, 0, 0]]).with_channel("a", [1])


def test_a_loaded_grid_owns_its_bytes(tmp_path):
    path = tmp_path / "a.nvdb"
    vdbtool.build(np.eye(3), 1.0, device="cpu").save(path)
    grid = vdbtool.load(path)
    for content in (bytes(path.stat().st_size), b""):
        path.write_bytes(content)
        assert grid.voxels().tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]


def test_an_error_has_a_cause_and_a_remedy_in_pythons_words():
    with pytest.raises(vdbtool.VdbtoolError) as caught:
        vdbtool.build(np.eye(3), 1.0, device="cpu").probe([0.5, 0, 0])
    error = caught.value
    assert error.cause == "row 0: 0.5,0,0 is not a whole voxel"
    assert error.remedy.startswith("give `world=True`")
    assert str(error) == f"{error.cause}; {error.remedy}"
