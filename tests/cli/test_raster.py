"""``vdbtool raster``: its files, as GDAL, NumPy and Pillow read them."""

import io
import json
import struct
import sys

import numpy as np
import pyproj
import pytest
import rasterio
from PIL import Image

import vdbtool
from tests.grids import own, save

XYZ = np.array([[500_000.0, 4e6, 9], [500_000, 4e6, 12], [500_004, 4e6 + 3, 6]])
COLORS = np.array([[9, 9, 9], [255, 0, 0], [0, 0, 255]], np.uint8)
HEIGHTS = [[np.nan, np.nan, 6], [12, np.nan, np.nan]]


@pytest.fixture
def raster(cli_here):
    """Runs ``raster`` on a grid of three voxels."""

    def call(*options, crs=None, las=None, device="cpu"):
        points = vdbtool.PointCloud(XYZ, {"color": COLORS}, crs, las or {})
        grid = vdbtool.build(points, (2, 3, 1), origin=(0, 1, 0), channels="color", device="cpu")
        grid.save("grid.nvdb")
        return cli_here("raster", "grid.nvdb", "--device", device, *options)

    return call


def test_gdal_places_each_cell_under_its_points(raster, device):
    done = raster("-o", "a.tif", "--json", crs="EPSG:32632", device=device)
    report = json.loads(done.stdout)
    said = [line for line in done.stderr.splitlines() if b"compiling GPU kernels" not in line]
    assert (done.returncode, said, raster("-o", "a.npy").returncode) == (0, [], 0)
    with rasterio.open("a.tif") as tif:
        assert (tif.crs.to_epsg(), tif.res, np.isnan(tif.nodata)) == (32632, (2, 3), True)
        assert [tif.xy(1, 0), tif.xy(0, 2)] == [tuple(xyz[:2]) for xyz in XYZ[1:]]
        assert tif.read(1).tobytes() == np.load("a.npy").tobytes()
        assert [*tif.bounds, *tif.transform.to_gdal()] == report["bounds"] + report["geotransform"]
    np.testing.assert_array_equal(np.load("a.npy"), HEIGHTS)
    assert [report[key] for key in ("width", "height", "filled", "min", "max")] == [3, 2, 2, 6, 12]


def test_a_vector_has_a_band_for_each_component(raster):
    for name in ("a.tif", "a.npy", "a.png"):
        assert raster("--channel", "color", "--reduce", "top", "-o", name).returncode == 0
    with rasterio.open("a.tif") as tif:
        assert tif.descriptions == ("red", "green", "blue")
        np.testing.assert_array_equal(tif.read(), np.load("a.npy"))
        assert tif.read()[:, 1, 0].tolist() == [255, 0, 0]
    clear = [0, 0, 0, 0]
    wanted = [[clear, clear, [0, 0, 255, 255]], [[255, 0, 0, 255], clear, clear]]
    assert np.array(Image.open("a.png")).tolist() == wanted


def test_a_picture_takes_a_colour_map(raster):
    assert raster("-o", "a.png", "--colormap", "gray", "--range", "6,12").returncode == 0
    pixels = np.array(Image.open("a.png"))
    assert [pixels[0, 2].tolist(), pixels[1, 0].tolist()] == [[48] * 3 + [255], [248] * 3 + [255]]


@pytest.mark.parametrize("crs", ["EPSG:26910+5703", pyproj.CRS("EPSG:2992").to_wkt()], ids=len)
def test_the_coordinate_system_is_the_grids(raster, crs):
    assert raster("-o", "a.tif", crs=crs).stderr.decode() == ""
    with rasterio.open("a.tif") as tif:
        assert pyproj.CRS(tif.crs.to_wkt()).equals(crs)


def test_a_custom_projection_comes_from_the_keys_of_las(raster):
    keys = {1024: 1, 2048: 4326, 3072: 32767, 3074: 32767, 3075: 1, 3076: 9001}
    entries = [(key, 0, 1, value) for key, value in keys.items()]
    entries += [(3080, 34736, 1, 0), (3092, 34736, 1, 1)]
    directory = np.array([(1, 1, 0, len(entries)), *entries], "<u2").tobytes()
    geo_keys = {"34735": directory.hex(), "34736": struct.pack("<2d", 12.5, 0.9998).hex()}
    assert raster("-o", "a.tif", las={"geo_keys": geo_keys}).stderr.decode() == ""
    with rasterio.open("a.tif") as tif:
        assert {"proj": "tmerc", "lon_0": 12.5, "k": 0.9998}.items() <= tif.crs.to_dict().items()


def test_a_system_that_is_only_a_name_gets_a_warning(raster):
    assert (
        "cannot state the coordinate system 'Site'"
        in raster("-o", "a.tif", crs="Site").stderr.decode()
    )


def test_only_geotiff_needs_the_extra(raster, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    monkeypatch.delitem(sys.modules, "vdbtool.formats.geotiff", raising=False)
    done = raster("-o", "a.tif")
    assert (
        done.returncode == 1
        and "geotiff extra" in done.stderr.decode()
        and not (tmp_path / "a.tif").exists()
    )
    assert raster("-o", "a.npy").returncode == raster("-o", "a.png").returncode == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "a.jpg"], "cannot tell the format"),
        (["-o", "a.npy", "--reduce", "median"], "use max, min"),
        (["-o", "a.npy", "--range", "0,1"], "are for png"),
        (["-o", "grid.nvdb", "--format", "npy"], "also an input"),
    ],
)
def test_errors_are_one_line(raster, options, cause):
    done = raster(*options)
    assert (done.returncode, done.stderr.decode().count("\n")) == (
        2,
        1,
    ) and cause in done.stderr.decode()


def test_pipes(cli, tmp_path):
    grid = save(own("points"), tmp_path / "a.nvdb").read_bytes()
    options = "--channel", "count", "--reduce", "sum", "--format", "npy", "--json"
    done = cli("raster", "-", *options, stdin=grid)
    assert np.nansum(np.load(io.BytesIO(done.stdout))) == 600
    assert json.loads(done.stderr)["bands"] == ["count"]
