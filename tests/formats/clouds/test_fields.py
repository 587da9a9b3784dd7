import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.formats.clouds import files
from tests.formats.clouds.files import NORMALS, RGB, XYZ
from vdbtool.errors import VdbtoolWarning

TYPED_WRITERS = [files.ply, files.pcd, files.npy]


def renamed(points, names):
    points.dtype.names = names.split()
    return points


@pytest.mark.parametrize("write", TYPED_WRITERS)
@pytest.mark.parametrize(
    "names",
    [
        "X Y Z Red Green Blue NX NY NZ",
        "x y z r g b normal_x normal_y normal_z",
        "Easting Northing Elevation diffuse_red diffuse_green diffuse_blue NormalX NormalY NormalZ",
    ],
)
def test_colour_and_normal_have_one_name(names, write, read):
    cloud = read(write(renamed(files.vertices(a_b_c=RGB, d_e_f=NORMALS), names)))
    assert_array_equal(cloud.xyz, XYZ)
    assert list(cloud.attributes) == ["color", "normal"]
    assert_array_equal(cloud["color"], RGB)
    assert_array_equal(cloud["normal"], NORMALS)


def test_fields_are_found_in_any_order(read):
    cloud = read(files.ply(renamed(files.vertices(a_b_c=RGB), "z x y blue green red")))
    assert_array_equal(cloud.xyz, XYZ[:, [1, 2, 0]])
    assert_array_equal(cloud["color"], RGB[:, ::-1])


@pytest.mark.parametrize(
    ("stored", "expected"), [("f4", "f4"), ("f8", "f8"), ("i2", "f8"), ("i4", "f8")]
)
def test_positions_are_float32_only_if_stored_so(stored, expected, read):
    cloud = read(files.ply(files.vertices(XYZ * 8, stored)))
    assert_array_equal(cloud.xyz, (XYZ * 8).astype(expected), strict=True)


@pytest.mark.parametrize("write", TYPED_WRITERS)
@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (RGB.astype("u2"), RGB),
        (RGB.astype("i4"), RGB),
        (RGB.astype("f4"), RGB),
        (RGB.astype("u2") * 257, None),
        (RGB.astype("f8") * 257, RGB.astype("u2") * 257),
        (RGB.astype("f4") / 255, None),
        (np.eye(4, 3, dtype="f4"), None),
        (np.zeros((4, 3), "u2"), None),
    ],
)
def test_colour_has_its_true_depth(stored, expected, write, read):
    color = read(write(files.vertices(r_g_b=stored)))["color"]
    assert_array_equal(color, stored if expected is None else expected, strict=True)


def test_colour_that_turns_16_bit_after_the_sample_is_scaled_with_a_warning(read):
    rgb = np.full((300_000, 3), 100, "u2")
    rgb[-1] = (65535, 257, 0)
    content = files.ply(files.vertices(np.zeros(rgb.shape), r_g_b=rgb))
    with pytest.warns(VdbtoolWarning, match="scaled or rounded to uint8"):
        color = read(gzip.compress(content, 1))["color"]
    assert color[[0, -2, -1]].tolist() == [[100] * 3, [100] * 3, [255, 1, 0]]


def test_a_plain_file_is_sampled_all_along(read):
    rgb = np.full((300_000, 3), 100, "u2")
    rgb[250_000:] = 30_000
    color = read(files.ply(files.vertices(np.zeros(rgb.shape), r_g_b=rgb)))["color"]
    assert_array_equal(color, rgb, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "u4"])
@pytest.mark.parametrize(
    "write", [*TYPED_WRITERS, lambda points: files.ply(points, "binary_big_endian")]
)
def test_packed_colour_survives_being_a_nan(write, dtype, read):
    packed = np.array([0xFFC86432, 0x7F800001, 0x00010203, 0x80000000], "u4").view(dtype)
    cloud = read(write(files.vertices(rgba=packed)))
    assert cloud["color"].tolist() == [[200, 100, 50], [128, 0, 1], [1, 2, 3], [0, 0, 0]]
    assert cloud["alpha"].tolist() == [255, 127, 0, 128]


def test_a_splat_gets_its_colour_and_keeps_its_harmonics(read):
    harmonics = np.array([[0, 1, -1], [9, -9, np.nan]], "f4")
    points = renamed(files.vertices(XYZ[:2], a_b_c=harmonics), "x y z f_dc_0 f_dc_1 f_dc_2")
    cloud = read(files.ply(points))
    assert cloud["color"].tolist() == [[128, 199, 56], [255, 0, 0]]
    assert_array_equal(cloud["f_dc_1"], harmonics[:, 1])


def test_a_scalar_cannot_pose_as_a_colour(read):
    assert list(read("x y z color\n1 2 3 4\n").attributes) == ["color_value"]


def test_a_missing_axis_is_named(refusal):
    content = files.ply(renamed(files.vertices(), "x y red"))
    assert refusal(content).startswith("points have no z (found x, y, red)")


WANTED = {"position": np.dtype("3f4"), "color": np.dtype("3u1")}


@pytest.mark.parametrize("name", ["little.ply", "big.ply", "binary.pcd", "records.npy"])
def test_records_say_where_the_bytes_are(name, read):
    records = read(files.every_format()[name]).source.records(WANTED)
    table = np.fromfile(records.path, np.uint8, offset=records.offset).reshape(-1, records.size)
    floats = np.hstack([table[:, at : at + 4] for at in records.columns["position"].offsets])
    assert records.length == len(XYZ)
    assert_array_equal(floats.view(">f4" if records.big_endian else "<f4"), XYZ)
    assert_array_equal(table[:, records.columns["color"].offsets], RGB)


def test_records_list_only_what_needs_no_conversion(read):
    wide_colour = files.ply(files.vertices(r_g_b=RGB.astype("u2")))
    position = {"position": WANTED["position"]}
    assert list(read(wide_colour).source.records(position).columns) == ["position"]
    assert read(wide_colour).source.records(WANTED) is None
    assert read(gzip.compress(wide_colour)).source.records(position) is None
    assert read(files.ply(files.vertices(dtype="i4"))).source.records(position) is None
