"""``raster``: check the options, reduce a grid's columns, and write the file whole."""

import os
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from vdbtool.arrays import to_host
from vdbtool.errors import UsageError, check_choice
from vdbtool.formats.las.notes import las_notes_of
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.kernels.walk import Walk
from vdbtool.output import StrPath, is_stdout, open_output
from vdbtool.query.placement import backend_for, leaf_voxels, run_placed
from vdbtool.query.raster import REDUCTIONS, Raster, rasterize
from vdbtool.render.palettes import check_colormap

FORMATS = ("tif", "npy", "png")
_WORTH_A_GPU = 10_000_000  # voxels


@dataclass(frozen=True)
class RasterOptions:
    """The options of ``vdbtool raster``, which docs/raster.md describes."""

    format: str
    channel: str | None = None
    reduce: str = "max"
    colormap: str | None = None
    limits: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        check_choice("format", self.format, FORMATS)
        check_choice("reduction", self.reduce, REDUCTIONS)
        check_colormap(self.colormap, self.limits)
        if (self.colormap or self.limits) and self.format != "png":
            raise UsageError(f"--colormap and --range are for png, not for {self.format}")
        if self.format == "tif":
            import_module("vdbtool.formats.geotiff")  # a missing extra is told before any work


def raster_format(path: StrPath, given: str | None) -> str:
    """The one ``given``, or else the one that the name ends with. Standard output takes GeoTIFF."""
    ending = (given or ("tif" if is_stdout(path) else os.path.splitext(path)[1][1:])).lower()
    if not given and ending not in (*FORMATS, "tiff"):
        remedy = f"end the name with one of .{', .'.join(FORMATS)}, or give --format"
        raise UsageError(f"{path}: cannot tell the format", remedy)
    return "tif" if ending == "tiff" else ending


def write_raster(
    grid: GridBuffer, path: StrPath, options: RasterOptions, device: str | None
) -> dict[str, Any]:
    """Write a grid's raster, and give what ``--json`` prints."""
    backend = backend_for(grid, device, small=leaf_voxels(grid) < _WORTH_A_GPU)
    raster, backend = run_placed(partial(_on_host, grid, options), backend, device)
    bands = raster.values.reshape(-1, *raster.values.shape[-2:])
    crs = grid.notes.get("crs")
    if options.format == "png":
        from vdbtool.render.canvas import save_png
        from vdbtool.render.rasters import draw_raster, raster_coloring

        coloring = raster_coloring(grid, options.channel, options.reduce, len(bands))
        save_png(draw_raster(bands, coloring, options.colormap, options.limits), path)
    elif options.format == "npy":
        with open_output(path) as file:  # np.save would ask a pipe for its position
            header = np.lib.format.header_data_from_array_1_0(raster.values)
            np.lib.format.write_array_header_1_0(file, header)
            file.write(raster.values.data)
    else:
        from vdbtool.formats.geotiff import write_geotiff

        geo_keys = las_notes_of(grid).get("geo_keys", {})
        with open_output(path) as file:
            write_geotiff(file, bands, raster.bands, _geotransform(raster), crs, geo_keys)
    return _describe(raster) | {"reduce": options.reduce, "crs": crs, "device": backend.name}


def _on_host(grid: GridBuffer, options: RasterOptions, backend: Backend) -> Raster:
    raster = rasterize(Walk(grid, backend), options.channel, options.reduce)
    return raster._replace(values=to_host(raster.values))


def _geotransform(raster: Raster) -> list[float]:
    """GDAL's six numbers, which take a cell's corner to the world."""
    (west, north), (width, height) = raster.corner, raster.cell_size
    return [west, width, 0.0, north, 0.0, -height]


def _describe(raster: Raster) -> dict[str, Any]:
    height, width = raster.values.shape[-2:]
    cells = raster.values.reshape(-1, height * width)
    low, high = CPU.measure.ranges(cells.ravel()).tolist()
    return {
        "width": width,
        "height": height,
        "bands": raster.bands,
        "dtype": cells.dtype.name,
        "cell_size": raster.cell_size,
        "bounds": raster.bounds,
        "geotransform": _geotransform(raster),
        "filled": height * width - int(np.count_nonzero(np.isnan(cells).all(axis=0))),
        "min": low,
        "max": high,
    }
