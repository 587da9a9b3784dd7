"""PlayCanvas's compressed Gaussian splats: fractions of a box that each 256 splats share."""

from collections.abc import Collection, Iterator

import numpy as np

from vdbtool.arrays import ceil_div
from vdbtool.formats.clouds import records
from vdbtool.formats.clouds.names import field_names
from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.ply.header import Element
from vdbtool.formats.stream import Stream

_SPLATS_IN_BOX = 256

#: Each field's packed word, its lowest bit and number of bits there, and its name in a box.
_PACKED = {
    "x": ("packed_position", 21, 11, "x"),
    "y": ("packed_position", 11, 10, "y"),
    "z": ("packed_position", 0, 11, "z"),
    "red": ("packed_color", 24, 8, "r"),
    "green": ("packed_color", 16, 8, "g"),
    "blue": ("packed_color", 8, 8, "b"),
}


def are_boxes(element: Element, vertices: Element) -> bool:
    words = {p.name for p in vertices.scalars if p.dtype.str[1:] == "u4"}
    ends = {f"{end}_{axis}" for end in ("min", "max") for axis in "xyz"}
    is_packed = {"packed_position", "packed_color"} <= words and not vertices.has_lists
    return is_packed and not element.has_lists and ends <= {p.name for p in element.scalars}


def read_boxes(stream: Stream, element: Element, vertices: Element) -> np.ndarray:
    if element.count < ceil_div(vertices.count, _SPLATS_IN_BOX):
        cause = f"{vertices.count:,} compressed splats need more than {element.count:,} chunks"
        raise stream.fault(cause, "correct the header")
    names = field_names(stream, [p.name for p in element.scalars], None)
    record = records.packed(names, [p.dtype for p in element.scalars])
    data = stream.read_declared(size := element.count * record.itemsize)
    if len(data) < size:
        raise stream.truncated(f"it ends within the {element.count:,} chunks of its splats")
    return np.frombuffer(data, record)


class PackedSplats(FieldReader):
    """The stored words, and the position and colour that they stand for."""

    format = "ply"

    def __init__(self, stored: FieldReader, boxes: np.ndarray) -> None:
        self._stored, self._boxes, self.count = stored, boxes, stored.count
        unpacked = {name: np.dtype("f8" if name in "xyz" else "u1") for name in _PACKED}
        self.fields = {**stored.fields, **unpacked}

    def sample(self, names: Collection[str]) -> Fields:
        return {name: np.empty(0, self.fields[name]) for name in names}

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        first = 0
        for batch in self._stored.batches(names, size):
            rows = np.arange(first, first := first + len(batch)) // _SPLATS_IN_BOX
            with np.errstate(all="ignore"):
                fields = {name: self._field(name, batch, rows) for name in names}
            yield fields

    def _field(self, name: str, batch: Fields, rows: np.ndarray) -> np.ndarray:
        if name not in _PACKED:
            return batch[name]
        word, shift, bits, part = _PACKED[name]
        values = (batch[word] >> shift & 2**bits - 1) / (2**bits - 1)
        if {f"min_{part}", f"max_{part}"} <= set(self._boxes.dtype.names or ()):
            low, high = (self._boxes[f"{end}_{part}"][rows].astype("f8") for end in ("min", "max"))
            values = low + values * (high - low)
        return values if name in "xyz" else np.rint(values.clip(0, 1) * 255).astype(np.uint8)
