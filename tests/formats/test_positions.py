"""Coordinates as people type and save them."""

import gzip
import io
import re

import pytest

from vdbtool.errors import VdbtoolError
from vdbtool.formats.text.positions import read_coordinates

ROWS = [[1, -2, 3.5], [40, 5e3, -0.25]]
CLEAN = "1 -2 3.5\n40 5e3 -0.25\n"


class Trickle(io.RawIOBase):
    """A pipe that gives a few bytes at a time."""

    def __init__(self, content, step):
        self.file, self.step = io.BytesIO(content), step

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.file.readinto(memoryview(buffer)[: self.step])


def batches(content, step=1 << 20, world=False):
    raw = Trickle(content if isinstance(content, bytes) else content.encode(), step)
    return read_coordinates(io.BufferedReader(raw), "stdin", world)


def read(content, **options):
    return [row for batch in batches(content, **options) for row in batch.positions.tolist()]


@pytest.mark.parametrize("step", [3, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "1,-2,3.5\r\n40\t5e3\t-0.25",
        "1, -2, 3.5\r40, 5e3, -.25\r",
        "# a comment\n\n  +1  -2  3.5  # another\n// a third\n,,\n40 5e3 -0.25\n\n",
        "i j k\n" + CLEAN,
        "a b c\n" + CLEAN,
        "Survey 2 export\n\nX (m),Y (m),Z (m)\n" + CLEAN,
        '"x","y","z"\n"1","-2","3.5"\n"40","5e3","-0.25"\n',
        "x;y;z\n1;-2;3,5\n40;5e3;-0,25\n",
        "name,z,x,y\nwell,3.5,1,-2\nmast,-0.25,40,5e3\n",
        ",x,y,z\n0,1,-2,3.5\n1,40,5e3,-0.25\n",
        "[1, \u22122, 3.5]\n(40, 5e3, -0.25)\n",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode()),
    ],
    ids=lambda content: ascii(content)[:24] if isinstance(content, str) else content[:2].hex(),
)
def test_spellings(content, step):
    assert read(content, step=step) == ROWS


def test_world_chooses_between_two_sets_of_columns():
    text = "i j k x y z\n1 2 3 4 5 6\n"
    assert (read(text), read(text, world=True)) == ([[1, 2, 3]], [[4, 5, 6]])


@pytest.mark.parametrize("text", ["", "\n# nothing\n", "i j k\n"])
def test_no_rows(text):
    assert read(text) == []


@pytest.mark.parametrize("step", [5, 1 << 20])
@pytest.mark.parametrize(
    "line", ["1 2", "1 2 3 4", "1 two 3", "i j k", "1,5 2,5 3,5", "1,,3", "(1),2,(3)", "#N/A,2,3"]
)
def test_a_bad_line_is_named_after_the_rows_before_it(line, step):
    rows = []
    with pytest.raises(
        VdbtoolError, match=f"stdin: line 103: expected three numbers, found '{re.escape(line)}'"
    ):
        for batch in batches("# start\n\n" + CLEAN * 50 + f"{line}\n" + CLEAN * 9 + "x\n", step):
            rows += batch.positions.tolist()
    assert rows == ROWS * 50


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x 2 3\n1 2 3\n", "line 1: expected three numbers"),
        ("\nhello\n", "line 2: expected three numbers"),
        ("x,y,z,w\n1,2,3\n", "line 2: expected the header's 4 columns"),
        ("1 2 3\n" + "1" * 70_000, "line 2: longer than"),
        (b"ply\nformat binary", "--from -"),
        (gzip.compress(CLEAN.encode())[:-6], "damaged gzip"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_faults(content, cause):
    with pytest.raises(VdbtoolError, match=cause):
        read(content)


def test_a_row_knows_its_line():
    [batch] = batches("x y z\n\n1 2 3\n# skip\n4 5 6\n")
    assert [batch.line_of(row) for row in (0, 1)] == [3, 5]
