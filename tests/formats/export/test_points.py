"""Voxels and points in the point formats, read back by other programs' readers and by ours."""

import csv
import json
import tracemalloc

import laspy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plyfile import PlyData

import vdbtool
from tests.grids import list_grids
from tests.render.scenes import block, grid_of
from vdbtool.errors import UsageError, VdbtoolError, VdbtoolWarning
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.buffer import GridBuffer
from vdbtool.jobs.export import TABLE_FORMATS, ExportOptions, format_of
from vdbtool.ops.sphere import make_sphere

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
every_format = pytest.mark.parametrize("format", TABLE_FORMATS)


def read_back(path):
    """Scalar columns by name."""
    if path.suffix == ".ply":
        vertices = PlyData.read(path, mmap=False)["vertex"].data
        return {name: vertices[name] for name in vertices.dtype.names}
    if path.suffix == ".csv":
        header, *rows = csv.reader(path.read_text().splitlines())
        return dict(zip(header, np.array(rows, float).reshape(-1, len(header)).T, strict=True))
    if path.suffix == ".npz":
        with np.load(path) as archive:
            arrays = dict(archive)
        for vector in ("xyz", "ijk"):
            arrays |= zip(vector, arrays.pop(vector).T, strict=True) if vector in arrays else ()
        return arrays
    las = laspy.read(path)
    return {name: np.asarray(las[name]) for name in (*"xyz", *las.point_format.dimension_names)}


def stacked(columns, names):
    return np.stack([columns[name] for name in names], axis=1)


@every_format
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_points_come_back_bit_for_bit(exported, format, dtype):
    random = np.random.default_rng(1)
    xyz = (random.normal(size=(300, 3)) + np.array([5e5, -4e6, 0])).astype(dtype)
    attributes = {"row": np.arange(300, dtype="u2")}
    for code in TYPES:
        attributes[f"a{code}"] = (random.random(300) * 127).astype(code)
    attributes["af4"][:4] = np.nan, -np.inf, 1e-45, -0.0
    grid = vdbtool.build(xyz, 0.5, attributes=attributes, device="cpu")._buffer
    found = read_back(exported(grid, format))
    order = np.argsort(found["row"])
    for name, values in attributes.items():
        assert found[name][order].astype(values.dtype).tobytes() == values.tobytes()
    tolerance = 0.5001e-4 if format in ("las", "laz") else 0
    assert_allclose(stacked(found, "xyz")[order], xyz, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "format"),
    [("knot.ply", "ply"), ("terrain.ply", "npz"), ("survey.laz", "laz"), ("survey.laz", "ply")],
)
def test_a_sample_makes_the_round_trip(exported, samples, name, format):
    cloud = vdbtool.read_points(samples / name)
    again = vdbtool.read_points(exported(vdbtool.build(cloud, device="cpu")._buffer, format))
    before, after = (np.lexsort(c.xyz.round(6).T) for c in (cloud, again))
    assert again.xyz.dtype == cloud.xyz.dtype
    assert_allclose(again.xyz[after], cloud.xyz[before], rtol=0, atol=1e-8 * (format == "laz"))
    assert again.attributes.keys() == cloud.attributes.keys()
    for key, values in cloud.attributes.items():
        widened = 257 if (key, format, values.dtype) == ("color", "laz", np.uint8) else 1
        assert_array_equal(again.attributes[key][after] / widened, values[before], key)
    assert again.crs == (cloud.crs if format == "laz" else None)


@every_format
def test_voxels_have_their_index_centre_and_channels(exported, format):
    xyz, heat = [(-1, 0, 0.1), (-1.1, 0, 0), (3, 2.5, -7)], np.array([1, 2, 7], "f4")
    grid = grid_of(xyz, 0.5, attributes={"heat": heat}, channels=["count", "heat:max"])
    found = read_back(exported(grid, format))
    assert stacked(found, "ijk").tolist() == [[-2, 0, 0], [6, 5, -14]]
    assert_allclose(stacked(found, "xyz"), [(-1, 0, 0), (3, 2.5, -7)], atol=1e-12)
    assert (found["count"].tolist(), found["heat"].tolist()) == ([2, 1], [2, 7])


