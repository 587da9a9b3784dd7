"""LAS 1.4 and LAZ, through laspy. A column that LAS has no field for goes in extra bytes."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, cast

import laspy
import lazrs
import numpy as np
from laspy.point.dims import DimensionInfo, DimensionKind

from vdbtool import __version__
from vdbtool.errors import VdbtoolError
from vdbtool.formats.crs import is_wkt
from vdbtool.formats.las import quantization
from vdbtool.formats.las.crs import describe_crs
from vdbtool.formats.las.notes import NoData, no_data_of
from vdbtool.formats.table import Field, Table, ascii_word, first_changed, free_name, seekable
from vdbtool.grid.columns import white_level

_RGB = ("red", "green", "blue")
_INTENSITY = re.compile(r"(?i)(scalar_)?intensity")
_NAME_BYTES = 31
_MAX_EXTRA_FIELDS = 341  # 192 bytes describe each, in a record of at most 65,535
_NEWER_FIELDS = {"overlap", "scanner_channel", "scan_angle", "nir"}  # not in formats 0 to 3


@dataclass
class _Survey:
    """What a first pass over the rows has found."""

    box: np.ndarray
    kept: quantization.Quantization | None  #: the inputs' own, if every position lies on it
    no_data: dict[str, NoData]  #: by column, where it holds every value
    fractional: set[str]  #: the fields with fractions where LAS has whole numbers
    white: int = 1
    brightest: float = 0  #: of intensities that are not whole


def write_las(file: BinaryIO, table: Table, compress: bool, scale: float | None = None) -> None:
    fields = table.scalar_fields(_spelled)
    fields = {name: field for name, field in fields.items() if field.column != "xyz"}
    header = laspy.LasHeader(version="1.4", point_format=_point_format(fields, table))
    header.generating_software = f"vdbtool {__version__}"
    header.global_encoding.gps_time_type = laspy.header.GpsTimeType("gps_time" in table.las)
    intensity = next((f for n, f in fields.items() if _INTENSITY.fullmatch(n)), None)
    intensity = fields.get("intensity", intensity)
    survey = _survey(table, fields, header.point_format, intensity)
    header.scales, header.offsets = steps = quantization.choose(
        table, survey.box, scale, survey.kept
    )
    fields = _add_extra_bytes(table, header, fields, survey)
    describe_crs(header, table.crs, table.las.get("geo_keys", {}))
    with _writer(file, header, compress) as writer:
        for batch in table.batches(table.columns):
            points = laspy.PackedPointRecord.zeros(len(batch["xyz"]), header.point_format)
            points["X"], points["Y"], points["Z"] = (
                np.rint(steps.steps(batch["xyz"])).astype("i4").T
            )
            points["return_number"] = points["number_of_returns"] = np.ones(len(points), np.uint8)
            if intensity and "intensity" not in fields:
                points["intensity"] = _intensity_levels(intensity.take(batch), survey.brightest)
            for name, field in fields.items():
                dimension = header.point_format.dimension_by_name(name)
                values = field.take(batch)
                if not dimension.is_standard:
                    how = survey.no_data.get(field.column)
                    points.array[name] = how.stored(values) if how else values
                    continue
                if name in _RGB:
                    values = _color_levels(table, field, values, survey.white)
                points[name] = _stored(table, field, values, dimension)
            writer.write_points(points)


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
    has_color = all(name in names for name in _RGB)
    is_older = "scan_angle_rank" in names or "geo_keys" in table.las
    is_older |= bool(table.crs and not is_wkt(table.crs))
    if is_older and _NEWER_FIELDS.isdisjoint(names):
        return 2 * has_color + ("gps_time" in names)
    return 8 if "nir" in names else 6 + has_color


def _survey(
    table: Table, fields: Mapping[str, Field], layout: laspy.PointFormat, intensity: Field | None
) -> _Survey:
    whole = {d.name for d in layout.dimensions if d.kind != DimensionKind.FloatingPoint}
    doubtful = {
        name: field
        for name, field in fields.items()
        if name in whole and field.dtype.kind == "f" and name not in _RGB
    }
    colors = [fields[name] for name in _RGB if name in whole and name in fields]
    declared = no_data_of(table.las)
    # A mean need not fit the type of what it is a mean of, but can still have its no-data value.
    ways = {column: [how, how.as_floats()] for column, how in declared.items()}
    watched = [*doubtful.values(), *colors, *filter(None, [intensity])]
    found, corners = _Survey(np.empty(0), quantization.of_inputs(table), {}, set()), []
    for batch in table.batches({"xyz", *declared, *(field.column for field in watched)}):
        found.white = max([found.white, *(white_level(f.dtype, [f.take(batch)]) for f in colors)])
        corners += [batch["xyz"].min(axis=0), batch["xyz"].max(axis=0)]
        found.kept = found.kept if found.kept and found.kept.keeps(batch["xyz"]) else None
        ways = {c: [how for how in hows if how.holds(batch[c])] for c, hows in ways.items()}
        for name, field in doubtful.items():
            if (np.floor(values := field.take(batch)) != values).any():
                found.fractional.add(name)
        if intensity and intensity.dtype.kind == "f":
            found.brightest = np.fmax.reduce(intensity.take(batch), initial=found.brightest)
    seen = np.array(corners or [np.zeros(3)])
    if not np.isfinite(seen).all():
        raise table.misfit("xyz", seen[~np.isfinite(seen)][0], "LAS cannot", "export to PLY")
    found.box = np.array([seen.min(axis=0), seen.max(axis=0)], np.float64)
    found.no_data = {column: hows[0] for column, hows in ways.items() if hows}
    return found


def _add_extra_bytes(
    table: Table, header: laspy.LasHeader, fields: Mapping[str, Field], survey: _Survey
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
            if how := survey.no_data.get(field.column):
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


def _stored(table: Table, field: Field, values: np.ndarray, dimension: DimensionInfo) -> np.ndarray:
    dtype = dimension.dtype or np.dtype(np.uint8)
    misfit = first_changed(values, dtype)
    if misfit is None and dimension.kind == DimensionKind.BitField and values.max() > dimension.max:
        misfit = values.max()
    if misfit is not None:
        holder = f"LAS's {dimension.num_bits}-bit {dimension.name} cannot"
        raise table.misfit(field.column, misfit, holder, "give it another name, or export to PLY")
    return values.astype(dtype)


def _intensity_levels(values: np.ndarray, brightest: float) -> np.ndarray:
    """The nearest that 16 bits have, where most programs look. Fractions of 1 fill that range."""
    levels = np.nan_to_num(values.astype(np.float64)).clip(0, 65_535)
    return np.rint(levels * 65_535 if 0 < brightest <= 1 else levels).astype(np.uint16)


def _color_levels(table: Table, field: Field, values: np.ndarray, white: int) -> np.ndarray:
    """LAS colours have 16 bits."""
    if len(outside := values[~((values >= 0) & (values <= white))]):
        holder = f"is not from 0 to {white:,}, as LAS needs"
        raise table.misfit(field.column, outside[0], holder, "export to PLY")
    if values.dtype.kind == "f":
        return np.rint(values.astype(np.float64) * (65_535 // white))
    return values.astype(np.uint16) * np.uint16(65_535 // white)
