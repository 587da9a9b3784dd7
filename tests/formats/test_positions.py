"""Coordinates as people type and save them."""

import gzip
import io
import lzma
import re
from contextlib import ExitStack

import numpy as np
import pytest

import vdbtool
from vdbtool.errors import VdbtoolError, VdbtoolWarning
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.positions import read_positions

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
    return read_positions(Stream("stdin", io.BufferedReader(raw), ExitStack()), world)


def read(content, **options):
    return [row for batch in batches(content, **options) for row in batch.rows.tolist()]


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
        "1\t-2\t3,5\n40\t5e3\t-0,25\n",
        "1|-2|3.5\n40|5D3|-0.25\n",
        "Northing,Easting,Elevation\n-2,1,3.5\n5e3,40,-0.25\n",
        "# y x z\n-2 1 3.5\n5e3 40 -0.25\n",
        "name,x,y,z,a,b,c,d\nold well,1,-2,3.5,p,q,r,s\nmast#2,40,5e3,-0.25,p,q,r,s\n",
        lzma.compress(CLEAN.encode()),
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
            rows += batch.rows.tolist()
    assert rows == ROWS * 50


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x 2 3\n1 2 3\n", "line 1: expected three numbers"),
        ("\nhello\n", "line 2: expected three numbers"),
        ("x,y,z,w\n1,2,3\n", "line 2: expected the header's 4 columns"),
        ("1 2 3\n" + "1" * 70_000, "line 2 is longer than"),
        (b"ply\nformat binary", "from='-'"),
        (gzip.compress(CLEAN.encode())[:-6], "truncated"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_faults(content, cause):
    with pytest.raises(VdbtoolError, match=cause):
        read(content)


def test_a_row_knows_its_line():
    [batch] = batches("x y z\n\n1 2 3\n# skip\n4 5 6\n")
    assert [batch.number(row) for row in (0, 1)] == [3, 5]


@pytest.mark.parametrize(
    "text", ["1,5\t2,5\t3,5\n", "(1, 2, 3)\n", "Northing,Easting,Elevation\n1,2,3\n", "[1;2,5;3]\r"]
)
def test_a_file_and_a_pipe_agree(text, tmp_path):
    (tmp_path / "cloud.txt").write_text(text)
    assert read(text) == vdbtool.read_points(tmp_path / "cloud.txt").xyz.tolist()


def test_a_decimal_comma_stays_one():
    with pytest.raises(VdbtoolError, match="line 2: expected three"):
        read("1,0\t2\t3\n1,5\t2\n")


@pytest.mark.parametrize("row", ["{} {} {}", "({}, {}, {})", "{};{};{}", '"{}","{}","{}"'])
def test_many_rows_at_once_are_read_as_one_by_one(row):
    rows = (np.random.default_rng(0).integers(-999, 999, (2000, 3)) / 8).tolist()
    lines = [row.format(*numbers) for numbers in rows]
    text = "\n".join([*lines[:700], "# half way", "", *lines[700:]])
    assert read(text) == read(text, step=500) == rows
    with pytest.raises(VdbtoolError, match="line 1001: expected three"):
        read("\n".join([*lines[:1000], row.format(1, "", 3), *lines]))


@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n"])
def test_no_row_waits_for_the_next(ending):
    def pipe():
        yield f"1 2 3{ending}".encode()
        raise AssertionError("waited")

    source, raw = pipe(), Trickle(b"", 0)
    raw.readinto = lambda buffer: io.BytesIO(next(source)).readinto(buffer)
    stream = Stream("stdin", io.BufferedReader(raw), ExitStack())
    assert next(read_positions(stream, False)).rows.tolist() == [[1, 2, 3]]


def test_the_header_of_pandas_is_doubted():
    with pytest.warns(VdbtoolWarning, match="line 2 was read as a position"):
        assert read("# a comment\n0,1,2\n1.0,-2.0,3.5\n") == [[0, 1, 2], [1, -2, 3.5]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text", ["0,1,2\n", "0,1,2\n\n", "0,1,2\n3,-4,5\n", "x,y,z\n0,1,2\n.5,.5,.5\n"]
)
def test_a_first_row_that_merely_counts_is_not_doubted(text):
    assert read(text)[0] == [0, 1, 2]
