import os

import pytest

from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.output import check_output, open_output


def test_a_failed_write_leaves_the_older_file_and_nothing_else(tmp_path):
    path = tmp_path / "grid"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_output(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("grid", "old")]


def test_a_replacement_keeps_the_mode_and_goes_through_a_link(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    with open_output(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (
        True,
        "new",
        0o640,
    )


def test_a_full_disk_is_named():
    with pytest.raises(VdbtoolError, match="/dev/full: cannot write: No space"):  # noqa: SIM117
        with open_output("/dev/full") as file:
            file.write(b"data")


def test_an_input_is_not_an_output_under_another_name(tmp_path):
    (tmp_path / "scan").write_text("points")
    os.link(tmp_path / "scan", tmp_path / "alias")
    with pytest.raises(UsageError, match="also an input"):
        check_output(tmp_path / "alias", [tmp_path / "missing", tmp_path / "scan"])
