import io
import struct

import laspy
import numpy as np
import pytest
from laspy.vlrs.known import WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList
from numpy.testing import assert_array_equal

from tests.formats.clouds import files
from tests.formats.clouds.files import RGB, XYZ
from vdbtool import VdbtoolWarning
from vdbtool.arrays import to_host
from vdbtool.jobs.inputs import Inputs

WKT = 'PROJCS["somewhere"]'
either_way = pytest.mark.parametrize("compress", [False, True])


def patched(content, offset, layout, value):
    content = bytearray(content)
    struct.pack_into(layout, content, offset, value)
    return content


def with_count(content, count):
    return patched(content, 247, "<Q", count)


def wkt_after_the_points(header):
    header.evlrs = VLRList([WktCoordinateSystemVlr(WKT * 20)])


def random_las(point_format, compress, count=50, extra=()):
    """A file in which every bit of every record is random."""
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.scales, header.offsets = np.array([0.001, 0.01, 0.3]), np.array([5e5, 5.4e6, -0.1])
    header.add_extra_dims([laspy.ExtraBytesParams(*dimension) for dimension in extra])
    data = np.random.default_rng(0).bytes(count * header.point_format.size)
    file = io.BytesIO()
    points = laspy.PackedPointRecord.from_buffer(bytearray(data), header.point_format)
    laspy.LasData(header, points).write(file, do_compress=compress)
    return file.getvalue()


@either_way
@pytest.mark.filterwarnings("ignore:.*flagged withheld")
@pytest.mark.parametrize("point_format", range(11))
def test_every_field_agrees_with_laspy(point_format, compress, read):
    content = random_las(point_format, compress)
    expected, cloud = laspy.read(io.BytesIO(content)), read(content)
    assert_array_equal(cloud.xyz, expected.xyz, strict=True)
    for name in list(expected.point_format.dimension_names)[3:]:
        rgb = ("red", "green", "blue")
        found = cloud["color"][:, rgb.index(name)] if name in rgb else cloud[name]
        assert_array_equal(found, np.asarray(expected[name]), err_msg=name)


@either_way
@pytest.mark.parametrize("point_format", [0, 5, 6, 10])
def test_a_back_end_unpacks_each_field_alone(point_format, compress, read, backend, tmp_path):
    extra = [("normal", "3f4"), ("echo", "2i2"), ("x_t" if point_format == 6 else "nir_", "u8")]
    with pytest.warns(VdbtoolWarning, match=r"kept \d\d points flagged withheld") as warned:
        expected = read(random_las(point_format, compress, extra=extra))
    for wanted in [(), expected.attributes, *([name] for name in expected.attributes)]:
        with pytest.warns(VdbtoolWarning) as again, Inputs([tmp_path / "cloud"]) as inputs:
            cloud = inputs.read(wanted, backend)
        assert [str(w.message) for w in again] == [str(w.message) for w in warned]
        assert to_host(cloud.xyz).tobytes() == expected.xyz.tobytes()
        for name in wanted:
            assert to_host(cloud.attributes[name]).tobytes() == expected[name].tobytes(), name


@pytest.mark.filterwarnings("ignore:.*flagged withheld")
@pytest.mark.parametrize(("point_format", "name"), [(2, "color"), (8, "color"), (8, "nir")])
def test_batches_go_on_past_the_sample_of_colours(point_format, name, backend, tmp_path):
    (path := tmp_path / "a.laz").write_bytes(random_las(point_format, True, 101_000))
    expected = laspy.read(path)
    with Inputs([path]) as inputs:
        batches = list(inputs.batches([name], backend, 40_000))
    assert_array_equal(np.concatenate([to_host(b.xyz) for b in batches]), expected.xyz)
    found = np.concatenate([to_host(batch.attributes[name]) for batch in batches])
    assert_array_equal(
        *((found[:, 1], expected.green) if name == "color" else (found, expected.nir))
    )


def test_a_layer_that_is_not_wanted_is_not_unpacked(read, refusal):
    xyz, times = np.arange(3000.0).reshape(-1, 3), np.random.default_rng(0).random(1000)
    content = files.las(xyz, compress=True, point_format=6, gps_time=times)
    last_layer = struct.unpack_from("<I", content, 96)[0] + 8 + laspy.PointFormat(6).size + 4 + 32
    cut_short = patched(content, last_layer, "<I", 8)
    assert "corrupt" in refusal(cut_short)
    assert_array_equal(read(cut_short, wanted=["intensity"]).xyz, xyz)


@pytest.mark.parametrize("version", ["1.1", "1.2", "1.3"])
def test_older_versions(version, read):
    assert_array_equal(read(files.las(version=version, point_format=1)).xyz, XYZ)


