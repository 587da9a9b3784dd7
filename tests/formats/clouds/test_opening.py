import gzip
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.formats.clouds import files
from tests.formats.clouds.files import RGB, XYZ
from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.formats.clouds.opening import open_cloud

FORMATS = files.every_format()


def through_a_pipe(path, content, **options):
    """Also proves that the reader takes every byte: the writer would fail if it did not."""
    os.mkfifo(path)
    written = []
    writer = threading.Thread(target=lambda: written.append(path.write_bytes(content)))
    writer.start()
    cloud = files.read_path(path, **options)
    writer.join()
    assert written == [len(content)]
    return cloud


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_recognised_by_content(name, piped, pack, read, tmp_path):
    content = pack(FORMATS[name])
    steps = []
    if piped:
        cloud = through_a_pipe(tmp_path / "pipe", content, progress=steps.append)
    else:
        cloud = read(content, "misnamed.ply", progress=steps.append)
    assert_array_equal(cloud.xyz, XYZ)
    assert_array_equal(cloud["color"], RGB, strict=True)
    assert sum(steps) == len(content)


def test_points_keep_their_order_across_blocks_and_chunks(read):
    random = np.random.default_rng(0)
    xyz = random.integers(-9999, 9999, (90_001, 3)) / 8
    rgb = random.integers(0, 256, (90_001, 3), np.uint8)
    for name, content in files.every_format(xyz, rgb).items():
        cloud = read(content, size=7000)
        assert_array_equal(cloud.xyz, xyz, err_msg=name)
        assert_array_equal(cloud["color"], rgb, err_msg=name)


@pytest.mark.parametrize("name", FORMATS)
def test_attributes_can_be_left_out(name, read):
    cloud = read(FORMATS[name], wanted=[])
    assert_array_equal(cloud.xyz, XYZ)
    assert not cloud.attributes


def test_a_pipe_is_drained_past_the_vertices(tmp_path):
    faces = "element face 200000\nproperty list uchar int vertex_indices\n"
    content = files.ply(files.vertices(), "ascii", after=faces) + b"3 0 1 2\n" * 400_000
    assert_array_equal(through_a_pipe(tmp_path / "pipe", content).xyz, XYZ)


def test_binary_ply_from_stdin_imports_no_other_format_s_library():
    script = """if True:
        import sys
        from vdbtool.formats.clouds.opening import open_cloud
        with open_cloud("-") as source:
            print(source.name, sum(len(chunk.xyz) for chunk in source.chunks()))
        slow = "imagecodecs laspy lazrs pandas plyfile pyarrow pye57 pyproj typer".split()
        print(*{*slow} & {*sys.modules})
    """
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, input=FORMATS["little.ply"], capture_output=True, check=True)
    assert result.stdout.split() == [b"stdin", b"4"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a point file: expected PLY"),
        (b"Dear reader,\nthere are no points here.\n", "no rows of three or more numbers"),
        (b"ASTM-E57\x01\0", "the E57 file is damaged"),
        (gzip.compress(b"a.ply".ljust(257, b"\0") + b"ustar"), "a tar archive"),
        (b"ncols 3\nnrows 1\n1 2 3\n", "an Esri raster"),
        (b"OFF\n1 0 0\n1 2 3\n", "an OFF mesh"),
        ("1 2 3\n4 5 6\n".encode("utf-16-le"), "--text-encoding utf-16-le"),
        (b"solid a\n facet normal 0 0 1\n", "an STL mesh"),
        (b"# vtk DataFile Version 3.0\nPOINTS 2 float\n1 2 3 4 5 6\n", "a VTK file"),
        (b"2\r\n2\r\n9 0 0\r\n1 0 0\r\n0 1 0\r\n0 0 1\r\n1 0 0 0\r\n", "ends in the header"),
        (b"NanoVDB2\0\0", "a grid, not a point file"),
        (b"\xfd7zXZ\0", "ends early"),
        (gzip.compress(FORMATS["little.ply"])[:-20], "the compressed data ends early"),
        (gzip.compress(FORMATS["bare.xyz"])[:-8] + bytes(8), "CRC check failed"),
    ],
)
def test_other_files_are_refused_by_name(content, cause, refusal):
    assert cause in refusal(content)


@pytest.mark.parametrize(("name", "cause"), [("gone.ply", "No such file"), ("", "Is a directory")])
def test_a_path_that_cannot_be_opened(name, cause, tmp_path):
    with pytest.raises(VdbtoolError, match=cause), open_cloud(tmp_path / name):
        pass


@pytest.mark.parametrize("columns", ["", "x,y", "x,y,z,x", "x,,y,z"])
def test_bad_columns_are_a_usage_error(columns, read):
    with pytest.raises(UsageError, match="x,y,z,_,intensity"):
        read(FORMATS["bare.xyz"], columns=columns)


@pytest.mark.parametrize("name", [n for n in FORMATS if not n.endswith((".las", ".laz", ".npz"))])
def test_columns_override_a_file_s_own_names(name, read):
    cloud = read(FORMATS[name], columns="y,x,z,_,level")
    assert_array_equal(cloud.xyz, XYZ[:, [1, 0, 2]])
    assert list(cloud.attributes) == ["level"]
    assert_array_equal(cloud["level"], RGB[:, 1])


def test_too_many_columns(refusal):
    assert "names 4 columns, but there are 3" in refusal("1 2 3\n", columns="x,y,z,w")
