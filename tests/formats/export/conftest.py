import pytest

from vdbtool.jobs.export import Options, export


@pytest.fixture
def exported(tmp_path):
    """Exports a grid, and gives the file's path."""

    def run(grid, format, **options):
        path = tmp_path / f"out.{format}"
        export(grid, path, Options(format, **options))
        return path

    return run
