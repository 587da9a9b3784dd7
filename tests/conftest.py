"""Fixtures for every test: devices, outside data and tools, and the real command."""

import logging
import os
import shutil
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from vdbtool.kernels.device import gpu_problem, select

ROOT = Path(__file__).parent.parent
NO_GPU, NO_DATA = "needs a GPU", "needs the outside test data"
EXCUSES = NO_GPU, NO_DATA, "needs a library that CI leaves out"  # PyTorch and JAX, for their size

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a skip that has no excuse")


def pytest_configure():
    if os.environ.get("VDBTOOL_TEST_NO_POOL"):  # each array its own allocation, for a sanitizer
        import cupy

        cupy.cuda.set_allocator(None)


def pytest_make_parametrize_id(val, argname):
    """Parallel workers must agree on each test's name, and a file's bytes may hold the time."""
    return argname if isinstance(val, bytes) else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and gpu_problem():
        pytest.skip(f"{NO_GPU}: {gpu_problem()}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector.config)


def _forbid_skip(report, config):
    excused = report.skipped and any(why in str(report.longrepr) for why in EXCUSES)
    if report.skipped and config.getoption("--no-skips") and not excused:
        report.outcome, report.longrepr = "failed", f"may not skip: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    reasons = (report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in Counter(reasons).items():
        terminalreporter.write_line(f"{count} skipped: {reason.removeprefix('Skipped: ')}")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test once on each back end."""
    return request.param


@pytest.fixture
def backend(device):
    return select(device)


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data: the dragon, NanoVDB's own grids and real point files."""
    folder = Path(os.environ.get("VDBTOOL_TEST_DATA", ROOT.parent / "shared"))
    if not (folder / "grids").is_dir():
        pytest.skip(f"{NO_DATA} in ../shared or $VDBTOOL_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def samples():
    return ROOT / "samples"


@pytest.fixture(scope="session")
def tool():
    """Gives the path of an outside program, or skips."""
    return lambda name, package: shutil.which(name) or pytest.skip(f"needs {name} ({package})")


@pytest.fixture(scope="session")
def warp():
    module = pytest.importorskip("warp", reason="needs Warp (warp-lang)")
    module.init()
    return module


@pytest.fixture
def cli(tmp_path):
    """Runs ``vdbtool`` in ``tmp_path``, on the CPU unless told otherwise. Output is bytes."""

    def run(*args, stdin=b"", env=None):
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        return subprocess.run(
            [sys.executable, "-m", "vdbtool", *map(str, args)],
            input=stdin,
            capture_output=True,
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": path, "VDBTOOL_DEVICE": "cpu", **(env or {})},
            timeout=300,
        )

    return run


@pytest.fixture
def cli_here(tmp_path, monkeypatch, capfdbinary):
    """Like ``cli``, but in this process, which saves the imports. It takes no stdin."""
    from vdbtool.cli import app, console

    def run(*args):
        capfdbinary.readouterr()
        with warnings.catch_warnings():
            code = app.run(list(map(str, args)))
        console._said.clear()
        return subprocess.CompletedProcess(args, code, *capfdbinary.readouterr())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VDBTOOL_DEVICE", "cpu")
    for setting in ("handlers", "propagate"):  # a command changes them
        monkeypatch.setattr(console.log, setting, getattr(console.log, setting))
    yield run
    console.log.setLevel(logging.NOTSET)
