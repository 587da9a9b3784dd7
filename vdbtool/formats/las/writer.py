"""LAS 1.4 and LAZ, through laspy. A column that LAS has no field for goes in extra bytes."""

import re
from collections.abc import Collection, Mapping
from typing import BinaryIO

import laspy
import numpy as np

from vdbtool import __version__
from vdbtool.errors import VdbtoolError
from vdbtool.formats.crs import is_wkt
from vdbtool.formats.las import quantization
from vdbtool.formats.las.crs import describe_crs
from vdbtool.formats.las.file import write_records
from vdbtool.formats.las.records import RecordPacker
from vdbtool.formats.las.survey import RGB, Survey, survey_of
from vdbtool.formats.table import Field, Table, ascii_word, free_name

_INTENSITY = re.compile(r"(?i)(scalar_)?intensity")
_NAME_BYTES = 31
_MAX_EXTRA_FIELDS = 341  # 192 bytes describe each, in a record of at most 65,535
_NEWER_FIELDS = {"overlap", "scanner_channel", "scan_angle", "nir"}  # not in formats 0 to 3


def write_las(file: BinaryIO, table: Table, compress: bool, scale: float | None = None) -> None:
    fields = table.scalar_fields(_spelled)
    fields = {name: field for name, field in fields.items() if field.column != "xyz"}
    header = laspy.LasHeader(version="1.4", point_format=_point_format(fields, table))
    header.generating_software = f"vdbtool {__version__}"
    header.global_encoding.gps_time_type = laspy.header.GpsTimeType("gps_time" in table.las)
    intensity = next((f for n, f in fields.items() if _INTENSITY.fullmatch(n)), None)
    intensity = fields.get("intensity", intensity)
    survey = survey_of(table, fields, header.point_format, intensity)
    steps = quantization.choose(table, survey.box, scale, survey.kept)
    header.scales, header.offsets = steps
    header.mins, header.maxs = steps.rounded(survey.box)
    fields = _add_extra_bytes(table, header, fields, survey)
    describe_crs(header, table.crs, table.las.get("geo_keys", {}))
    packer = RecordPacker(table, header.point_format, steps, survey, fields, intensity)
    batches, only_first = table.map(table.columns, packer.pack), "return_number" not in fields
    write_records(file, header, batches, compress=compress, only_first_returns=only_first)


def check_extra_fields(source: str, count: int) -> None:
    if count > _MAX_EXTRA_FIELDS:
        cause = f"{source}: LAS holds {_MAX_EXTRA_FIELDS} extra fields, not {count:,}"
        raise VdbtoolError(cause, "export to PLY")


def _spelled(name: str) -> str:
    """Spaces stay: scanners give extra bytes such names as ``Pulse width``."""
    return " ".join(map(ascii_word, name.split(" ")))[:_NAME_BYTES]


def _point_format(names: Collection[str], table: Table) -> int:
    """6 to 8, but 0 to 3 for what only they have: a scan angle's rank, and GeoTIFF keys."""
    has_color = all(name in names for name in RGB)
    is_older = "scan_angle_rank" in names or "geo_keys" in table.las
    is_older |= bool(table.crs and not is_wkt(table.crs))
    if is_older and _NEWER_FIELDS.isdisjoint(names):
        return 2 * has_color + ("gps_time" in names)
    return 8 if "nir" in names else 6 + has_color


def _add_extra_bytes(
    table: Table, header: laspy.LasHeader, fields: Mapping[str, Field], survey: Survey
) -> dict[str, Field]:
    """Give the fields that are not LAS's own a place, and return all under their final names."""
    own = set(header.point_format.standard_dimension_names) - {"X", "Y", "Z"} - survey.fractional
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
            if how := survey.no_data_for(field):
                scaling = (
                    {} if how.scale is None else dict(scales=[how.scale], offsets=[how.offset])
                )
                extra[-1] = laspy.ExtraBytesParams(name, how.dtype, no_data=[how.value], **scaling)
    check_extra_fields(table.source, len(extra))
    header.add_extra_dims(extra)
    for record in header.vlrs.get("ExtraBytesVlr"):
        for entry in record.extra_bytes_structs:
            # State no range: laspy would take it from each batch's first point.
            entry.options &= ~(entry.MIN_BIT_MASK | entry.MAX_BIT_MASK)
    return placed
