"""GeoTIFF, through rasterio: tiled and deflated, with NaN for no data."""

import io
import shutil
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.crs import horizontal, parse
from vdbtool.threads import core_count

try:
    import rasterio
    from rasterio.crs import CRS
except ImportError:
    remedy = "install vdbtool with its geotiff extra, or write .npy or .png"
    raise VdbtoolError("writing GeoTIFF needs rasterio", remedy) from None

_LAYOUT = dict(tiled=True, interleave="band", compress="deflate", predictor=3, bigtiff="if_safer")
_KEY_DIRECTORY, _KEY_DOUBLES, _KEY_TEXT = 34735, 34736, 34737


def write_geotiff(
    file: BinaryIO,
    bands: np.ndarray,
    names: Sequence[str],
    geotransform: Sequence[float],
    crs: str | None,
    geo_keys: Mapping[str, str],
) -> None:
    """Write (bands, rows, columns) floats. ``geo_keys`` are those of a grid's notes on LAS files.

    GDAL goes back and forth in a file, so it is made in memory, and compressed there.
    """
    count, height, width = bands.shape
    size = dict(count=count, height=height, width=width, dtype=bands.dtype, nodata=np.nan)
    # With no side file, what GeoTIFF's own keys cannot say is seen to be missing.
    settings = rasterio.Env(GDAL_PAM_ENABLED=False, GTIFF_REPORT_COMPD_CS=True)
    with settings, warnings.catch_warnings(), rasterio.MemoryFile() as memory:
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        system = _from_keys(geo_keys) or _from_text(crs)
        place = dict(transform=rasterio.Affine.from_gdal(*geotransform), crs=system)
        with memory.open(
            driver="GTiff", num_threads=core_count(), **size, **place, **_LAYOUT
        ) as tif:
            tif.write(bands)
            tif.descriptions = names
        with memory.open() as written:
            if (crs or geo_keys) and not written.crs:
                what = f"the coordinate system {crs[:80]!r}" if crs else "the coordinate system"
                warn(f"GeoTIFF cannot state {what}; assign one with gdal_edit -a_srs")
        memory.seek(0)
        shutil.copyfileobj(memory, file)


def _from_text(crs: str | None) -> Any:
    if not crs:
        return None
    if not (system := parse(crs)) and (system := parse(horizontal(crs))):
        warn(f"the vertical code of {crs} is unknown, so it is left out")
    try:
        return system and CRS.from_wkt(system.to_wkt())
    except rasterio.errors.CRSError:
        return None


def _from_keys(geo_keys: Mapping[str, str]) -> Any:
    """LAS's keys are GeoTIFF's own, so GDAL reads them from a picture of one pixel."""
    if not geo_keys:
        return None
    from PIL import Image, TiffImagePlugin, TiffTags

    tags, picture = TiffImagePlugin.ImageFileDirectory_v2(), io.BytesIO()
    kinds = {_KEY_DIRECTORY: (TiffTags.SHORT, "<u2"), _KEY_DOUBLES: (TiffTags.DOUBLE, "<f8")}
    for number, text in geo_keys.items():
        tag, record = int(number), bytes.fromhex(text)
        if tag == _KEY_TEXT:
            tags.tagtype[tag], tags[tag] = TiffTags.ASCII, record.replace(b"\0", b"|")
            continue
        kind, dtype = kinds[tag]
        if numbers := np.frombuffer(
            record, dtype, len(record) // np.dtype(dtype).itemsize
        ).tolist():
            tags.tagtype[tag], tags[tag] = kind, tuple(numbers)
    Image.new("L", (1, 1)).save(picture, "TIFF", tiffinfo=tags)
    with rasterio.MemoryFile(picture.getvalue()) as memory, memory.open() as tif:
        return tif.crs if tif.crs and (tif.crs.is_projected or tif.crs.is_geographic) else None
