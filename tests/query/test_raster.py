"""Rasters against a dense array of the same voxels."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

from tests.grids import own, probe, with_channels
from tests.helpers import build as build_quietly
from vdbtool.arrays import to_host
from vdbtool.errors import TooLargeError, UsageError, VdbtoolError, VdbtoolWarning
from vdbtool.grid.access import Depth
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import Tiles
from vdbtool.kernels.device import CPU
from vdbtool.kernels.walk import Walk
from vdbtool.ops.pack import pack
from vdbtool.ops.unpack import unpack
from vdbtool.query import raster
from vdbtool.query.raster import REDUCTIONS, rasterize


def build(xyz, voxel_size=1.0, **options):
    return build_quietly(np.asarray(xyz), voxel_size, device="cpu", **options)


def raster_of(grid, backend, channel=None, reduce="max"):
    made = rasterize(Walk(grid, backend), channel, reduce)
    made = made._replace(values=to_host(made.values))
    if backend.is_gpu:
        assert made.values.tobytes() == raster_of(grid, CPU, channel, reduce).values.tobytes()
    return made


def reduced(active, values, reduce):
    """Of dense [x, y, z] arrays, as rows from the north."""
    values = np.where(active, values.astype(float), np.nan)
    counts = (values == values).sum(axis=2)
    if reduce in ("top", "bottom"):
        level = active.argmax(2) if reduce == "bottom" else -1 - active[..., ::-1].argmax(2)
        return np.take_along_axis(values, level[..., None], 2)[..., 0].T[::-1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        found = counts if reduce == "count" else getattr(np, f"nan{reduce}")(values, axis=2)
    return np.where(counts, found, np.nan).T[::-1]


def dense(grid):
    """Whether each voxel of the grid's box is active, its height, and the answers there."""
    low, high = grid.root["box"]
    shape = tuple(high - low + 1)
    ijk = np.indices(shape).reshape(3, -1).T + low
    found = probe(grid, ijk)
    columns = {None: grid.transform.to_world(ijk)[:, 2], "value": found.value, **found.channels}
    return found.active.reshape(shape), {
        name: rows.reshape(*shape, *rows.shape[1:]) for name, rows in columns.items()
    }


def placed_by(grid, matrix, origin=(0, 0, 0)):
    volume, matrix = unpack(grid, CPU), np.array(matrix, float)
    transform = Transform(matrix, np.linalg.inv(matrix), np.array(origin, float))
    return pack(replace(volume, info=volume.info._replace(transform=transform)), CPU)


@pytest.fixture(scope="module")
def speckled():
    """Voxels on both sides of every kind of node's corner, with gaps and NaN."""
    random = np.random.default_rng(1)
    grid = build(random.integers(-9, 7, (700, 3)) * 0.3, 0.3, type="index")
    count = int(grid.header["active_voxels"])
    noisy = np.where(random.random((count, 3)) < 0.3, np.nan, random.normal(size=(count, 3)))
    grid = with_channels(grid, v=noisy.astype("f4"), id=random.integers(2**24, 2**40, count))
    return grid, *dense(grid)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_each_reduction_is_numpys(backend, speckled, reduce, monkeypatch):
    monkeypatch.setattr(raster, "_BATCH", 500)
    grid, active, columns = speckled
    for channel in (None, "id"):
        made, wanted = raster_of(grid, backend, channel, reduce), columns[channel]
        assert made.values.dtype == np.float64
        np.testing.assert_allclose(made.values, reduced(active, wanted, reduce), 1e-14, 1e-14)
    vectors = raster_of(grid, backend, "v", reduce)
    wanted = [reduced(active, columns["v"][..., band], reduce) for band in range(3)]
    np.testing.assert_allclose(vectors.values, wanted, 1e-14, 1e-14)
    assert vectors.bands == ("v_0", "v_1", "v_2")
    assert vectors.values.dtype == ("f8" if reduce in ("sum", "mean", "count") else "f4")
    np.testing.assert_allclose(raster_of(grid, backend, "v_1", reduce).values, wanted[1], 1e-14)


def test_active_tiles_count_as_their_voxels(backend):
    grid = own("fog")
    assert Walk(grid, CPU).active_totals[Depth.LOWER]
    active, columns = dense(grid)
    for reduce in REDUCTIONS:
        for channel in (None, "value"):
            wanted = reduced(active, columns[channel], reduce)
            np.testing.assert_allclose(raster_of(grid, backend, channel, reduce).values, wanted)


