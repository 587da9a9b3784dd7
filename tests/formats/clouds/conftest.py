import pytest

from tests.formats.clouds.files import read_path
from vdbtool.cli.console import with_flags
from vdbtool.errors import VdbtoolError


@pytest.fixture
def read(tmp_path):
    """Saves bytes or text as a file, and reads its points."""

    def run(content, name="cloud", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(path, **options)

    return run


@pytest.fixture
def refusal(read, tmp_path):
    """The command's one line for a file that is refused, after the name that begins it."""

    def run(content, name="cloud", **options):
        with pytest.raises(VdbtoolError) as caught:
            read(content, name, **options)
        path, message = str(caught.value).split(": ", 1)
        assert path == str(tmp_path / name)
        assert message.isprintable()
        return with_flags(message)

    return run
