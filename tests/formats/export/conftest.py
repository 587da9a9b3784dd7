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
