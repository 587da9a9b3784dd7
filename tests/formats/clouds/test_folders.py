import os

import pytest

from vdbtool.errors import VdbtoolError, VdbtoolWarning
from vdbtool.formats.clouds.folders import find_clouds
from vdbtool.formats.clouds.options import read_options


def test_folders_expand_in_order_and_other_paths_stay(tmp_path):
    found = ["a.LAZ", "b/c.ply.gz", "d.xyz"]
    for name in [*reversed(found), "notes.md", "._d.xyz", ".cache/e.ply", "f.gz"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    expected = ["-", *(str(tmp_path / name) for name in found), "missing.dat"]
    assert find_clouds(["-", tmp_path, "missing.dat"]) == expected


def test_a_folder_without_point_files_is_an_error(tmp_path):
    with pytest.raises(VdbtoolError, match="no point files in this folder"):
        find_clouds([tmp_path])


def make(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def found_in(folder, **options):
    return [
        os.path.relpath(path, folder) for path in find_clouds([folder], read_options(**options))
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("README.txt", "Scanned 2024 05 01\n1 2 3\n"),
        ("about.txt", "Scans of the yard.\nAsk the office.\n"),
        ("oxts/data/0.txt", "49.0 8.4 112.8 0.1\n"),
        ("camera_poses.npy", ""),
        ("00.txt", "0 -1 0 5 1 0 0 6 0 0 1 7\n" * 2),
        ("frame.txt", "1 0 0 5\n0 1 0 6\n0 0 1 7\n0 0 0 1\n"),
        ("rig.txt", "P0: 700 0 600 0\nTr: 1 0 0 0\n"),
        ("K.txt", "525 0 320\n0 525 240\n0 0 1\n"),
        ("run.txt", "# t x y z q\n1.5 1 2 3 0 0 0 1\n1.6 1 2 3 0 0 0.6 0.8\n"),
        ("lens.txt", "525 0 320 0\n0 525 240 0\n0 0 1 0\n0 0 0 1\n"),
        ("R.txt", "0 -1 0\n1 0 0\n0 0 1\n"),
        ("notes.txt", "We moved the origin to\n500000 4000000 0\n"),
        ("model.obj", "v 1 2 3\n"),
    ],
)
def test_side_files_are_skipped_and_named_unless_included(tmp_path, name, text):
    points = {
        "a.txt": "1 2 3\n",
        "license_plate.txt": "1 2 3\n",
        "pose_1.txt": "x y z\n",
        "times_square.csv": "1,2,3\n1,2\n",
    }
    make(tmp_path, {**points, name: text})
    with pytest.warns(VdbtoolWarning, match=f"points: {name}; .*include="):
        assert found_in(tmp_path) == [*points]
    assert found_in(tmp_path, include=[name, "a.*"]) == sorted([name, "a.txt"])


def test_links_are_followed_once_and_a_pipe_is_passed_over(tmp_path):
    make(tmp_path, {"top/run/a.ply": "", "elsewhere/b.xyz.zst": ""})
    for link, target in {"latest": "run", "more": "../elsewhere", "run/up": ".."}.items():
        (tmp_path / "top" / link).symlink_to(target)
    os.mkfifo(tmp_path / "top/live.txt")
    with pytest.warns(VdbtoolWarning, match="live.txt: skipped a pipe"):
        assert found_in(tmp_path / "top") == ["more/b.xyz.zst", "run/a.ply"]
