import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.formats.clouds import files
from tests.formats.clouds.files import XYZ

POINTS = files.vertices()
COMPRESSED = files.pcd(POINTS, "binary_compressed")


@pytest.fixture
def padded():
    """Points as PCL lays them out in memory, with a field that holds two values."""
    fields = [*POINTS.dtype.descr, ("pad0", "u1", 4), ("bins", "i2", 2), ("pad1", "u1", 4)]
    points = np.zeros(4, fields)
    points[["x", "y", "z"]] = POINTS
    points["bins"] = np.arange(8).reshape(4, 2)
    points["pad0"] = 99
    return points


@pytest.mark.parametrize("with_padding", [True, False])
@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_padding_and_counts(encoding, with_padding, padded, read):
    kept = [name for name in padded.dtype.names if with_padding or not name.startswith("pad")]
    body = {
        "ascii": files.rows(np.column_stack([padded[name] for name in kept])),
        "binary": padded.tobytes() + bytes(4000),
        "binary_compressed": files.compressed(b"".join(padded[name].tobytes() for name in kept)),
    }[encoding]
    cloud = read(files.pcd(padded, encoding, body=body))
    assert_array_equal(cloud.xyz, XYZ)
    assert {name: values.tolist() for name, values in cloud.attributes.items()} == {
        "bins_0": [0, 2, 4, 6],
        "bins_1": [1, 3, 5, 7],
    }


@pytest.mark.parametrize(
    ("declared", "printed"), [("u4", "4291322930"), ("f4", "13132850"), ("f4", "1.840304253e-38")]
)
def test_packed_colour_in_text(declared, printed, read):
    points = files.vertices(XYZ[:1], rgb=np.zeros(1, declared))
    cloud = read(files.pcd(points, "ascii", body=f"1 2 3 {printed}\n".encode()))
    assert cloud["color"].tolist() == [[200, 100, 50]]


def test_an_old_header_has_only_width_and_height(read):
    content = files.pcd(POINTS).replace(b"POINTS 4", b"WIDTH 2\nHEIGHT 2")
    content = content.replace(b"VERSION 0.7\n", b"").replace(b"COUNT 1 1 1\n", b"")
    assert_array_equal(read(content).xyz, XYZ)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_no_points(encoding, read):
    assert len(read(files.pcd(POINTS[:0], encoding, body=b"")).xyz) == 0


@pytest.mark.parametrize("count", [0, 3, 5, 10**12])
@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_a_wrong_count(encoding, count, refusal):
    assert f"{count:,} points declared" in refusal(files.pcd(POINTS, encoding, count=count))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (COMPRESSED * 2, f"4 points declared, but more data follows at byte {len(COMPRESSED)}"),
        (COMPRESSED[:-3], "truncated: the compressed block at byte 103"),
        (COMPRESSED[:111] + b"\xff" + COMPRESSED[112:], "block at byte 103 is corrupt"),
        (COMPRESSED[:107] + b"\xff" * 4 + COMPRESSED[111:], "block at byte 103 is corrupt"),
        (COMPRESSED.replace(b"SIZE 4 4 4", b"SIZE 4 4"), "line 4: SIZE has 2 values for 3 fields"),
        (COMPRESSED.replace(b"SIZE 4 4 4", b"SIZE 4 4 3"), "F with SIZE 3 is not a type"),
        (COMPRESSED.replace(b"COUNT 1", b"COUNT 999999999999"), "over the limit of 4,096"),
        (COMPRESSED.replace(b"POINTS 4", b"POINTS four"), "line 7: POINTS must be whole"),
        (COMPRESSED.replace(b"_compressed", b"_zstd"), "line 8: DATA must be ascii"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(content, message, refusal):
    assert message in refusal(content)
