"""Choosing and placing the points of files, against the same done beforehand in plain NumPy."""

import io
import re
import warnings
from functools import partial

import numpy as np
import pytest

import vdbtool
from tests.formats.clouds import files
from tests.formats.clouds.test_scans import write_e57
from tests.helpers import column
from vdbtool.builder.selection import selection_of
from vdbtool.errors import UsageError, VdbtoolError, VdbtoolWarning
from vdbtool.jobs.inputs import Inputs

pytestmark = pytest.mark.filterwarnings("ignore:.*not finite")

QUARTER_TURN = np.array([[0, -1, 0, 10], [1, 0, 0, 0], [0, 0, 1, -0.5]])
SHIFTS = np.array([np.column_stack([np.eye(3), [n, -2 * n, 0.25]]) for n in range(3)])


def moved(xyz, matrix):
    return xyz.astype(np.float64) @ matrix[:, :3].T + matrix[:, 3]


def read(paths, backend, size=2**62, **select):
    """Positions and attributes on the host, and how many points were filtered."""
    with Inputs(paths, selection=selection_of(**select)) as inputs:
        parts = [*inputs.batches(inputs.attributes, backend, size)]
    assert max(map(len, parts)) <= size

    def joined(rows):
        return np.concatenate([vdbtool.arrays.to_host(rows(part)) for part in parts])

    columns = {name: joined(lambda p, n=name: p.attributes[n]) for name in inputs.attributes}
    return joined(lambda part: part.xyz), columns, inputs.filtered


