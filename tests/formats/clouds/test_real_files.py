import numpy as np
import pytest

from tests.formats.clouds.files import read_path
from tests.formats.clouds.manifests import each_entry

RENAMED = {
    **dict.fromkeys(["red", "green", "blue", "Red", "Green", "Blue", "rgb"], "color"),
    **dict.fromkeys(["nx", "ny", "nz", "normal_x", "normal_y", "normal_z"], "normal"),
}
NOT_ATTRIBUTES = {*"xyzXYZ", "test_values"}  # the last is a list


@each_entry("real")
@pytest.mark.filterwarnings("ignore:.*VIEWPOINT")
def test_points_box_and_attributes(entry, shared):
    cloud = read_path(shared / "clouds/real" / entry["file"])
    finite = cloud.xyz[np.isfinite(cloud.xyz).all(axis=1)]
    assert (len(cloud.xyz), len(finite)) == (entry["points"], entry["finite_points"])
    if "xyz_type" in entry:
        assert cloud.xyz.dtype == entry["xyz_type"].replace("int32", "float64")
    if entry["bbox"]:
        assert [finite.min(axis=0).tolist(), finite.max(axis=0).tolist()] == entry["bbox"]
    if entry["attributes"]:
        expected = {RENAMED.get(name, name) for name in entry["attributes"]} - NOT_ATTRIBUTES
        assert set(cloud.attributes) == expected | ({"color"} if "f_dc_0" in expected else set())


@each_entry("public")
@pytest.mark.filterwarnings("ignore:.*flagged withheld")
def test_public_files(entry, shared):
    cloud = read_path(shared / "clouds/public" / entry["file"])
    assert (len(cloud.xyz), cloud.xyz.dtype) == (entry["finite_points"], entry["xyz_type"])
    assert [cloud.xyz.min(axis=0).tolist(), cloud.xyz.max(axis=0).tolist()] == entry["bbox"]
    renamed = RENAMED | dict.fromkeys("rgb", "color") | {"a": "alpha"}
    expected = {renamed.get(name, name) for name in entry["attributes"]} - NOT_ATTRIBUTES
    assert expected <= {name.partition("_0")[0] for name in cloud.attributes}
    assert cloud.attributes.get("withheld", np.zeros(1)).sum() == entry.get("withheld", 0)


@pytest.mark.parametrize(
    ("name", "dtype", "first"),
    [
        ("real/las12_pf3_rgb8.las", "uint8", [68, 77, 88]),
        ("real/laz12_old_compressor.laz", "uint8", [68, 77, 88]),
        ("real/pdal_binary_upper_double.pcd", "uint8", [68, 77, 88]),
        ("real/las14_pf7_rgb16.las", "uint16", [33280, 34816, 30208]),
        ("real/pcl_binary_rgb_uint.pcd", "uint8", [0x6C, 0x6D, 0x69]),
        ("real/ascii_rgb_float.pcd", "uint8", [0x80, 0x80, 0xE0]),
        ("real/agisoft_utm_rgb.xyz", "uint8", [117, 73, 49]),
        ("real/open3d_crlf.pts", "uint8", [128, 128, 255]),
        ("cases/organized_nan_compressed.pcd", "uint8", [200, 100, 50]),
    ],
)
def test_colours(name, dtype, first, shared):
    color = read_path(shared / "clouds" / name)["color"]
    assert (color.dtype, color[0].tolist()) == (dtype, first)


def test_the_dragon(shared):
    xyz = read_path(shared / "dragon/dragon_vrip.ply.gz").xyz
    assert len(xyz) == 437_645
    assert xyz[0].tolist() == np.array([0.032027, 0.056575, -0.0503644], "f4").tolist()
