"""What makes a command start and end quickly changes nothing else."""

import subprocess
import sys

import pytest

from tests.formats.clouds import files


@pytest.mark.parametrize("code", [None, 4326])
def test_las_loads_pyproj_only_to_judge_a_coordinate_system(cli, tmp_path, code):
    prepare = code and files.geo_keys({2048: code})
    (tmp_path / "a.las").write_bytes(files.las(version="1.2", point_format=0, prepare=prepare))
    done = cli("build", "a.las", "-s", 1, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and b"xopen" not in done.stderr
    assert (b"pyproj.crs" in done.stderr) == (b"are degrees" in done.stderr) == bool(code)


def test_exit_handlers_run_and_the_exit_code_is_kept():
    script = """
import atexit, vdbtool.cli.app, vdbtool.cli.main
def run(*_, **__):
    atexit.register(print, "cleaned up", end="")
    return 3
vdbtool.cli.app.run = run
vdbtool.cli.main.main()"""
    done = subprocess.run([sys.executable, "-E", "-c", script], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (3, b"cleaned up", b"")
