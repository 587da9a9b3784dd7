"""A LAS file means, after a build and an export, what it meant before."""

import io
import warnings
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vdbtool
from tests.formats.clouds import files
from tests.helpers import column
from vdbtool import VdbtoolError, VdbtoolWarning
from vdbtool.formats.crs import are_same
from vdbtool.grid.buffer import GridBuffer
from vdbtool.jobs.export import ExportOptions, export, format_of
from vdbtool.kernels.device import CPU

pytestmark = pytest.mark.filterwarnings("error")
MISSING = np.finfo("f8").max
TREES = {"height": [1.01, -99.99, 2, -99.99], "species": [3, 255, 255, 255]}
TREES["treeID"] = [7, MISSING, 9, MISSING]
IN_TWO_VOXELS = np.array([[0, 0, 0], [0.125, 0, 0], [0.25, 0, 0], [5, 0, 0]])


@pytest.fixture
def cloud_of(tmp_path):
    def read(*contents):
        for number, content in enumerate(contents):
            (tmp_path / f"{number}.las").write_bytes(content)
        return vdbtool.read_points([tmp_path / f"{n}.las" for n in range(len(contents))])

    return read


@pytest.fixture
def again(tmp_path):
    """Builds and exports a cloud, and reads that with laspy."""

    def run(cloud, voxel_size=1, **options):
        grid = cloud
        if not isinstance(grid, GridBuffer):
            grid = vdbtool.build(cloud, voxel_size, device="cpu", **options)._buffer
        export(grid, tmp_path / "out.laz", ExportOptions("laz"), CPU, lambda _: None)
        return laspy.read(tmp_path / "out.laz")

    return run


def declared(las):
    entries = las.header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    return {
        e.format_name(): (e.dtype().name, e.no_data[0], e.scale) for e in entries if e.options & 1
    }


def test_no_data_is_missing_in_channels_and_declared_again(cloud_of, again):
    content = files.las(IN_TWO_VOXELS, prepare=files.with_no_data, **TREES)
    cloud, before = cloud_of(content), laspy.read(io.BytesIO(content))
    after = again(cloud)
    assert declared(after) == declared(before) and len(declared(after)) == 3
    for name in TREES:
        assert_array_equal(after.points.array[name], before.points.array[name])
    grid = vdbtool.build(cloud, 1, channels=[*TREES], device="cpu")._buffer
    found = {name: column(grid, name)[1:] for name in TREES}
    np.testing.assert_equal(
        found, dict(height=[1.505, np.nan], species=[3, np.nan], treeID=[7, np.nan])
    )
    assert [array.notes["reduce"] for array in grid.arrays] == ["mean", "mode", "mode"]
    means = again(grid)
    assert (means["height"].tolist(), declared(means)["height"][1]) == ([1.505, -9999], -9999)


def test_ids_that_need_64_bits_keep_them(cloud_of):
    def prepare(header):
        header.add_extra_dim(laspy.ExtraBytesParams("key", "u8", no_data=[0]))

    with pytest.warns(VdbtoolWarning, match="key needs all its 64 bits"):
        cloud = cloud_of(files.las(prepare=prepare, key=np.full(4, 2**60 + 1, "u8")))
    assert cloud.attributes["key"].tolist() == [2**60 + 1] * 4


def stating(scale=0.125, offset=0, standard=False):
    def prepare(header):
        header.scales, header.offsets = np.full(3, scale), np.full(3, float(offset))
        header.global_encoding.gps_time_type = laspy.header.GpsTimeType(standard)

    return files.las(prepare=prepare)


def test_unmoved_points_keep_the_scale_and_offset_that_their_inputs_share(cloud_of, again):
    cloud = cloud_of(*[stating(0.00025, 7.0001)] * 2)
    for options in ({}, {"channels": "position:first"}):
        las = again(cloud, **options)
        assert (las.header.scales[0], las.header.offsets[0]) == (0.00025, 7.0001)
        assert_array_equal(np.unique(las.xyz, axis=0), np.unique(cloud.xyz, axis=0))
    assert again(cloud_of(stating(0.025, 1), stating(0.025, 50))).header.scales[0] == 0.025
    moved = replace(cloud_of(stating()), xyz=files.XYZ + 0.01)
    for las in (again(moved), again(cloud_of(stating(), stating(0.025)))):
        assert las.header.scales[0] == 0.001


def test_the_kind_of_gps_time_survives_or_a_mixture_is_named(cloud_of, again):
    for standard in (False, True):
        encoding = again(cloud_of(stating(standard=standard))).header.global_encoding
        assert (encoding.gps_time_type, encoding.wkt) == (standard, True)
    with pytest.warns(VdbtoolWarning, match=r"1.las: .*adjusted standard.* of \S+0.las is not"):
        cloud_of(stating(), stating(standard=True))


def keys_of(las):
    return {
        key.id: key.value_offset for key in las.header.vlrs.get("GeoKeyDirectoryVlr")[0].geo_keys
    }


