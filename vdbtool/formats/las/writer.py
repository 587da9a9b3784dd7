"""LAS 1.4 and LAZ, through laspy. A column that LAS has no field for goes in extra bytes."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, cast

import laspy
import lazrs
import numpy as np
from laspy.point.dims import DimensionKind

from vdbtool import __version__
from vdbtool.errors import VdbtoolError
from vdbtool.formats.crs import is_wkt
from vdbtool.formats.las import quantization
from vdbtool.formats.las.crs import describe_crs
from vdbtool.formats.las.records import RecordPacker
from vdbtool.formats.las.survey import RGB, Survey, survey_of
from vdbtool.formats.table import Field, Table, ascii_word, free_name, seekable
from vdbtool.threads import core_count

_INTENSITY = re.compile(r"(?i)(scalar_)?intensity")
_NAME_BYTES = 31
_MAX_EXTRA_FIELDS = 341  # 192 bytes describe each, in a record of at most 65,535
_NEWER_FIELDS = {"overlap", "scanner_channel", "scan_angle", "nir"}  # not in formats 0 to 3
_CHUNK_POINTS = 50_000  # lazrs gives each core one such chunk at a time
_MOST_WAITING = 256 << 20  # bytes of records that wait to be compressed


def write_las(file: BinaryIO, table: Table, compress: bool, scale: float | None = None) -> None:
    fields = table.scalar_fields(_spelled)
    fields = {name: field for name, field in fields.items() if field.column != "xyz"}
    header = laspy.LasHeader(version="1.4", point_format=_point_format(fields, table))
    header.generating_software = f"vdbtool {__version__}"
    header.global_encoding.gps_time_type = laspy.header.GpsTimeType("gps_time" in table.las)
    intensity = next((f for n, f in fields.items() if _INTENSITY.fullmatch(n)), None)
    intensity = fields.get("intensity", intensity)
    whole = {
        d.name for d in header.point_format.dimensions if d.kind != DimensionKind.FloatingPoint
    }
    survey = survey_of(table, {n: field for n, field in fields.items() if n in whole}, intensity)
    header.scales, header.offsets = steps = quantization.choose(
        table, survey.box, scale, survey.kept
    )
    fields = _add_extra_bytes(table, header, fields, survey)
    describe_crs(header, table.crs, table.las.get("geo_keys", {}))
    packer = RecordPacker(table, header.point_format, steps, survey, fields, intensity)
    with _writer(file, header, compress) as writer:
        batches = table.map(table.columns, packer.pack)
        _write_records(
            writer, _in_chunks(batches) if compress else batches, "return_number" in fields
        )
        writer.header.mins, writer.header.maxs = steps.rounded(survey.box)


def _write_records(writer: laspy.LasWriter, batches: Iterable[np.ndarray], numbered: bool) -> None:
    """Write records and count them by return, which is the first unless they are ``numbered``.

    ``write_points`` would also search them for their box, on one core, while the others wait.
    """
    header = writer.header
    for records in batches:
        points = laspy.PackedPointRecord(records, header.point_format)
        returns = np.bincount(points["return_number"]) if numbered else np.array([0, len(points)])
        header.number_of_points_by_return[: len(returns) - 1] += returns[1:].astype(np.uint64)
        header.point_count += len(points)
        writer.point_writer.write_points(points)


def _in_chunks(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same records, enough at a time to keep every core busy. Each lot lasts until the next."""
    lot, filled = np.empty(0, np.uint8), 0
    for batch in batches:
        if not len(lot):
            chunk = _CHUNK_POINTS * batch.itemsize
            lot = np.empty(chunk * max(1, min(2 * core_count(), _MOST_WAITING // chunk)), np.uint8)
        rest = batch.view(np.uint8)
        while len(rest):
            taken, rest = np.split(rest, [len(lot) - filled])
            lot[filled : filled + len(taken)] = taken
            if not (filled := (filled + len(taken)) % len(lot)):
                yield lot.view(batch.dtype)
    if filled:
        yield lot[:filled].view(batch.dtype)


@contextmanager
def _writer(file: BinaryIO, header: laspy.LasHeader, compress: bool) -> Iterator[laspy.LasWriter]:
    """lazrs hides why a write failed, and once stopped it cannot be closed."""
    with seekable(file) as out:
        watched = _Watched(out)
        try:
            writer = laspy.LasWriter(cast(BinaryIO, watched), header, compress, closefd=False)
            yield writer
            writer.close()
        except lazrs.LazrsError as error:
            raise watched.error or error from None


class _Watched:
    """A file that remembers the error of a call."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, getattr(self._file, name))

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError as error:
            self.error = error
            raise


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
            for how in survey.no_data.get(field.column, [])[:1]:
                scaling = (
                    {} if how.scale is None else dict(scales=[how.scale], offsets=[how.offset])
                )
                extra[-1] = laspy.ExtraBytesParams(name, how.dtype, no_data=[how.value], **scaling)
    if len(extra) > _MAX_EXTRA_FIELDS:
        cause = f"{table.source}: LAS holds {_MAX_EXTRA_FIELDS} extra fields, not {len(extra):,}"
        raise VdbtoolError(cause, "export to PLY")
    header.add_extra_dims(extra)
    for record in header.vlrs.get("ExtraBytesVlr"):
        for entry in record.extra_bytes_structs:
            # State no range: laspy would take it from each batch's first point.
            entry.options &= ~(entry.MIN_BIT_MASK | entry.MAX_BIT_MASK)
    return placed
