import pytest

from vdbtool.errors import VdbtoolError
from vdbtool.formats.clouds.folders import find_clouds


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
