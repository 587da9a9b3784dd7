"""However a job ends early, the older output stays, nothing else does, and one line says why."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from vdbtool.errors import VdbtoolError
from vdbtool.progress import Progress

pytestmark = pytest.mark.filterwarnings("ignore:.*not finite")

OLDER = b"an older grid"


@pytest.fixture
def folder(tmp_path):
    """Holds the output, and is checked afterwards."""
    (folder := tmp_path / "out").mkdir()
    (folder / "grid").write_bytes(OLDER)
    yield folder
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"grid": OLDER}


def start(folder, *args, **how):
    command = [sys.executable, "-m", "vdbtool", "build", *args, "-o", folder / "grid"]
    options = ["-s", "1", "--device", "cpu", "--memory-limit", "1MB"]
    return subprocess.Popen([*command, *options], stderr=subprocess.PIPE, **how)


def wait_for(child, folder, pattern):
    deadline = time.monotonic() + 120
    while not any(folder.glob(pattern)):
        assert child.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("number", "pattern", "options"),
    [
        (signal.SIGINT, "*.spill/*", []),
        (signal.SIGTERM, "*.part", []),
        (signal.SIGINT, "*.spill/" + "?" * 16, ["--workers", "2"]),
    ],
    ids=["scanning", "filling", "on workers"],
)
def test_a_signal(folder, survey, number, pattern, options):
    if options:
        pytest.importorskip("distributed", reason="needs Dask (the cluster extra)")
    with start(folder, *survey * 10, *options, start_new_session=True) as child:
        wait_for(child, folder, pattern)
        os.killpg(child.pid, number)  # as a terminal does
        assert child.stderr.read().decode() == f"vdbtool: stopped by {number.name}\n"
    assert child.returncode == 128 + number


def test_a_signal_while_a_pipe_is_silent(folder, write_ply, tmp_path):
    cloud = write_ply(tmp_path / "a.ply", np.zeros((250_000, 3)))  # more than a reader looks ahead
    with start(folder, "-", stdin=subprocess.PIPE) as child:
        child.stdin.write(cloud.read_bytes()[:-1])
        child.stdin.flush()
        wait_for(child, folder, "*.spill/*")
        child.terminate()
        assert child.stderr.read() == b"vdbtool: stopped by SIGTERM\n"


@pytest.mark.parametrize(
    ("size", "message"), [(1000, "cannot write temporary files"), (10**6, "grid: cannot write")]
)
def test_a_limit_on_file_size(folder, survey, size, message, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # the limit would cut it short

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    with start(folder, *survey, preexec_fn=limit) as child:
        [line] = child.stderr.read().decode().splitlines()
    assert child.returncode == 1 and f"{message}: File too large" in line


@pytest.mark.parametrize(
    ("room", "message"), [(20_000, "temporary files: File too.*--temp-dir"), (10**6, "File too")]
)
def test_a_disk_that_fills(build, folder, survey, room, message):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(VdbtoolError, match=message):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
        try:
            build(survey, 1.0, limit=10**6, out=folder / "grid")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("free", "limit", "options", "message"),
    [
        (10**6, None, {"type": "index"}, r"grid: the grid would take 2\.45 MB"),
        (10**6, 10**6, {"type": "index"}, r"the grid would take (at least )?2\.4. MB"),
        (10**5, 10**6, {}, r"grid: the points would take 5.. kB"),
        (4 * 10**6, 10**6, {"checksum": True}, "the grid and a temporary copy would take"),
        (10**8, 10**6, {"voxel_size": 1e-4}, r"the grid would take at least \d+ MB"),
    ],
)
def test_a_grid_larger_than_the_disk(
    build, folder, survey, monkeypatch, free, limit, options, message
):
    usage = shutil.disk_usage(folder)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(VdbtoolError, match=f"{message}.*, and the disk has"):
        build(survey, limit=limit, out=folder / "grid", **{"voxel_size": 1.0, **options})


@pytest.mark.parametrize("fault", ["header", "body", "range"])
def test_one_bad_file_among_many(build, folder, write_ply, tmp_path, fault):
    xyz = np.random.default_rng(5).uniform(0, 50, (300, 3))
    good, bad = write_ply(tmp_path / "good.ply", xyz), tmp_path / "bad.txt"
    lines = {"header": "ply\nformat", "body": "1 2 3\n" * 20_000 + "1 2\n", "range": "1 2 1e12\n"}
    bad.write_text(lines[fault])
    with pytest.raises(VdbtoolError, match="z = 1e" if fault == "range" else r"bad\.txt: "):
        build([good] * 150 + [bad] + [good] * 50, 1.0, limit=10**6, out=folder / "grid")


def test_the_temporary_folder_is_the_one_asked_for(folder, survey, tmp_path):
    (spill := tmp_path / "spill").mkdir()
    with start(folder, *survey * 10, "--temp-dir", spill) as child:
        wait_for(child, spill, "*.spill/*")
        assert not any(folder.glob("*.spill"))
        child.terminate()
        child.stderr.read()
    assert not any(spill.iterdir())


@pytest.mark.parametrize("renames", [False, True])
@pytest.mark.parametrize("changed", [0, 5])
def test_an_input_that_changes_during_a_build_is_an_error(
    build, survey, tmp_path, renames, changed
):
    paths = [shutil.copy(survey[n % 3], tmp_path / f"{n}.ply") for n in range(6)]
    once = iter([survey[1]])

    def change(_):
        if other := next(once, None):
            shutil.copy(other, tmp_path / "new" if renames else paths[changed])
            os.replace(tmp_path / "new", paths[changed]) if renames else os.utime(
                paths[changed], (1, 1)
            )

    with pytest.raises(VdbtoolError, match=f"{changed}.ply: was replaced or rewritten"):
        build(paths, 1.0, limit=10**6, progress=Progress(change))
    assert sorted(tmp_path.iterdir()) == paths
