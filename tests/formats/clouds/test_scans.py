"""Formats of scanners and renderers: bare floats, PTX, E57, OBJ and compressed splats."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.formats.clouds import files
from tests.formats.clouds.files import RGB, XYZ
from vdbtool import VdbtoolWarning

#: A quarter turn about z, and then a step.
POSE = np.array([[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 1], [0, 0, 0, 1.0]])
MOVED = XYZ @ POSE[:3, :3].T + POSE[:3, 3]


def shapes(count):
    """Positions of several kinds, in the order that their source gives them."""
    random, step = np.random.default_rng(count), np.arange(count)
    up = np.radians(np.array([-15, 1, -13, 3, -11, 5, -9, 7])[step % 8])  # beams that take turns
    around, far = (
        step // 8 * 0.003 + 1,
        np.where(up < 0, -1.8 / np.sin(up), 30 + random.random(count)),
    )
    sweep = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=1)
    yield "sweep", sweep * far[:, None]
    yield "room", random.random((count, 3)) * (9, 4, 2.5) + (3, -6, 0)
    yield "path", np.cumsum(random.normal(size=(count, 3)), axis=0) + random.normal(size=3) * 40


@pytest.mark.parametrize("count", [96, 4800])
@pytest.mark.parametrize("others", ["", "i", "ii", "rgb", "nnn", "irgb", "irgbl", "rgbnnn"])
def test_bare_floats_are_kitti_s_four_or_their_number_is_named(read, refusal, count, others):
    random = np.random.default_rng(1)
    kinds = {"i": lambda: random.random(count), "n": lambda: random.uniform(-1, 1, count)}
    for name, xyz in shapes(count):
        rest = [kinds.get(kind, lambda: random.integers(256, size=count))() for kind in others]
        content = np.column_stack([xyz, *rest]).astype("<f4").tobytes()
        if others == "i":
            assert_array_equal(read(content, "a.bin").xyz, xyz.astype("f4"), name)
        else:
            assert f"had {3 + len(others)} fields" in refusal(content, "a.bin"), name


def test_four_fields_that_are_all_alike_are_still_kitti_s(read):
    for seed in range(60):
        values = np.random.default_rng(seed).random((15 * (1 + seed % 7), 4), "f4")
        assert len(read(values.tobytes(), "a.bin").xyz) == len(values)
    assert len(read(np.arange(960, dtype="f4").tobytes(), "a.bin").xyz) == 240


def test_other_widths_that_order_does_not_show(read, refusal):
    random = np.random.default_rng(2)
    ball = random.normal(size=(12_000, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    scan, ones = next(shapes(12_000))[1], np.ones((12_000, 1))
    sky = np.where(np.arange(12_000)[:, None] < 3000, 0, np.hstack([scan, ones * (9, 80, 200)]))
    for name, rows in {
        "ellipsoid.bin": ball * (1, 0.5, 0.2),
        "normals.bin": np.hstack([ball * 0.9, ball]),
        "pcl.bin": np.hstack([scan, ones, ones * 17.5, ones * (0, 0, 0)]),
        "zeros.bin": sky,
        "nan.bin": np.where(sky, sky, np.nan),
        "four.pcd.bin": np.hstack([scan, random.random((12_000, 1))]),
    }.items():
        assert f"had {rows.shape[1]} fields" in refusal(rows.astype("<f4").tobytes(), name), name
    for nothing in (0, np.nan):  # where a beam has no second return
        dual = np.hstack([scan, ones / 2, ones * np.full(4, nothing)]).astype("<f4")
        assert len(read(dual.tobytes(), "dual.bin").xyz) == 24_000


def test_a_ptx_beam_with_no_return_needs_no_colour(read):
    header = files.ptx(np.zeros((2, 3)))[:-24]
    cloud = read(header + b"0 0 0 0.5\n1 2 3 0.5 7 8 9\n")
    assert (cloud.xyz[1].tolist(), cloud["color"][1].tolist()) == ([1, 2, 3], [7, 8, 9])


def test_each_ptx_scan_has_its_pose_and_no_return_is_nan(read, refusal):
    table = np.column_stack(
        [np.vstack([XYZ, [0, 0, 0]]), np.full(5, 0.5), np.vstack([RGB, RGB[0]])]
    )
    content = files.ptx(table) + files.ptx(table[:0]) + files.ptx(table, POSE)
    cloud, nothing = read(content), np.full(3, np.nan)
    assert_array_equal(cloud.xyz, np.vstack([XYZ, nothing, MOVED, nothing]))
    assert (cloud["color"].dtype, cloud["color"][5:9].tolist()) == ("uint8", RGB.tolist())
    assert "5 points declared, but more follow" in refusal(content + files.rows(table))


def write_e57(path, scans):
    pye57 = pytest.importorskip("pye57", reason="needs pye57 (the e57 extra)")
    with pye57.E57(str(path), "w") as file:
        for data, pose in scans:
            file.write_scan_raw(data, **pose)
    return path.read_bytes()


@pytest.mark.filterwarnings("ignore:.*in every scan")
@pytest.mark.parametrize("size", [3, 1 << 20])
def test_each_e57_scan_has_its_pose(read, refusal, tmp_path, size):
    scan = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), XYZ.T.copy(), strict=True))
    scan |= dict(zip(("colorRed", "colorGreen", "colorBlue"), RGB.T.copy(), strict=True))
    scan["intensity"] = np.array([0, 0.25, 0.5, 1], "f4")
    second = scan | {
        "cartesianInvalidState": np.array([0, 2, 0, 0], "i1"),
        **dict.fromkeys(("rowIndex", "columnIndex"), np.arange(4, dtype="u2")),
    }
    pose = {"rotation": np.array([1, 0, 0, 1]) / 2**0.5, "translation": POSE[:3, 3]}
    content = write_e57(tmp_path / "made.e57", [(scan, {}), (second, pose)])
    with pytest.warns(VdbtoolWarning, match="in every scan: rowIndex"):
        cloud = read(content, size=size)
    expected = np.vstack([XYZ, MOVED])
    expected[5] = np.nan
    assert_allclose(cloud.xyz, expected, atol=1e-12)
    assert_array_equal(cloud["color"], np.vstack([RGB, RGB]))
    assert cloud["intensity"].tolist() == [0, 0.25, 0.5, 1] * 2
    for damaged in (content[:-100], content[:200] + b"damage" + content[206:]):
        assert "the E57 file is damaged" in refusal(damaged)


def test_spherical_e57(read, tmp_path):
    pye57 = pytest.importorskip("pye57", reason="needs pye57 (the e57 extra)")
    library, path = pye57.libe57, tmp_path / "made.e57"
    names = "sphericalRange", "sphericalAzimuth", "sphericalElevation"
    with pye57.E57(str(path), "w") as file:
        image = file.image_file
        prototype, scan = library.StructureNode(image), library.StructureNode(image)
        for name in names:
            prototype.set(name, library.FloatNode(image, 0.0))
        points = library.CompressedVectorNode(image, prototype, library.VectorNode(image, True))
        scan.set("points", points)
        file.data3d.append(scan)
        arrays, buffers = file.make_buffers(names, 2)
        for name, values in zip(names, [(2, 3), (np.pi / 2, 0), (0, np.pi / 2)], strict=True):
            arrays[name][:] = values
        writer = points.writer(buffers)
        writer.write(2)
        writer.close()
    assert_allclose(read(path.read_bytes()).xyz, [[0, 2, 0], [0, 0, 3]], atol=1e-12)


def test_obj_gives_its_vertices_alone(read, refusal):
    text = (
        "mtllib a.mtl\r\nvt 7 8 9\r\n v\t1 2 3 # a\r\nvn 0 0 1\r\nf 1 1 1\r\no v 7 8 9\r\nv 4 5 6"
    )
    assert read(text).xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert "line 8: expected 3 values, found 2" in refusal(text + "\nv 1 2\n")
    assert "no vertices" in refusal("# nothing\n", "a.obj")


def test_a_ply_vertex_may_take_several_lines_but_not_another_s(read, refusal):
    points = files.vertices(np.tile(XYZ, (20_000, 1)), red_green_blue=np.tile(RGB, (20_000, 1)))
    body = "".join("{} {} {}\n\n{} {}\n{}\n".format(*row) for row in points.tolist()).encode()
    faces = "element face 2\nproperty list uchar int vertex_indices\n"
    cloud = read(files.ply(points, "ascii", after=faces, body=body + b"3 0 1 2\n" * 2))
    assert_array_equal(np.hstack([cloud.xyz, cloud["color"]]), points.tolist())
    no_colours = files.ply(points[:4], "ascii", body=b"1 2 3\n" * 4)
    assert "4 vertices declared, 2 found" in refusal(no_colours)


def test_compressed_splats_lie_in_their_chunk_s_box(read, refusal):
    boxes = [(0, 0, 0, 2047, 1023, 2047), (-1, -2, -3, 1, 2, 3)]
    positions = [5 << 21 | 6 << 11 | 7] * 256 + [0, 2**32 - 1]
    cloud = read(files.packed_splats(positions, boxes), size=100)
    assert_allclose(cloud.xyz[255:], [[5, 6, 7], [-1, -2, -3], [1, 2, 3]])
    assert cloud["color"][0].tolist() == [255, 128, 1]
    assert "need more than 1 chunks" in refusal(files.packed_splats(positions))


def test_an_array_called_y_beside_the_points_is_an_attribute(read):
    cloud = read(files.npz(points=XYZ, y=np.arange(4)))
    assert (cloud.xyz.tolist(), cloud["y"].tolist()) == (XYZ.tolist(), [0, 1, 2, 3])


def test_an_encoding_leaves_binary_files_alone(read):
    for name, content in files.every_format().items():
        assert_array_equal(read(content, name, text_encoding="cp1252").xyz, XYZ)
