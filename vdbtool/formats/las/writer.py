"""LAS 1.4 and LAZ, through laspy. A column that LAS has no field for goes in extra bytes."""

import math
from collections.abc import Collection, Mapping
from typing import BinaryIO

import laspy
import numpy as np
from laspy.point.dims import DimensionInfo, DimensionKind

from vdbtool import __version__
from vdbtool.errors import VdbtoolError
from vdbtool.formats.las.crs import describe_crs, is_wkt
from vdbtool.formats.table import Field, Table, ascii_word, first_changed, free_name, seekable
from vdbtool.grid.columns import white_level
from vdbtool.grid.layout import INT32_MAX

_RGB = ("red", "green", "blue")
_NAME_BYTES = 31
_MAX_EXTRA_FIELDS = 341  # 192 bytes describe each, in a record of at most 65,535
_NEWER_FIELDS = {"overlap", "scanner_channel", "scan_angle", "nir"}  # not in formats 0 to 3


def write_las(file: BinaryIO, table: Table, compress: bool, scale: float | None = None) -> None:
    fields = table.scalar_fields(_spelled)
    fields = {name: field for name, field in fields.items() if field.column != "xyz"}
    header = laspy.LasHeader(version="1.4", point_format=_point_format(fields, table.crs))
    header.generating_software = f"vdbtool {__version__}"
    box, fractional, white = _survey(table, fields, header.point_format)
    header.scales, header.offsets = _quantization(table, box, scale)
    fields = _add_extra_bytes(table, header, fields, fractional)
    describe_crs(header, table.crs, box)
    with seekable(file) as out, laspy.LasWriter(out, header, compress, closefd=False) as writer:
        for batch in table.batches(table.columns):
            points = laspy.PackedPointRecord.zeros(len(batch["xyz"]), header.point_format)
            steps = np.rint((batch["xyz"] - header.offsets) / header.scales).astype(np.int32)
            points["X"], points["Y"], points["Z"] = steps.T
            points["return_number"] = points["number_of_returns"] = np.ones(len(points), np.uint8)
            for name, field in fields.items():
                dimension = header.point_format.dimension_by_name(name)
                values = field.take(batch)
                if name in _RGB and dimension.is_standard:
                    values = _color_levels(table, field, values, white)
                points[name] = _stored(table, field, values, dimension)
            writer.write_points(points)


def _spelled(name: str) -> str:
    """Spaces stay: scanners give extra bytes such names as ``Pulse width``."""
    return " ".join(map(ascii_word, name.split(" ")))[:_NAME_BYTES]


def _point_format(names: Collection[str], crs: str | None) -> int:
    """6 to 8, but 0 to 3 for what only they have: a scan angle's rank, and GeoTIFF keys."""
    has_color = all(name in names for name in _RGB)
    is_older = "scan_angle_rank" in names or (crs and not is_wkt(crs))
    if is_older and _NEWER_FIELDS.isdisjoint(names):
        return 2 * has_color + ("gps_time" in names)
    return 8 if "nir" in names else 6 + has_color


def _survey(
    table: Table, fields: Mapping[str, Field], point_format: laspy.PointFormat
) -> tuple[np.ndarray, set[str], int]:
    """The positions' box, the fields with fractions where LAS has whole numbers, and white."""
    whole = {d.name for d in point_format.dimensions if d.kind != DimensionKind.FloatingPoint}
    doubtful = {
        name: field
        for name, field in fields.items()
        if name in whole and field.dtype.kind == "f" and name not in _RGB
    }
    colors = [fields[name] for name in _RGB if name in whole and name in fields]
    corners, fractional, white = [], set(), 1
    for batch in table.batches({"xyz", *(field.column for field in [*doubtful.values(), *colors])}):
        white = max([white, *(white_level(field.dtype, [field.take(batch)]) for field in colors)])
        corners += [batch["xyz"].min(axis=0), batch["xyz"].max(axis=0)]
        for name, field in doubtful.items():
            if (np.floor(values := field.take(batch)) != values).any():
                fractional.add(name)
    seen = np.array(corners or [np.zeros(3)])
    if not np.isfinite(seen).all():
        raise table.misfit("xyz", seen[~np.isfinite(seen)][0], "LAS cannot", "export to PLY")
    return np.array([seen.min(axis=0), seen.max(axis=0)], np.float64), fractional, white


def _quantization(table: Table, box: np.ndarray, scale: float | None) -> tuple[np.ndarray, ...]:
    """Unless given, the scale is a power of ten: under a thousandth of a voxel, if that fits."""
    voxel = math.floor(math.log10(max(table.voxel_size, 1e-300)))
    for step in [scale] if scale else [10.0**n for n in range(min(voxel, 0) - 3, voxel + 1)]:
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = np.rint(box.mean(axis=0) / (1000 * step)) * (1000 * step)
            steps = np.rint((box - offsets) / step)
        if ((steps >= -INT32_MAX - 1) & (steps <= INT32_MAX)).all():
            return np.full(3, step), offsets + 0.0  # no negative zero
    raise VdbtoolError(
        f"{table.source}: positions span {np.ptp(box, axis=0).max():.6g}, and LAS holds 2^32 "
        f"steps of {step:g}",
        "give a larger `scale=`, or export to PLY",
    )


def _add_extra_bytes(
    table: Table, header: laspy.LasHeader, fields: Mapping[str, Field], fractional: set[str]
) -> dict[str, Field]:
    """Give the fields that are not LAS's own a place, and return all under their final names."""
    own = set(header.point_format.standard_dimension_names) - {"X", "Y", "Z"} - fractional
    placed = {name: field for name, field in fields.items() if name in own}
    reserved = {*header.point_format.dimension_names, *header.point_format.dtype().names}
    reserved |= set(laspy.point.dims.OLD_LASPY_NAMES)
    extra = []
    for name, field in fields.items():
        if name not in own:
            name = free_name(name, {*reserved, *placed})
            placed[name] = field
            stored = np.float32 if field.dtype == np.float16 else field.dtype
            extra.append(laspy.ExtraBytesParams(name, stored))
    if len(extra) > _MAX_EXTRA_FIELDS:
        cause = f"{table.source}: LAS holds {_MAX_EXTRA_FIELDS} extra fields, not {len(extra):,}"
        raise VdbtoolError(cause, "export to PLY")
    header.add_extra_dims(extra)
    for record in header.vlrs.get("ExtraBytesVlr"):
        for entry in record.extra_bytes_structs:
            entry.options = 0  # state no range: laspy would take it from each batch's first point
    return placed


def _stored(table: Table, field: Field, values: np.ndarray, dimension: DimensionInfo) -> np.ndarray:
    if not dimension.is_standard:
        return values
    dtype = dimension.dtype or np.dtype(np.uint8)
    misfit = first_changed(values, dtype)
    if misfit is None and dimension.kind == DimensionKind.BitField and values.max() > dimension.max:
        misfit = values.max()
    if misfit is not None:
        holder = f"LAS's {dimension.num_bits}-bit {dimension.name} cannot"
        raise table.misfit(field.column, misfit, holder, "give it another name, or export to PLY")
    return values.astype(dtype)


def _color_levels(table: Table, field: Field, values: np.ndarray, white: int) -> np.ndarray:
    """LAS colours have 16 bits."""
    if len(outside := values[~((values >= 0) & (values <= white))]):
        holder = f"is not from 0 to {white:,}, as LAS needs"
        raise table.misfit(field.column, outside[0], holder, "export to PLY")
    if values.dtype.kind == "f":
        return np.rint(values.astype(np.float64) * (65_535 // white))
    return values.astype(np.uint16) * np.uint16(65_535 // white)
