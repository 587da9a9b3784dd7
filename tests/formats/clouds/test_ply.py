import gzip
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.formats.clouds import files
from tests.formats.clouds.files import XYZ
from vdbtool.errors import VdbtoolWarning

POINTS = files.vertices()
ASCII = files.ply(POINTS, "ascii")
FACES = "element face 2\nproperty list uchar int vertex_indices\n"
FACE_ROWS = b"3 0 1 2\n4 0 1 2 3\n"
FACE_RECORDS = struct.pack("<B3iB4i", 3, 0, 1, 2, 4, 0, 1, 2, 3)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"ply\n", b"\xef\xbb\xbfPLY \n\n"),
        (b"float", b"Float32"),
        (b"element", b"comment H\xf6he\nobj_info 1\nCreated by hand\nELEMENT"),
        (b"end_header", b"comment not the end_header\n  end_header "),
        (b"vertex", b"point"),
        (b"\n", b"\r\n"),
        (b"\n", b"\r"),
        (b"\n", b"\r\r\n"),
        (b"\n", b" \n\n\t"),
        (b" ", b" \t "),
        (b".", b","),
    ],
)
def test_text_as_writers_spell_it(old, new, read):
    assert_array_equal(read(ASCII.replace(old, new)).xyz, XYZ)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("first_byte", [0x0A, 0x0D, 0x20])
def test_a_binary_body_may_begin_like_a_line_end(ending, first_byte, read):
    body = bytes([first_byte]) + POINTS.tobytes()[1:]
    header = files.ply(POINTS, body=b"").replace(b"\n", ending)
    assert read(header + body).xyz.tobytes() == body


@pytest.mark.parametrize(
    "content",
    [
        files.ply(POINTS, "ascii", before=FACES, body=b"\n" + FACE_ROWS + files.rows(POINTS)),
        files.ply(POINTS, "ascii", after=FACES) + b"faces are never parsed\n",
        files.ply(POINTS, before=FACES, body=FACE_RECORDS + POINTS.tobytes()),
        files.ply(POINTS, after=FACES) + FACE_RECORDS,
        files.ply(
            POINTS, before="element a 2\nproperty short b\n", body=b"1234" + POINTS.tobytes()
        ),
        files.ply(POINTS, after="element camera 1\nproperty float zoom\n") + b"1234",
        files.ply(POINTS) + b"\r\n",
    ],
)
def test_other_elements_are_passed_over(content, read):
    assert_array_equal(read(content).xyz, XYZ)


@pytest.mark.parametrize("lengths", [(2, 2, 2, 2), (0, 3, 1, 2)])
@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_list_among_the_vertex_properties(encoding, lengths, read):
    table = [(*p, n, *range(n), 7 * n) for p, n in zip(XYZ.tolist(), lengths, strict=True)]
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for row in table).encode()
    else:
        order = ">" if "big" in encoding else "<"
        body = b"".join(struct.pack(f"{order}3fH{row[3]}iB", *row) for row in table)
    more = "property list ushort int views\nproperty uchar quality\n"
    cloud = read(files.ply(POINTS, encoding, after=more, body=body))
    assert_array_equal(cloud.xyz, XYZ)
    assert list(cloud.attributes) == ["quality"]
    assert cloud["quality"].tolist() == [7 * length for length in lengths]


def test_text_is_read_at_its_declared_type(read):
    points = files.vertices([[0.1, 0.2, 0.3]], label=np.zeros(1, "u1"))
    cloud = read(files.ply(points, "ascii", body=b"5412345.121 +inf 1e99 255.0\n"))
    assert_array_equal(cloud.xyz, np.array([[5412345, np.inf, np.inf]], "f4"), strict=True)
    assert_array_equal(cloud["label"], np.array([255], "u1"), strict=True)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (files.ply(POINTS)[:-7], "4 vertices declared, 3 complete (48 bytes expected, 41 found)"),
        (files.ply(POINTS, count=10**12), "1,000,000,000,000 vertices declared, 4 found"),
        (files.ply(POINTS, count=3), "3 vertices declared, but more data follows at byte 151"),
        (files.ply(POINTS, count=3, after=FACES) + FACE_RECORDS, "no face begins after them"),
        (files.ply(POINTS, count=5, after=FACES) + FACE_RECORDS, "no face begins after them"),
        (files.ply(POINTS, before=FACES, body=FACE_RECORDS[:-1]), "face 2 of 2, at byte"),
        (files.ply(POINTS, "ascii", count=10**12), "000 vertices declared, 4 found"),
        (files.ply(POINTS, "ascii", count=3), "3 vertices declared, but more follow from line 11"),
        (files.ply(POINTS, "ascii", count=3, after=FACES) + FACE_ROWS, "more follow from line 13"),
        (files.ply(POINTS, "ascii", count=5, after=FACES) + FACE_ROWS, "line 14: expected 3"),
        (ASCII.replace(b" 4.5", b""), "line 9: expected 3 values, found 2"),
        (ASCII.replace(b"4.5", b"4.5x"), "line 9: y is '4.5x', not a number"),
        (ASCII.replace(b"float z", b"uchar z"), "line 9: z is '-5.0', which uint8 cannot hold"),
        (ASCII.replace(b"float y", b"real y"), "line 5: unknown property type 'real'"),
        (ASCII.replace(b"vertex 4", b"vertex -4"), "line 3: '-4' is not a count"),
        (ASCII.replace(b"ascii", b"morse"), "line 2: format 'morse' is none of"),
        (ASCII.replace(b"float y", b"float x"), "two fields are named x"),
        (ASCII[:40], "truncated: the header has no end_header line"),
        (b"ply\nformat ascii 1.0\nelement face 0\nend_header\n", "no vertex element (found face)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(content, message, pack, refusal):
    assert message in refusal(pack(content))


def test_stray_bytes_too_few_for_a_vertex_only_warn(read):
    with pytest.warns(VdbtoolWarning, match="3 stray bytes at byte 163"):
        assert_array_equal(read(files.ply(POINTS) + b"end").xyz, XYZ)


def test_limits(refusal):
    comments = ("comment " + "a" * 1000 + "\n") * 1100
    assert "header limit of 1,048,576 bytes" in refusal(files.ply(POINTS, before=comments))
    assert "line 3 is longer than the limit" in refusal(files.ply(POINTS, before="a" * 70_000))
    properties = "".join(f"property char p{number}\n" for number in range(4094))
    assert "over the limit of 4,096" in refusal(files.ply(POINTS, after=properties))
