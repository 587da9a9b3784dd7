"""A table's rows as LAS point records, put together where the rows are."""

from collections.abc import Mapping
from dataclasses import dataclass

import laspy
import numpy as np
from laspy.point.dims import DimensionKind, get_sub_fields_dict

from vdbtool.arrays import Array, to_host
from vdbtool.formats.las.quantization import Quantization
from vdbtool.formats.las.survey import RGB, Survey
from vdbtool.formats.table import Field, Table, TableRows

_BRIGHTEST = 65_535


@dataclass(frozen=True)
class RecordPacker:
    """How each batch of a table becomes records."""

    table: Table
    layout: laspy.PointFormat
    steps: Quantization
    survey: Survey
    fields: Mapping[str, Field]  #: by their names in ``layout``
    intensity: Field | None  #: what to round into that field, if none of ``fields`` is for it

    def pack(self, batch: TableRows) -> np.ndarray:
        """Records on the host."""
        backend = self.table.backend
        xyz = np.rint(self.steps.steps(backend.table.to_doubles(batch["xyz"]))).astype(np.int32)
        columns = {axis: xyz[:, number] for number, axis in enumerate("XYZ")}
        columns["return_number"] = columns["number_of_returns"] = backend.xp.ones(len(xyz), "u1")
        if self.intensity and "intensity" not in self.fields:
            columns["intensity"] = self._intensity_levels(self.intensity.take(batch))
        for name, field in self.fields.items():
            columns[name] = self._stored(name, field, field.take(batch))
        for name, (byte, bits) in get_sub_fields_dict(self.layout.id).items():
            if name in columns:
                shifted = columns.pop(name) * np.uint8(bits.mask & -bits.mask)
                columns[byte] = columns[byte] | shifted if byte in columns else shifted
        return self.table.records(columns, self.layout.dtype())

    def _stored(self, name: str, field: Field, values: Array) -> Array:
        table, dimension = self.table, self.layout.dimension_by_name(name)
        if dimension.is_standard and name in RGB:
            return self._color_levels(field, values)
        if not dimension.is_standard and (how := self.survey.no_data_for(field)):
            return table.backend.asarray(how.stored(to_host(values)))
        holder = f"LAS's {dimension.num_bits}-bit {dimension.name} cannot"
        misfit = holder, "give it another name, or export to PLY"
        stored = table.exactly(field.column, values, dimension.dtype or np.dtype("u1"), *misfit)
        if dimension.kind == DimensionKind.BitField:
            greatest = table.backend.measure.ranges(stored)[1]
            if greatest > dimension.max:
                raise table.misfit(field.column, greatest.astype(field.dtype), *misfit)
        return stored

    def _intensity_levels(self, values: Array) -> Array:
        """The nearest that 16 bits have, where most programs look. Fractions of 1 fill them."""
        levels = np.nan_to_num(self.table.backend.table.to_doubles(values)).clip(0, _BRIGHTEST)
        scale = _BRIGHTEST if 0 < self.survey.brightest <= 1 else 1
        return np.rint(levels * scale).astype(np.uint16)

    def _color_levels(self, field: Field, values: Array) -> Array:
        """LAS colours have 16 bits."""
        levels, white = self.table.backend.table.to_doubles(values), self.survey.white
        if not self.table.backend.measure.all_true(within := (levels >= 0) & (levels <= white)):
            holder = f"is not from 0 to {white:,}, as LAS needs"
            outside = to_host(values)[~to_host(within)]
            raise self.table.misfit(field.column, outside[0], holder, "export to PLY")
        return np.rint(levels * (_BRIGHTEST // white)).astype(np.uint16)
