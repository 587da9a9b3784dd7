"""Signals, closed streams, and outputs that cannot be written: one line, and nothing lost."""

import gzip
import os
import resource
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pytest

import vdbtool
from vdbtool.grid.layout import FILE_RECORD

ROOT = Path(__file__).parents[2]
ENV = {**os.environ, "VDBTOOL_DEVICE": "cpu"}
ENV["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), ENV.get("PYTHONPATH")]))
ENV["PYTHONDONTWRITEBYTECODE"] = "1"  # under a limit on file sizes, it would be cut short


@pytest.fixture
def shell(tmp_path, samples):
    """Runs a line in a folder with ``a.ply`` and its grid, ``a.nvdb``."""
    (tmp_path / "a.ply").symlink_to(samples / "knot.ply")
    vdbtool.build(vdbtool.read_points(samples / "knot.ply"), 0.02).save(tmp_path / "a.nvdb")

    def run(line, **settings):
        line = line.replace("vdbtool", f"{sys.executable} -m vdbtool")
        return subprocess.run(
            line, shell=True, capture_output=True, cwd=tmp_path, env=ENV, **settings
        )

    return run


def one_line(done, words, code=1):
    assert (done.returncode, done.stderr.count(b"\n")) == (code, 1), done.stderr
    assert words in done.stderr.decode()


@pytest.mark.parametrize("streams", ["2>&-", ">&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_a_build_needs_none_of_the_streams(shell, tmp_path, streams):
    assert shell(f"vdbtool build a.ply -s 0.02 -v -o b.nvdb {streams}").returncode == 0
    assert (tmp_path / "b.nvdb").read_bytes() == (tmp_path / "a.nvdb").read_bytes()


@pytest.mark.parametrize("command", ["stats a.nvdb", "export a.nvdb", "probe a.nvdb 0,0,0", "-h"])
def test_a_result_for_a_closed_or_full_stdout_is_an_error(shell, command):
    one_line(shell(f"vdbtool {command} >&-"), "stdout")
    one_line(shell(f"vdbtool {command} >/dev/full"), "No space")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/dev/fd/3 3>&1"])
def test_an_open_file_is_appended_to(shell, tmp_path, name):
    (tmp_path / "log").write_bytes(b"before")
    assert shell(f"vdbtool build a.ply -s 0.02 --memory-limit 1MB >>log -o {name}").returncode == 0
    assert (tmp_path / "log").read_bytes() == b"before" + (tmp_path / "a.nvdb").read_bytes()


@pytest.mark.parametrize(
    ("output", "words"),
    [("a.nvdb", "is read-only"), ("/proc/a.nvdb", "cannot write"), ("n" * 300, "too long")],
)
def test_an_output_that_cannot_be_written_is_reported_first(shell, tmp_path, output, words):
    (tmp_path / "a.nvdb").chmod(0o444)
    (tmp_path / "bad.xyz").write_text("no points")
    before = (tmp_path / "a.nvdb").read_bytes()
    one_line(shell(f"vdbtool build bad.xyz -o {output}"), words)
    with pytest.raises(vdbtool.VdbtoolError, match="read-only"):
        vdbtool.build([[1, 2, 3]], 1).save(tmp_path / "a.nvdb")
    assert (tmp_path / "a.nvdb").read_bytes() == before


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("cat a.nvdb | TMPDIR=$PWD/full vdbtool stats -", "full: cannot write temporary"),
        *(
            (f"TMPDIR=$PWD/full vdbtool export a.nvdb --format {f}", "full: cannot write temporary")
            for f in ("npz", "laz")
        ),
        ("vdbtool export a.nvdb -o a.laz", "a.laz: cannot write"),
    ],
)
def test_the_folder_that_is_full_is_the_one_named(shell, tmp_path, line, named):
    (tmp_path / "full").mkdir()
    done = shell(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
    one_line(done, named)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.nvdb", "a.ply", "full"]


def interrupted(arguments, is_time, folder):
    command = [sys.executable, "-m", "vdbtool", *arguments]
    heeds = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stdin=-1, stderr=-1, cwd=folder, env=ENV, **heeds) as child:
        while not is_time(child.pid):
            assert child.poll() is None
            time.sleep(0.001)
        child.send_signal(signal.SIGINT)
        return subprocess.CompletedProcess(command, child.wait(), b"", child.stderr.read())


@pytest.mark.parametrize("library", ["_ctypes", "_multiarray_umath"])
def test_ctrl_c_while_starting(tmp_path, library):
    def is_loading(pid):
        return library in Path(f"/proc/{pid}/maps").read_text()

    one_line(interrupted(["build", "-"], is_loading, tmp_path), "stopped by SIGINT", 130)


def test_ctrl_c_in_a_laz_export(tmp_path):
    vdbtool.build(np.random.default_rng(0).random((2_000_000, 3)), 0.005).save(tmp_path / "a.nvdb")

    def is_writing(_):
        return any(
            entry.name.endswith(".part") and size_of(entry) > 1e5 for entry in tmp_path.iterdir()
        )

    done = interrupted(["export", "a.nvdb", "-o", "a.laz"], is_writing, tmp_path)
    one_line(done, "stopped by SIGINT", 130)
    assert os.listdir(tmp_path) == ["a.nvdb"]


def size_of(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


@pytest.mark.parametrize("command", ["render --size 400x300", "slice"])
def test_the_widest_range(shell, command):
    done = shell(f"vdbtool {command} a.nvdb --color height --range -1e308,1e308 -o a.png")
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("command", ["stats", "validate"])
def test_what_is_no_grid_is_refused_before_it_is_inflated(shell, tmp_path, command):
    """Each ends early, which only a reader that went on would find."""
    (tmp_path / "b.nvdb.gz").write_bytes(gzip.compress(bytes(1 << 26), 1)[:-100])
    one_line(shell(f"vdbtool {command} b.nvdb.gz"), "not a NanoVDB file")
    vdbtool.load(tmp_path / "a.nvdb").save(tmp_path / "b.nvdb", codec="zip")
    start = (tmp_path / "b.nvdb").read_bytes()[: 16 + FILE_RECORD.itemsize + len("points\0")]
    zeros = zlib.compress(bytes(1 << 26), 1)[:-100]
    (tmp_path / "b.nvdb").write_bytes(start + len(zeros).to_bytes(8, "little") + zeros)
    one_line(shell(f"vdbtool {command} b.nvdb"), "does not begin as a grid")