def cautions(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("size", [2**62, 1500])
def test_the_order_is_pose_transform_crop_where(survey, backend, size):
    whole = vdbtool.read_points(survey)
    parts = np.split(whole.xyz, 3)
    xyz = moved(np.concatenate([*map(moved, parts, SHIFTS)]), QUARTER_TURN)
    normal, color = whole.attributes["normal"] @ QUARTER_TURN[:, :3].T, whole.attributes["color"]
    inside = ((xyz >= (0, -9, -2)) & (xyz <= (20, 9.5, 1.25))).all(axis=1)
    passes = inside & (xyz[:, 0] > 3) & (normal[:, 0] < 1) & (color[:, 1] < 200)
    passes &= whole.xyz[:, 0] != 0.5
    kept = passes | ~np.isfinite(xyz).all(axis=1)

    select = dict(poses=SHIFTS, transform=QUARTER_TURN, crop="0,-9,-2,20,9.5,1.25")
    where = "x > 3 and nx < 1 and GREEN < 200 and own_x != 0.5"
    found, columns, filtered = read(survey, backend, size, where=where, **select)
    assert found.dtype == np.float64 and filtered == (~kept).sum() > 1000
    np.testing.assert_array_equal(found[np.isfinite(found).all(axis=1)], xyz[passes])
    np.testing.assert_allclose(columns.pop("normal"), normal[kept], rtol=1e-6)
    for name, rows in columns.items():
        assert rows.tobytes() == whole.attributes[name][kept].tobytes()


@pytest.mark.parametrize(
    "options",
    [
        {"voxel_size": (1.0, 2.0, 0.5), "channels": ["count", "normal", "z:max"]},
        {"voxel_size": (1.0, 2.0, 0.5), "encoding": "voxel16"},
        {"resolution": 30},
        {},
    ],
    ids=str,
)
def test_a_build_in_parts_is_the_same(same_in_parts, survey, device, options):
    select = {"poses": SHIFTS, "transform": "2 0 0 1  0 1 .3 0  0 0 -1 0", "where": "label != 1"}
    report = same_in_parts(survey, device=device, select=select, **options)
    assert (report.dropped, report.totals.points + report.filtered) == (24, 12_000 - 24)


def test_a_grid_is_that_of_the_chosen_points(build, survey, device, tmp_path):
    whole = vdbtool.read_points(survey)
    keep = whole.attributes["intensity"] > 50_000
    columns = {name: rows[keep] for name, rows in whole.attributes.items()}
    vdbtool.build(whole.xyz[keep], attributes=columns, device="cpu").save(tmp_path / "plain.nvdb")
    found, _ = build(survey, device=device, select={"where": "intensity > 5e4"})
    assert found == (tmp_path / "plain.nvdb").read_bytes()


def test_a_voxel_may_have_three_sizes(build, survey, device, tmp_path):
    _, report = build(survey, (0.5, 2.0, 0.25), type="index", origin=(1, 2, 3), device=device)
    grid, xyz = vdbtool.load(tmp_path / "out.nvdb"), vdbtool.read_points(survey).xyz
    xyz = xyz[np.isfinite(xyz).all(axis=1)]
    expected = np.unique(np.floor((xyz - (1, 2, 3.0)) / (0.5, 2, 0.25) + 0.5), axis=0)
    assert np.array_equal(np.unique(grid.voxels(), axis=0), expected)
    assert report.voxel_size == tuple(grid.stats()["voxel_size"]) == (0.5, 2, 0.25)
    assert grid.probe(xyz, world=True).active.all()


def test_ids_stay_rows_of_the_input(same_in_parts, survey, device, tmp_path):
    report = same_in_parts(survey, 1.0, device=device, encoding="id", select={"where": "label < 0"})
    whole, grid = vdbtool.read_points(survey), vdbtool.load(tmp_path / "out.nvdb")._buffer
    finite, labels = np.isfinite(whole.xyz).all(axis=1), whole.attributes["label"]
    assert sorted(column(grid, "id")) == np.flatnonzero(finite & (labels < 0)).tolist()
    assert np.array_equal(column(grid, "label"), labels[column(grid, "id")])
    assert (report.dropped, report.filtered) == (24, (finite & (labels >= 0)).sum())


def test_normals_stay_square_to_a_stretched_surface_and_keep_their_length(tmp_path, backend):
    normals = np.array([[3, 0, 4], [0, 0, 0], [0, -100, 0]], np.int8)
    (path := tmp_path / "a.ply").write_bytes(files.ply(files.vertices(np.eye(3), nx_ny_nz=normals)))
    _, columns, _ = read([path], backend, transform=np.diag([-9, 5, 16, 1]))
    assert columns["normal"].dtype == np.float32
    np.testing.assert_allclose(columns["normal"], [[-4, 0, 3], [0, 0, 0], [0, -100, 0]], atol=1e-6)


def test_nothing_chosen_is_an_empty_grid_and_a_warning(build, survey, device):
    with pytest.warns(VdbtoolWarning, match="none of 11,976 points is chosen"):
        _, report = build(survey, device=device, select={"crop": "500,500,600,600"})
    assert report.totals.voxels == 0


def test_an_unknown_name_lists_those_that_there_are(build, survey, write_ply, tmp_path):
    with pytest.raises(VdbtoolError, match=r"no name 'hot'; .* x, y, z, heat, .*green.*own_z"):
        build(survey, select={"where": "hot > 0"})
    bare = write_ply(tmp_path / "bare.ply", np.eye(3))
    with pytest.raises(VdbtoolError, match=r"bare\.ply: `where=`: no name 'heat'"):
        build([*survey, bare], type="index", select={"where": "heat > 0"})


@pytest.mark.parametrize("compress", [False, True])
def test_a_file_whose_box_misses_the_crop_is_not_read(tmp_path, backend, compress, monkeypatch):
    xyz = np.random.default_rng(0).integers(0, 80, (50, 3)) / 8
    paths = [tmp_path / f"{n}.las" for n in range(3)]
    for n, path in enumerate(paths):
        data = bytearray(files.las(xyz + np.array([20 * n, 0, 0]), compress=compress))
        data[179:227] = bytes(48) if n == 2 else data[179:227]  # a box that was never filled in
        path.write_bytes(data)
    opened, source = [], Inputs._source
    with Inputs(paths, selection=selection_of(crop="0,15,10,99", transform=QUARTER_TURN)) as inputs:
        monkeypatch.setattr(Inputs, "_source", lambda i, n: opened.append(n) or source(i, n))
        assert (len(inputs.read((), backend)), inputs.filtered, opened) == (100, 50, [1, 2])


def _cure(message):
    option, value = re.search(r"`(\w+)='(.*)'`", message).groups()
    return {option: value}


def _withheld(compress):
    xyz = np.arange(60.0).reshape(20, 3)
    return files.las(xyz, compress=compress, withheld=np.arange(20) % 4 == 0), 15


def _zeros():
    return files.ply(files.vertices(np.arange(20)[:, None] // 12 * np.ones(3))), 8


def _viewpoint():
    return files.pcd(files.vertices(np.eye(3))).replace(b"POI", b"VIEWPOINT 1 2 3 0 0 0 1\nPOI"), 3


@pytest.mark.parametrize(
    ("content", "select"),
    [
        (_withheld(False), {}),
        (_withheld(True), {}),
        (_withheld(True), {"crop": "-99,-99,99,99"}),
        (_withheld(False), {"transform": QUARTER_TURN}),
        (_zeros(), {}),
        (_zeros(), {"transform": QUARTER_TURN, "crop": "-99,-99,99,99"}),
        (_viewpoint(), {}),
    ],
    ids="las laz cropped moved zeros moved-zeros viewpoint".split(),
)
def test_a_warning_gives_the_option_that_cures_it(tmp_path, backend, content, select):
    (path := tmp_path / "scan").write_bytes(content[0])
    [message] = cautions(lambda: read([path], backend, **select))
    cured = select | _cure(message)
    assert cautions(lambda: read([path], backend, **cured)) == []
    assert len(read([path], backend, **cured)[0]) == content[1]


def test_so_does_that_of_an_e57_scan_s_zeros_when_it_is_moved_again(tmp_path, backend):
    scan = {f"cartesian{axis}": np.arange(20.0) // 12 for axis in "XYZ"}
    pose = {"rotation": np.array([1.0, 0, 0, 0]), "translation": np.array([1.0, 2, 3])}
    write_e57(path := tmp_path / "scan.e57", [(scan, pose)])
    [message] = cautions(lambda: read([path], backend, transform=QUARTER_TURN))
    assert len(read([path], backend, transform=QUARTER_TURN, **_cure(message))[0]) == 8


def test_so_does_the_warning_of_poses_in_a_folder(tmp_path, backend, write_ply):
    write_ply(tmp_path / "a.ply", np.zeros((1, 3)))
    np.savetxt(tmp_path / "poses.txt", [QUARTER_TURN.ravel()])
    [message] = cautions(lambda: read([tmp_path], backend))
    assert cautions(lambda: read([tmp_path], backend, **_cure(message))) == []
    assert read([tmp_path], backend, **_cure(message))[0].tolist() == [[10, 0, -0.5]]


def test_stored_poses_are_each_files_own(tmp_path, backend, write_ply):
    (posed := tmp_path / "a.pcd").write_bytes(_viewpoint()[0])
    plain = write_ply(tmp_path / "b.ply", np.eye(3, dtype="f4"))
    with pytest.warns(VdbtoolWarning, match=r"b\.ply: no pose is stored"):
        xyz, *_ = read([posed, plain], backend, poses="stored")
    assert xyz.tolist() == [[0, 2, 3], [1, 1, 3], [1, 2, 4], *np.eye(3).tolist()]
    posed.write_bytes(posed.read_bytes().replace(b" 0 0 0 1\n", b" 0 0 1\n"))
    with pytest.raises(VdbtoolError, match="VIEWPOINT must be seven numbers"):
        read([posed], backend, poses="stored")


def test_poses_must_match_the_files(survey):
    with pytest.raises(VdbtoolError, match="has 2 poses for 3 files"):
        Inputs(survey, selection=selection_of(poses=SHIFTS[:2]))
    with pytest.warns(VdbtoolWarning, match=r"so s10\.bin takes its own before s9\.bin"):
        Inputs(["s1.bin", "s10.bin", "s9.bin"], selection=selection_of(poses=SHIFTS))


def _saved(rows, **how):
    np.savetxt(text := io.StringIO(), rows, **how)
    return text.getvalue()


SQUARE = np.vstack([QUARTER_TURN, [0, 0, 0, 1]])
TUM = [1.5e9, 10, 0, -0.5, 0, 0, 0.7071, 0.7071]


@pytest.mark.parametrize(
    "text",
    [
        _saved([QUARTER_TURN.ravel()] * 2),
        _saved([SQUARE.ravel()] * 2, delimiter=",", newline="\r\n", fmt="%g") + "\n\n",
        _saved([TUM] * 2, header="timestamp tx ty tz qx qy qz qw"),
        "t;x;y;z;qx;qy;qz;qw\n" + _saved([TUM] * 2, delimiter=";").replace(".", ","),
    ],
    ids="kitti square tum spreadsheet".split(),
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_forms_of_a_pose_file(tmp_path, text, encoding):
    (path := tmp_path / "poses.txt").write_text(text, encoding)
    np.testing.assert_allclose(selection_of(poses=path).poses, [QUARTER_TURN] * 2, atol=1e-15)


@pytest.mark.parametrize(
    "text",
    [
        _saved(SQUARE),
        _saved([QUARTER_TURN.ravel()], delimiter=","),
        str(SQUARE),
        str(SQUARE.tolist()),
    ],
    ids="square line printed list".split(),
)
def test_the_forms_of_a_transform(tmp_path, text):
    (path := tmp_path / "matrix.txt").write_text(text)
    for given in (path, text):
        assert np.array_equal(selection_of(transform=given).transform, QUARTER_TURN)


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("poses", _saved(SQUARE), "line 1: has 4 numbers; give 12"),
        ("poses", _saved([TUM]) + "1 2 3\n", "line 2: has 3 numbers, and the first has 8"),
        ("poses", _saved([TUM[::-1]]), "line 1: its quaternion has length"),
        ("poses", _saved([TUM], header="t x y z qw qx qy qz"), "quaternions begin with w"),
        ("poses", _saved([TUM]) + "1 2 x 4 5 6 7 8\n", "line 2: 'x' is not a finite number"),
        ("poses", _saved([np.zeros(12)]), "singular"),
        ("poses", "\x93NUMPY\x01\0", "is not text"),
        ("transform", _saved(SQUARE.T), "the last row of the matrix is not 0 0 0 1"),
        ("transform", _saved(np.eye(3)), "not 9"),
        ("transform", _saved(np.arange(1, 13).reshape(3, 4) / 10), "singular"),
        ("transform", _saved([SQUARE.ravel()] * 2), "more numbers than one matrix"),
    ],
    ids=lambda value: re.sub(r"\W", "", value)[:12],
)
def test_a_bad_file_of_matrices_is_named_with_its_fault(tmp_path, option, text, message):
    (path := tmp_path / "bad.txt").write_text(text)
    with pytest.raises(VdbtoolError, match=rf"bad\.txt: .*{message}"):
        selection_of(**{option: path})


@pytest.mark.parametrize(
    "given", ["1,2,3", "1 " * 11 + "1e999", np.eye(4)[:, :3], [[1], [2, 3]]], ids=range(4)
)
def test_bad_numbers_are_a_usage_error(given):
    with pytest.raises(UsageError, match="`transform=`"):
        selection_of(transform=given)


def test_probe_answers_withheld_points_and_names_no_option_that_it_lacks(cli_here, tmp_path):
    (tmp_path / "scan.las").write_bytes(_withheld(False)[0])
    assert b"--where" in cli_here("build", "scan.las", "-s", 1).stderr
    done = cli_here("probe", "scan.nvdb", "--world", "--from", "scan.las", "--no-header")
    assert (done.stdout.count(b"true"), done.stderr) == (20, b"")


def test_a_size_for_each_axis_cures_the_warning_of_degrees():
    cloud = vdbtool.PointCloud(np.array([[9.0, 48, 400]]), crs="EPSG:4326")
    [message] = cautions(lambda: vdbtool.build(cloud, 1e-4))
    assert "a size for each axis" in message
    assert cautions(lambda: vdbtool.build(cloud, (1e-4, 1e-4, 10))) == []


def test_a_velocity_that_does_not_turn_is_named(tmp_path, backend):
    np.savez(path := tmp_path / "a.npz", xyz=np.eye(3), vx=np.ones(3), normal=np.eye(3))
    cloud = vdbtool.read_points(path)
    for work in (
        lambda matrix: read([path], backend, transform=matrix),
        lambda matrix: vdbtool.build(cloud, 1, channels="vx", transform=matrix),
    ):
        [message] = cautions(partial(work, QUARTER_TURN))
        assert message.endswith("and not vx")
        assert cautions(partial(work, SHIFTS[1])) == []
    assert cautions(lambda: vdbtool.build(cloud, 1, type="index", transform=QUARTER_TURN)) == []
