"""Real Dask clusters, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from vdbtool.errors import VdbtoolError

distributed = pytest.importorskip("distributed", reason="needs Dask (the cluster extra)")
pytestmark = pytest.mark.filterwarnings("ignore:.*not finite")


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A running cluster of two worker processes, as ``--scheduler`` would find it."""
    folder = str(tmp_path_factory.mktemp("dask"))
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": folder}
    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0}
    with distributed.LocalCluster(**where, **workers) as cluster:
        yield cluster.scheduler_address


def test_local_workers_admit_only_those_with_their_key(tmp_path):
    from vdbtool.jobs.out_of_core.cluster import local_cluster

    with local_cluster(["cpu"], str(tmp_path)) as cluster, distributed.Client(cluster) as own:
        assert own.submit(abs, -2).result() == 2
        [(worker, about)] = own.scheduler_info()["workers"].items()
        address = cluster.scheduler_address
        assert {place[:6] for place in (address, worker, about["nanny"])} == {"tls://"}
        with pytest.raises(OSError):
            distributed.Client(address.replace("tls", "tcp"), timeout=1)
        with pytest.raises(OSError):
            distributed.Client(address, security=distributed.Security.temporary(), timeout=1)


@pytest.mark.parametrize(
    "options",
    [
        {"voxel_size": 1.0, "encoding": "id"},
        {"voxel_size": 1.0, "channels": ["heat:sum", "label", "count"], "codec": "zip"},
        {"voxel_size": 1.0, "channels": ["color,heat:std", "z:p95"]},
        {"voxel_size": 1.0, "thin": "nearest"},
        {"type": "float", "resolution": 50},
    ],
    ids=str,
)
def test_the_same_bytes(build, survey, scheduler, options):
    found, report = build(survey, scheduler=scheduler, limit=10**6, **options)
    assert report.workers == 2 and report.parts > 1
    assert found == build(survey, **options)[0]


def test_workers_choose_and_place_their_points(build, survey, scheduler):
    poses = [[n, 1, 2, 3 * n, 0, 0, 0.6, 0.8] for n in range(3)]
    select = {"poses": poses, "where": "heat > 0", "crop": "-9,-9,9,9"}
    found, report = build(survey, 1.0, scheduler=scheduler, limit=10**6, select=select)
    expected, whole = build(survey, 1.0, select=select)
    assert found == expected and report.filtered == whole.filtered > 0


def test_workers_build_a_grid_for_each_file(cli, build, survey, scheduler, tmp_path):
    done = cli("build", *survey, "missing.ply", "-s", 1, "--each", "--scheduler", scheduler)
    assert done.returncode == 1
    assert b"missing.ply: No such file" in done.stderr and b"2.ply: dropped 8" in done.stderr
    for number, path in enumerate(survey):
        assert (tmp_path / f"{number}.nvdb").read_bytes() == build([path], 1.0)[0]


def test_a_workers_fault_names_the_file(build, survey, scheduler, tmp_path):
    (bad := tmp_path / "bad.txt").write_text("1 2 3\n" * 20_000 + "1 2\n")
    with pytest.raises(VdbtoolError, match=r"bad\.txt: line 20,?001"):
        build([*survey, bad], 1.0, type="index", scheduler=scheduler)
    assert [*tmp_path.iterdir()] == [bad]


def test_workers_sort_scattered_points_and_widen_a_column(build, scheduler, tmp_path):
    rows = np.random.default_rng(0).integers(900, size=(120_000, 2)).tolist()
    text = "x,y,z,label\n" + "".join(f"{x},{y},1,{x % 3}\n" for x, y in rows) + "1,1,1,\n"
    (path := tmp_path / "a.csv").write_text(text)
    assert build([path], 1.0, scheduler=scheduler, limit=4 * 10**6)[0] == build([path], 1.0)[0]


def test_only_local_workers_need_cryptography(cli, survey, scheduler, tmp_path):
    (tmp_path / "cryptography.py").write_text("raise ImportError")  # found before the real one
    assert cli("build", survey[0], "-s", 1, "--scheduler", scheduler).returncode == 0
    refused = cli("build", survey[0], "-s", 1, "--workers", 1)
    assert (refused.returncode, refused.stderr.count(b"\n")) == (1, 1)
    assert b"needs cryptography" in refused.stderr


def test_no_scheduler(build, survey):
    impatient = pytest.importorskip("dask").config.set(
        {"distributed.comm.timeouts.connect": "0.3s"}
    )
    with impatient, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(VdbtoolError, match="no Dask scheduler answers"):
            build(survey, 1.0, scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")


def test_killed_workers_change_nothing(build, survey, tmp_path):
    """One dies while it writes a run, and then one while it writes the output."""
    paths, output = survey * 8, tmp_path / "cluster.nvdb"
    command = [sys.executable, "-m", "vdbtool", "build", *paths, "-s", "1", "-o", output]
    options = ["--workers", "2", "--memory-limit", "2MB", "--device", "cpu", "--json", "-q"]
    with subprocess.Popen([*command, *options], stdout=-1, stderr=-1) as child:
        job = psutil.Process(child.pid)
        first = _kill_a_worker_that_writes(job, ".spill" + os.sep)
        family = [job, *job.children(recursive=True)]
        hosts = {c.laddr.ip for p in family for c in _connections(p) if c.status == "LISTEN"}
        second = _kill_a_worker_that_writes(job, ".part")
        report, errors = child.communicate()
    assert (child.returncode, errors, hosts) == (0, b"", {"127.0.0.1"})
    assert first != second and json.loads(report)["workers"] == 2
    assert output.read_bytes() == build(paths, 1.0)[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cluster.nvdb", "out.nvdb"]
    assert not psutil.wait_procs(family, timeout=10)[1]


def _connections(process):
    try:
        return process.connections() if psutil.version_info < (6,) else process.net_connections()
    except psutil.Error:
        return []


def _kill_a_worker_that_writes(job, mark):
    deadline = time.monotonic() + 120
    while job.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
        for worker in job.children() * 200:  # a file is open only briefly, and psutil is slow
            with suppress(psutil.Error, OSError), os.scandir(f"/proc/{worker.pid}/fd") as files:
                paths = map(os.readlink, files)
                if any(mark in path and "dask" not in path.partition(mark)[2] for path in paths):
                    worker.send_signal(signal.SIGKILL)
                    return worker.pid
    pytest.fail(f"no worker was caught writing to {mark}")


@pytest.mark.gpu
def test_a_worker_takes_a_gpu(build, survey):
    found, report = build(survey, 1.0, workers=1, device="cuda", limit=10**6)
    assert report.parts > 1 and found == build(survey, 1.0)[0]