def test_the_position_channel_makes_a_downsampler(exported):
    color = np.array([(10, 20, 30), (20, 30, 40), (0, 0, 255)], "u1")
    xyz = [(0.25, 0, 0), (0, 0.25, 0), (5.125, 5, 5)]
    grid = grid_of(xyz, attributes={"color": color}, channels=["position", "color"])
    found = read_back(exported(grid, "ply"))
    assert list(found) == [*"xyzijk", "red", "green", "blue"]
    assert stacked(found, "xyz").tolist() == [[0.125, 0.125, 0], [5.125, 5, 5]]
    assert stacked(found, ["red", "green", "blue"]).tolist() == [[15, 25, 35], [0, 0, 255]]


def test_a_point_grids_voxels_have_their_counts(exported):
    found = read_back(exported(grid_of([(0, 0, 0)] * 3 + [(0, 0, 2)]), "csv", what="voxels"))
    assert list(found) == [*"xyzijk", "count"]
    assert found["count"].tolist() == [3, 1]


def test_only_a_point_grid_has_points(exported):
    with pytest.raises(VdbtoolError, match="hold no points"):
        exported(grid_of(block(2, 2, 2), type="index"), "ply", what="points")


def test_ids_stand_at_their_voxels_centres(exported):
    with pytest.warns(VdbtoolWarning, match="keeps no positions"):
        found = read_back(exported(grid_of([(4.2, 0, 0), (1.1, 0, 0)], encoding="id"), "npz"))
    assert (found["id"].tolist(), found["x"].tolist()) == ([1, 0], [1, 4])


def test_tiles_are_expanded_or_kept(exported):
    grid = make_sphere(20, fog=True)
    ijk = stacked(read_back(exported(grid, "npz")), "ijk")
    cube = block(41, 41, 41) - 20
    assert_array_equal(ijk[np.lexsort(ijk.T[::-1])], cube[np.square(cube).sum(axis=1) <= 400])
    kept = read_back(exported(grid, "npz", tiles="keep"))
    assert (kept["size"] ** 3).sum() == len(ijk)
    assert set(kept["x"][kept["size"] == 8]) == {-4.5, 3.5}


def test_a_root_tile_is_too_large_to_expand(exported, shared):
    with pytest.raises(VdbtoolError, match="tiles='keep'"):
        exported(read_grid(shared / "grids" / "float_all_tiles_long_name.nvdb"), "ply")


def test_every_reference_grid_has_its_probes_among_its_voxels(exported, shared):
    checked = 0
    for answers in sorted((shared / "grids").glob("*.json")):
        described = json.loads(answers.read_text())["grids"]
        for stored, facts in zip(list_grids(answers.with_suffix(".nvdb")), described, strict=True):
            with np.load(exported(stored.open(), "npz", what="voxels", tiles="keep")) as archive:
                found = dict(archive)
            ijk, size = found.pop("ijk").astype(np.int64), found.pop("size").astype(np.int64)
            assert (size**3).sum() == facts["active_voxel_count"]
            for probe in facts["probes"]:
                (rows,) = np.nonzero((probe["ijk"] & -size[:, None] == ijk).all(axis=1))
                assert len(rows) == probe["active"]
                values = [
                    column[row].tolist() for column in list(found.values())[1:] for row in rows
                ]
                if values:
                    expected = [len(probe["points"])] if "points" in probe else [probe["value"]]
                    assert values == probe.get("channels", expected), answers.name
                    checked += 1
    assert checked > 100


@every_format
@pytest.mark.parametrize("name", ["vec3f", "rgba8", "mask", "old_bool_v32_4", "empty"])
def test_other_value_types_in_every_format(exported, shared, format, name):
    grid = read_grid(shared / "grids" / f"{name}.nvdb")
    assert len(read_back(exported(grid, format))["x"]) == grid.header["active_voxels"]


def test_nanovdbs_point_encodings_agree(exported, shared):
    def positions(name):
        grid = read_grid(shared / "grids" / f"gpu_points_{name}.nvdb.gz")
        return stacked(read_back(exported(grid, "npz")), "xyz")

    for name, steps in (("grid32", 1e5), ("voxel32", 1e5), ("voxel16", 65_535), ("voxel8", 255)):
        assert_allclose(positions(name), positions("world32"), rtol=0, atol=1.01 / 256 / steps)