@pytest.mark.parametrize(
    "keys",
    [
        {1024: 1, 3072: 28992, 3076: 9001},  # near its origin, where metres look like degrees
        {1024: 1, 3072: 2264, 3076: 9003, 4096: 6360, 4099: 9003},
        {1024: 1, 3072: 2264, 3076: 9003, 4099: 9003},
        {1024: 1, 2048: 4269, 3072: 32767, 3074: 13200, 3076: 9003},
        {1024: 3, 2048: 4978},
        {1024: 1, 3072: 26910, 3076: 9001, 4096: 5103},  # NAVD88, as GeoTIFF 1.0 numbered it
        {1024: 1, 3072: 26910, 4096: 5103, 4099: 9003},
    ],
)
def test_geotiff_keys_keep_their_kind_and_units(cloud_of, again, keys):
    assert keys_of(again(cloud_of(files.las(point_format=1, prepare=files.geo_keys(keys))))) == keys


@pytest.mark.parametrize("point_format", [1, 6])
def test_a_unit_that_is_not_the_code_s_own_survives(cloud_of, again, point_format):
    keys = files.geo_keys({1024: 1, 3072: 26915, 3076: 9003, 4096: 5703, 4099: 9003})
    cloud = cloud_of(files.las(point_format=point_format, prepare=keys))
    header = again(cloud).header
    assert [axis.unit_name for axis in header.parse_crs().axis_info] == ["US survey foot"] * 3
    assert header.global_encoding.wkt and not are_same(cloud.crs, "EPSG:26915+5703")


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [
        ({3072: 26910, 4099: 9001}, {3072: 26910, 4099: 9003}, "US survey feet, not that of"),
        ({3072: 32767, 3074: 16010}, {3072: 32767, 3074: 16011}, "16011.*16010"),
    ],
)
def test_keys_that_differ_are_a_mismatch(cloud_of, one, other, words):
    with pytest.warns(VdbtoolWarning, match=words):
        cloud_of(*(files.las(prepare=files.geo_keys(keys)) for keys in (one, other)))


def test_degrees_are_known_by_their_scale_where_no_system_is_stated(cloud_of, again):
    def prepare(header):
        header.scales = np.array([1e-7, 1e-7, 0.01])

    cloud = cloud_of(files.las([[9.1234567, 49.1234567, 300]], prepare=prepare))
    with pytest.warns(VdbtoolWarning, match="seem to be degrees"):
        assert_allclose(again(cloud, channels="position").xyz, cloud.xyz, rtol=0, atol=1e-9)


def test_format_6_states_a_code_as_wkt(again):
    cloud = vdbtool.PointCloud(files.XYZ, {"scan_angle": np.zeros(4, "i2")}, "EPSG:2264")
    header = again(cloud).header
    assert (header.point_format.id, header.global_encoding.wkt) == (6, True)
    assert header.parse_crs().to_epsg() == 2264


@pytest.mark.parametrize("code", ["EPSG:25832", "EPSG:4326", "EPSG:31467", "EPSG:2193+7839"])
@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
def test_two_spellings_are_one_system(code, version):
    wkt = pyproj.CRS(code).to_wkt(version)
    assert are_same(code, wkt) and are_same(wkt, code)
    assert not are_same(wkt, "EPSG:25833") and not are_same(wkt, "my own grid")


def test_degrees_are_named_and_not_rounded(again):
    xyz = np.array([[9.12345678, 49.87654321, 300.123], [9.1235, 49.8766, 310]])
    with pytest.warns(VdbtoolWarning, match="2 points are degrees"):
        las = again(vdbtool.PointCloud(xyz, {}, "EPSG:4326"))
    assert_allclose(las.xyz, xyz, rtol=0, atol=1e-9)
    assert keys_of(las) == {1024: 2, 2048: 4326}


@pytest.mark.parametrize(
    ("name", "values", "level"),
    [("intensity", [100, 103, 105, 9], 103), ("Intensity", [0.25, 0.5, 0.75, 1], 32768)],
)
def test_a_mean_intensity_is_in_the_intensity_field_and_whole_beside_it(again, name, values, level):
    with warnings.catch_warnings(action="ignore"):
        las = again(IN_TWO_VOXELS, attributes={name: np.array(values, "f8")}, channels=name)
    exact = list(las.point_format.extra_dimension_names)[-1]
    assert (las.intensity[0], las[exact][0]) == (level, np.mean(values[:3]))


@pytest.mark.parametrize("given", [None, "laz"])
def test_copc_is_refused(given):
    with pytest.raises(VdbtoolError, match="does not write COPC"):
        format_of("a.COPC.laz", given)


@pytest.mark.parametrize(
    "las", [{"scale": [0, 1, 1]}, {"scale": "x"}, {"geo_keys": {"34735": "z"}}, {"geo_keys": 3}]
)
def test_damaged_notes_are_refused(again, las):
    with pytest.raises(VdbtoolError, match="notes on LAS files"):
        again(vdbtool.PointCloud(files.XYZ * 1000, {}, None, las))