@pytest.mark.parametrize("with_leaf", [False, True])
def test_tiles_of_several_sizes(backend, with_leaf):
    def tile(origin, value):
        return Tiles(np.array([origin], np.int32), np.ones(1, bool), np.array([value], np.float32))

    volume = unpack(build([[-3.0, 5, 900]] if with_leaf else np.empty((0, 3)), type="float"), CPU)
    tiles = {Depth.UPPER: tile([-128, 0, 0], 2), Depth.LOWER: tile([-8, 0, -8], 5)}
    grid = pack(replace(volume, tiles=tiles), CPU)
    sums, tops = np.full((128, 128), 256.0), np.full((128, 128), 127.0)
    sums[-8:, -8:] += 40
    if with_leaf:
        sums[-6, -3], tops[-6, -3] = 297, 900
    assert np.array_equal(raster_of(grid, backend, "value", "sum").values, sums)
    assert np.array_equal(raster_of(grid, backend).values, tops)
    assert raster_of(grid, backend).bounds == (-128.5, -0.5, -0.5, 127.5)


@pytest.mark.parametrize(
    "matrix",
    [
        np.diag([2, 3, 0.5]),
        np.diag([-2, -3, -0.5]),
        [[np.cos(np.pi / 2), 0, 2], [-1, 0, 0], [0, 3, 0]],
    ],
)
def test_cells_lie_under_their_voxels(backend, speckled, matrix):
    grid = placed_by(speckled[0], matrix, (500_000, 4e6, 10))
    ijk = Walk(grid, CPU).coordinates()
    xyz, ids = grid.transform.to_world(ijk), probe(grid, ijk).channels["id"]
    made = raster_of(grid, backend, "id", "top")
    column, row = ((xyz[:, :2] - made.corner) / made.cell_size * [1, -1] - 0.5).T
    assert np.allclose([column, row], np.rint([column, row]), 0, 1e-6)
    tops, heights = np.full((2, round(row.max()) + 1, round(column.max()) + 1), np.nan)
    for n in xyz[:, 2].argsort():
        cell = round(row[n]), round(column[n])
        tops[cell], heights[cell] = ids[n], xyz[n, 2]
    np.testing.assert_array_equal(made.values, tops)
    np.testing.assert_array_equal(raster_of(grid, backend).values, heights)


def test_point_and_float_grids_give_their_counts(backend):
    wanted = raster_of(own("index"), backend, "count", "sum").values
    assert np.nansum(wanted) == 600
    for kind in ("points", "float"):
        np.testing.assert_array_equal(raster_of(own(kind), backend, "count", "sum").values, wanted)


def test_infinities_that_cancel_stay_nan_across_batches(backend, monkeypatch):
    monkeypatch.setattr(raster, "_BATCH", 1)
    grid = build([[0.0, 0, 0], [0, 0, 8], [0, 0, 16]], type="index")
    grid = with_channels(grid, v=np.array([np.inf, -np.inf, 1]))
    assert np.isnan(raster_of(grid, backend, "v", "sum").values).all()


def test_rounded_whole_numbers_get_a_warning(backend):
    grid = with_channels(build([[0.0, 0, 0]], type="index"), id=np.array([2**53 + 1]))
    with pytest.warns(VdbtoolWarning, match="float64 rounds"):
        raster_of(grid, backend, "id")


def test_what_has_no_raster_is_refused(backend, monkeypatch):
    def refused(grid, kind, cause, channel=None):
        with pytest.raises(kind, match=cause):
            raster_of(grid, backend, channel)

    refused(build(np.empty((0, 3))), VdbtoolError, "no active voxels")
    refused(placed_by(own("index"), [[1, 1, 0], [-1, 1, 0], [0, 0, 1]]), VdbtoolError, "turned")
    refused(own("index"), UsageError, "choose from count, color, .* red", "colour")
    refused(own("points"), UsageError, "build the grid with `channels='color'`", "color")
    far = build([[-2e9, -2e9, 0], [2e9, 2e9, 0]], type="index")
    refused(far, TooLargeError, "4,000,000,001 x 4,000,000,001 cells .* the limit is")
    monkeypatch.setattr(backend, "has_room", lambda size: size < 10**6)
    refused(build([[0.0, 0, 0], [999, 99, 0]]), TooLargeError, "1,000 x 100 cells needs 2.6 MB")