@either_way
@pytest.mark.parametrize("point_format", [3, 7])
def test_no_points(point_format, compress, read):
    file = io.BytesIO()
    laspy.create(point_format=point_format).write(file, do_compress=compress)
    assert len(read(file.getvalue()).xyz) == 0


@either_way
def test_true_16_bit_colour_stays(compress, read):
    rgb = RGB.astype("u2") * 257
    content = files.las(compress=compress, red=rgb[:, 0], green=rgb[:, 1], blue=rgb[:, 2])
    assert_array_equal(read(content)["color"], rgb, strict=True)


@either_way
def test_extra_bytes(compress, read):
    def prepare(header):
        scaled = laspy.ExtraBytesParams("range", "i2", scales=[0.5], offsets=[100])
        header.add_extra_dims([scaled, laspy.ExtraBytesParams("normal", "3f8")])

    ranges = np.array([100, 99.5, 7, 300])
    cloud = read(files.las(compress=compress, prepare=prepare, range=ranges, normal=files.NORMALS))
    assert_array_equal(cloud["range"], ranges)
    assert_array_equal(cloud["normal"], files.NORMALS)


@either_way
def test_wkt_before_or_after_the_points(compress, read):
    def before(header):
        header.vlrs.append(WktCoordinateSystemVlr(WKT))

    assert read(files.las(compress=compress)).source.crs is None
    assert read(files.las(compress=compress, prepare=before)).source.crs == WKT
    assert read(files.las(compress=compress, prepare=wkt_after_the_points)).source.crs == WKT * 20


@pytest.mark.parametrize(
    ("keys", "crs"),
    [
        ([(2048, 0, 1, 4326)], "EPSG:4326"),
        ([(2048, 0, 1, 4269), (3072, 0, 1, 26915), (4096, 0, 1, 5703)], "EPSG:26915+5703"),
        ([(2048, 0, 1, 4269), (3072, 0, 1, 32767), (3073, 34737, 10, 0)], "Site grid"),
        ([(1024, 0, 1, 1), (2048, 0, 1, 4269)], None),
    ],
)
def test_geotiff_keys(keys, crs, read):
    def prepare(header):
        directory = np.array([(1, 1, 0, len(keys)), *keys], "<u2").tobytes()
        for number, data in {34735: directory, 34737: b"Site grid|other|\0"}.items():
            header.vlrs.append(laspy.VLR("LASF_Projection", number, "", data))

    assert read(files.las(version="1.2", point_format=0, prepare=prepare)).source.crs == crs


@either_way
@pytest.mark.parametrize("prepare", [None, wkt_after_the_points])
@pytest.mark.parametrize("count", [0, 3, 5, 10**12])
def test_a_wrong_count(count, prepare, compress, refusal):
    content = with_count(files.las(compress=compress, prepare=prepare), count)
    assert f"{count:,} points declared" in refusal(content)


@pytest.mark.parametrize(
    ("offset", "layout", "value", "message"),
    [
        (96, "<I", 2**32 - 1, "over the limit of 16,777,216"),
        (100, "<I", 2**32 - 1, "records cannot fit"),
        (104, "<B", 42, "header is damaged"),
        (131, "<d", float("nan"), "header is damaged"),
    ],
)
def test_a_damaged_header(offset, layout, value, message, refusal):
    assert message in refusal(patched(files.las(), offset, layout, value))


def test_damaged_sizes_of_chunks_allocate_nothing(refusal):
    content = files.las(compress=True)
    (start,) = struct.unpack_from("<I", content, 96)
    (table,) = struct.unpack_from("<q", content, start)
    assert "chunks cannot fit" in refusal(patched(content, table + 4, "<I", 2**32 - 1))
    assert "truncated: the table of chunks" in refusal(content[: table - 1])
    first_layer = start + 8 + laspy.PointFormat(7).size + 4
    assert "more than the table says" in refusal(patched(content, first_layer, "<I", 2**32 - 1))


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("count", [1, 50_000, 50_001])
def test_counts_around_the_size_of_a_chunk(count, point_format, read):
    xyz = np.arange(3.0 * count).reshape(-1, 3)
    assert_array_equal(read(files.las(xyz, compress=True, point_format=point_format)).xyz, xyz)


@pytest.mark.parametrize(
    "options",
    [
        {"compress": True},
        {"compress": True, "version": "1.2", "point_format": 0},
        {"compress": True, "prepare": wkt_after_the_points},
        {"prepare": wkt_after_the_points},
    ],
)
def test_files_joined_by_cat_are_refused(options, refusal):
    assert "another LAS file follows" in refusal(files.las(**options) * 2)
