"""A first pass over a table's rows, for what a LAS header must say before any point is written."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import laspy
import numpy as np
from laspy.point.dims import DimensionKind

from vdbtool.arrays import Array, to_host
from vdbtool.formats.las import quantization
from vdbtool.formats.las.notes import NoData, no_data_of
from vdbtool.formats.table import Field, Table, TableRows

RGB = ("red", "green", "blue")


class Survey(NamedTuple):
    """What holds for some rows."""

    box: np.ndarray
    kept: quantization.Quantization | None  #: the inputs' own, if every position lies on it
    no_data: dict[str, list[NoData]]  #: by column, the ways that hold every value, the best first
    fractional: set[str]  #: the fields with fractions where LAS has whole numbers
    white: int = 1
    brightest: float = 0  #: of intensities that are not whole

    def no_data_for(self, field: Field) -> NoData | None:
        return next(iter(self.no_data.get(field.column, ())), None)

    def joined(self, other: "Survey") -> "Survey":
        low, high = np.minimum(self.box[0], other.box[0]), np.maximum(self.box[1], other.box[1])
        return Survey(
            box=np.stack([low, high]),
            kept=self.kept and other.kept,
            no_data={
                c: [w for w in ways if w in other.no_data[c]] for c, ways in self.no_data.items()
            },
            fractional=self.fractional | other.fractional,
            white=max(self.white, other.white),
            brightest=max(self.brightest, other.brightest),
        )


def survey_of(
    table: Table, fields: Mapping[str, Field], layout: laspy.PointFormat, intensity: Field | None
) -> Survey:
    """Of all the rows, whose ``fields`` are to go into records of this ``layout``."""
    integers = {d.name for d in layout.dimensions if d.kind != DimensionKind.FloatingPoint}
    whole = {name: field for name, field in fields.items() if name in integers}
    doubtful = {n: field for n, field in whole.items() if field.dtype.kind == "f" and n not in RGB}
    colors = [whole[name] for name in RGB if name in whole]
    intensities = [intensity] if intensity and intensity.dtype.kind == "f" else []
    # A mean need not fit the type of what it is a mean of, but can still have its no-data value.
    ways = {column: [how, how.as_floats()] for column, how in no_data_of(table.las).items()}
    kept = quantization.of_inputs(table)
    to_doubles, measure = table.backend.table.to_doubles, table.backend.measure

    def are_whole(values: Array) -> bool:
        return measure.all_true(np.floor(doubles := to_doubles(values)) == doubles)

    def survey_batch(batch: TableRows) -> Survey:
        xyz = to_doubles(batch["xyz"])
        if not measure.all_true(finite := np.isfinite(xyz)):
            raise table.misfit("xyz", to_host(xyz[~finite])[0], "LAS cannot", "export to PLY")
        return Survey(
            box=measure.ranges(xyz),
            kept=kept if kept and measure.all_true(kept.keeps(xyz)) else None,
            no_data={c: [w for w in ways[c] if w.holds(to_host(batch[c]))] for c in ways},
            fractional={n for n, f in doubtful.items() if not are_whole(f.take(batch))},
            white=max([1, *(table.white_of(f.take(batch)) for f in colors)]),
            brightest=max([0, *(float(measure.ranges(f.take(batch))[1]) for f in intensities)]),
        )

    watched = {field.column for field in (*doubtful.values(), *colors, *intensities)}
    surveys = table.map({"xyz", *ways, *watched}, survey_batch)
    return reduce(
        Survey.joined, surveys, next(surveys, Survey(np.zeros((2, 3)), kept, ways, set()))
    )
