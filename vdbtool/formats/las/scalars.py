"""The numbers in a LAS record: bit fields, scaled extra bytes, and those that may be missing."""

from typing import NamedTuple

import laspy
import numpy as np
from laspy.point.dims import COMPOSED_FIELDS, DimensionInfo

from vdbtool.formats.clouds import names
from vdbtool.formats.clouds.reader import Fields
from vdbtool.formats.las.notes import NoData
from vdbtool.formats.stream import Stream
from vdbtool.kernels.records import RecordField


class Scalar(NamedTuple):
    dimension: DimensionInfo
    element: int
    field: str  #: of the stored record
    mask: int = 0  #: its bits, where it shares a byte
    no_data: np.generic | None = None  #: the stored value that is read as NaN

    @property
    def dtype(self) -> np.dtype:
        stored = np.dtype(np.uint8) if self.dimension.dtype is None else self.dimension.dtype.base
        needs_nan = self.no_data is not None and stored.kind != "f"
        return np.dtype(np.float64) if self.dimension.is_scaled or needs_nan else stored

    @property
    def scaling(self) -> tuple[float, ...]:
        """The scale and the offset, if there are any."""
        parts = self.dimension.scales, self.dimension.offsets
        return tuple(float(part[self.element]) for part in parts if part is not None)

    @property
    def note(self) -> NoData | None:
        if self.no_data is None or not np.isfinite([self.no_data.item(), *self.scaling]).all():
            return None
        how = NoData(self.no_data.dtype.name, self.no_data.item(), *self.scaling)
        return None if how.scale == 0 else how

    def stored(self, records: Fields) -> np.ndarray:
        values = records[self.field]
        return values[:, self.element] if values.ndim == 2 else values

    def within(self, field: RecordField) -> RecordField:
        """Where it lies in a record, given where its stored field does."""
        offset = field.offsets[0] + self.element * field.dtype.base.itemsize
        return RecordField(field.dtype.base, (offset,), self.mask)

    def decode(self, records: Fields) -> np.ndarray:
        values = stored = self.stored(records)
        if scaling := self.scaling:
            values = stored * np.float64(scaling[0]) + scaling[1]
        return values if self.no_data is None else np.where(stored == self.no_data, np.nan, values)

    @property
    def may_round(self) -> bool:
        """Whether these are 64-bit whole numbers that are read as floats, to make room for NaN."""
        is_wide = self.no_data is not None and self.no_data.dtype.str[1:] in ("i8", "u8")
        return is_wide and not self.scaling

    def would_round(self, records: Fields) -> bool:
        stored = self.stored(records)
        return bool((abs(stored[stored != self.no_data].astype(np.float64)) >= 2**53).any())


def bit_fields(byte: np.ndarray, masks: dict[str, int]) -> dict[str, np.ndarray]:
    """All in two passes, because threads wait for each other at every call into NumPy."""
    column = np.array(list(masks.values()), np.uint8)[:, None]
    values = byte.copy() & column
    values >>= np.bitwise_count((column & -column) - 1)
    return dict(zip(masks, values, strict=True))


def scalars_of(stream: Stream, header: laspy.LasHeader) -> dict[str, Scalar]:
    point_format, no_data = header.point_format, _no_data_values(header)
    bits = {
        part.name: (field, part.mask)
        for field, parts in COMPOSED_FIELDS[point_format.id].items()
        for part in parts
    }
    scalars: dict[str, Scalar] = {}
    for dimension in point_format.dimensions[3:]:
        names.check_field_count(stream, len(scalars) + dimension.num_elements)
        for element, name in enumerate(names.components(dimension.name, dimension.num_elements)):
            while name in ("", "x", "y", "z") or name in scalars:
                name = f"extra_{name}"
            field, mask = bits.get(dimension.name, (dimension.name, 0))
            missing = None if dimension.is_standard else no_data.get((dimension.name, element))
            scalars[name] = Scalar(dimension, element, field, mask, missing)
    return scalars


def _no_data_values(header: laspy.LasHeader) -> dict[tuple[str, int], np.generic]:
    """By name and element. laspy parses them, but does not hand them on with a dimension."""
    records = header.vlrs.get("ExtraBytesVlr")[:1]
    entries = (entry for record in records for entry in record.extra_bytes_structs)
    with np.errstate(all="ignore"):
        declared = {entry.name: entry.no_data for entry in entries if 0 < entry.data_type <= 30}
    return {
        (name.decode(errors="replace"), element): value
        for name, values in declared.items()
        for element, value in enumerate(() if values is None else values)
    }
