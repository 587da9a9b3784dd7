import os

import pytest

from vdbtool.jobs.export import ExportOptions, export


@pytest.fixture
def exported(tmp_path, backend):
    """Exports a grid on each back end, and gives the file's path."""

    def run(grid, format, **options):
        path = tmp_path / f"out.{format}"
        export(grid, path, ExportOptions(format, **options), backend, lambda _: None)
        return path

    return run


@pytest.fixture
def use_cores(monkeypatch):
    """Has the process seem to have so many cores."""
    return lambda n: monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(n), raising=False)