@pytest.mark.parametrize("format", ["ply", "npz", "las"])
def test_memory_does_not_grow_with_the_rows(exported, use_cores, format):
    use_cores(1)  # each thread holds a batch
    grid = make_sphere(130, fog=True)
    grid.nodes("leaf")["mask"] = 0
    exported(make_sphere(2, fog=True), format)
    tracemalloc.start()
    size = exported(grid, format).stat().st_size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size > 200e6
    assert peak < size / 4


@pytest.mark.parametrize(
    ("format", "name", "values", "message"),
    [
        ("ply", "id", np.array([2**53 + 1]), "9007199254740993, which no PLY type"),
        ("ply", "id", np.array([2**63 - 1]), "9223372036854775807"),
        ("las", "classification", np.array([256], "u2"), "256, which LAS's 8-bit classification"),
        ("las", "return_number", np.array([16], "u1"), "16, which LAS's 4-bit"),
        ("laz", "intensity", np.array([-1], "i2"), "-1, which"),
        ("las", "intensity", np.array([np.inf]), "inf, which"),
        ("las", "gps_time", np.array([2**53 + 1]), "9007199254740993"),
        ("las", "color", np.array([(0, 1.5, 0)]), "1.5, which is not from 0 to 1"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error(exported, tmp_path, format, name, values, message):
    (tmp_path / f"out.{format}").write_text("older")
    with pytest.raises(VdbtoolError, match=f"'{name}' holds {message}"):
        exported(grid_of([(0, 0, 0)], attributes={name: values}), format)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


def test_fractions_go_beside_a_whole_las_field(exported):
    attributes = {"intensity": np.array([0.25, 1]), "classification": np.array([2.0, 6])}
    with pytest.warns(VdbtoolWarning, match="'intensity' is written as 'intensity_2'"):
        found = read_back(exported(grid_of(block(2, 1, 1), attributes=attributes), "las"))
    assert (found["intensity_2"].tolist(), found["classification"].tolist()) == ([0.25, 1], [2, 6])


@pytest.mark.parametrize(
    ("voxel_size", "span", "given", "scale"),
    [(10, 50, None, 1e-3), (2e-4, 0.2, None, 1e-7), (0.1, 1e6, None, 1e-3), (1, 5, 0.25, 0.25)],
)
def test_las_scale(exported, voxel_size, span, given, scale):
    grid = grid_of([(0, 0, 0), (span, 0, 0)], voxel_size)
    las = laspy.read(exported(grid, "las", scale=given))
    assert_allclose(las.header.scales, scale)
    assert_allclose(las.x, [0, span], rtol=0, atol=scale / 2)
    assert las.header.maxs[0] == pytest.approx(span)


def test_a_scale_too_fine_for_the_span_is_an_error(exported):
    with pytest.raises(VdbtoolError, match="span 1000, and LAS holds 2\\^32 steps of 1e-07"):
        exported(grid_of([(0, 0, 0), (1000, 0, 0)]), "las", scale=1e-7)


@pytest.mark.parametrize(
    "crs", ['PROJCS["here"]', "EPSG:32632", "EPSG:2193+7839", "A (local) grid"]
)
def test_the_coordinate_system_goes_into_las(exported, crs):
    cloud = vdbtool.PointCloud(np.array([(5e5, 4e6, 0)]), {}, crs)
    path = exported(vdbtool.build(cloud, 1, device="cpu")._buffer, "laz")
    assert vdbtool.read_points(path).crs == crs
    header = laspy.read(path).header
    assert header.global_encoding.wkt == (header.point_format.id >= 6) == crs.startswith("PROJCS")


NAMES = ["=1+1", "+a", "-b", " @c", "\tx", "a;=b", 'q"r,s', "up/../x", "é\nend_header", "z", "X"]
NAMES += ["", "bit_fields", "xyz", "n" * 40, "n" * 41]


@every_format
def test_any_name_keeps_its_column(exported, format):
    attributes = {name: np.array([n + 100], "i4") for n, name in enumerate(NAMES)}
    with pytest.warns(VdbtoolWarning, match="is written as"):
        path = exported(grid_of([(1, 2, 3)], attributes=attributes), format)
    found = read_back(path)
    assert [values[0] for values in found.values() if values[0] >= 100] == [*range(100, 116)]
    assert all(name.isprintable() for name in found)
    assert vdbtool.read_points(path).xyz.tolist() == [[1, 2, 3]]
    if format == "csv":
        cells = [part.strip(' "') for name in found for part in name.split(";")]
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
        assert "'=1+1" in cells
    else:
        assert not any("/" in name for name in found)


@pytest.mark.parametrize("change", [-1, 1])
def test_a_wrong_point_count_writes_nothing(exported, tmp_path, change):
    data = grid_of(block(3, 1, 1)).data.copy()
    start = int(GridBuffer(data).header["blind_offset"])
    data[start + 8 : start + 16].view("i8")[0] += change
    with pytest.raises(VdbtoolError, match="damaged grid"):
        exported(GridBuffer(data), "ply")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "obj"}, "unknown format"),
        ({"format": "ply", "codec": "zip"}, "`codec=` is for vdb, nvdb"),
        ({"format": "nvdb", "what": "points"}, "`what=` is for ply"),
        ({"format": "csv", "what": "leaves"}, "voxels or points"),
        ({"format": "las", "scale": 0}, "positive"),
    ],
)
def test_options_are_checked_against_the_format(options, message):
    with pytest.raises(UsageError, match=message):
        ExportOptions(**options)


def test_the_format_comes_from_the_name():
    assert [format_of(name) for name in ("a.b.LAZ", "-")] == ["laz", "csv"]
    with pytest.raises(UsageError, match="`format=`"):
        format_of("cloud")


@pytest.mark.parametrize(
    ("white", "channels"),
    [
        (255, ["color:mean:float32"]),
        (255, ["color:uint16"]),
        (255, ["color:int32"]),
        (255, ["red", "green", "blue"]),
        (65_535, ["color:float64"]),
    ],
)
def test_las_colours_keep_their_brightness_in_any_type(exported, white, channels):
    color = np.array([(white, white // 5, 0)], np.min_scalar_type(white))
    grid = grid_of([(0, 0, 0)], attributes={"color": color}, channels=channels)
    found = stacked(read_back(exported(grid, "las")), ("red", "green", "blue"))
    assert found.tolist() == [[65_535, 13_107, 0]]


def test_las_keeps_the_spaces_in_a_name(exported):
    grid = grid_of([(0, 0, 0)], attributes={"Pulse width": np.array([4.5])})
    assert read_back(exported(grid, "las"))["Pulse width"].tolist() == [4.5]


@pytest.mark.parametrize(
    ("colors", "depth", "expected"),
    [
        (np.array([[65_535, 257 * 100, 200]], "u2"), 8, [255, 100, 1]),
        (np.array([[1, 0.5, np.nan]], "f4"), 8, [255, 128, 0]),
        (np.array([[255, 1, 0]], "u1"), 16, [65_535, 257, 0]),
    ],
)
def test_color_depth(exported, colors, depth, expected):
    grid = grid_of([(0, 0, 0)], attributes={"color": colors})
    found = stacked(read_back(exported(grid, "ply", color_depth=depth)), ["red", "green", "blue"])
    assert (found.dtype, found.tolist()) == (f"uint{depth}", [expected])


def test_attributes_that_voxels_leave_out_are_named(exported):
    grid = grid_of([(0, 0, 0)], attributes={"heat": np.ones(1), "age": np.ones(1)})
    for format in ("csv", "vdb"):
        with pytest.warns(VdbtoolWarning, match="left out these arrays: 'heat', 'age'"):
            exported(grid, format, what="voxels")


def test_wide_rows_are_written_in_bounded_memory(exported, use_cores):
    use_cores(1)
    xyz = np.indices((100, 100, 10)).reshape(3, -1).T
    grid = grid_of(xyz, attributes={f"a{n}": np.zeros(len(xyz), "f4") for n in range(200)})
    tracemalloc.start()
    exported(grid, "csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 8 * len(xyz) / 2
