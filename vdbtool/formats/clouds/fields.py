"""From a reader's fields to positions, ``color``, ``normal`` and the other attributes."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.formats.clouds import colors, names
from vdbtool.formats.clouds.reader import SCANNER, FieldReader, Fields
from vdbtool.formats.stream import Stream
from vdbtool.kernels.records import RecordField, Records
from vdbtool.threads import map_ahead

CHUNK_POINTS = 1 << 20
Names = tuple[str, ...]


class Chunk(NamedTuple):
    """Consecutive points, non-finite ones included. The arrays may be strided or read-only."""

    xyz: np.ndarray  #: (n, 3) float32 or float64
    attributes: dict[str, np.ndarray]  #: (n,), but ``color`` and ``normal`` are (n, 3)
    scanner: np.ndarray | None = None  #: (3,): where they were seen from, if that is not 0,0,0


class _Attribute(NamedTuple):
    """One array of a chunk, and the fields that it is made from."""

    fields: Names
    dtype: np.dtype
    convert: Callable[[np.ndarray], np.ndarray] | None = None

    def take(self, batch: Fields) -> np.ndarray:
        parts = [batch[name] for name in self.fields]
        if self.convert is not None:
            return self.convert(_gather(parts, np.result_type(*parts)))
        return _gather(parts, self.dtype.base)


class CloudFile:
    """An open point file of any format, under our names and types. It can be read once."""

    def __init__(self, stream: Stream, reader: FieldReader) -> None:
        self._reader, self._is_plain = reader, stream.path is not None
        self._position = _position(stream, reader)
        self._columns = _attributes(stream, reader, self._position.fields)
        self.name, self.format = stream.source, reader.format
        self.count, self.crs, self.las = reader.count, reader.crs, dict(reader.las)
        self.box, self.pose = reader.box, reader.pose
        self.position_dtype = self._position.dtype.base
        self.attributes = {name: column.dtype for name, column in self._columns.items()}
        self.finished = False

    def chunks(
        self, wanted: Collection[str] | None = None, size: int = CHUNK_POINTS
    ) -> Iterator[Chunk]:
        """At most ``size`` points at a time, with the ``wanted`` attributes or else all."""
        columns = {n: c for n, c in self._columns.items() if wanted is None or n in wanted}
        fields = {name for c in (self._position, *columns.values()) for name in c.fields}

        def take(batch: Fields) -> Chunk:
            scanner = batch.get(SCANNER) if isinstance(batch, dict) else None
            batch = self._reader.decode(batch, fields)
            attributes = {name: column.take(batch) for name, column in columns.items()}
            return Chunk(self._position.take(batch), attributes, scanner)

        for xyz, values, scanner in map_ahead(take, self._reader.batches(fields, size)):
            for start in range(0, len(xyz), size):
                part = slice(start, start + size)
                yield Chunk(
                    xyz[part], {name: array[part] for name, array in values.items()}, scanner
                )
        self.finished = True

    def records(self, wanted: DTypes) -> Records | None:
        """A plain file's records, if a back end can unpack ``position`` and these attributes."""
        known = {"position": self._position, **self._columns}
        columns = {name: known[name] for name in wanted if name in known}
        dtypes = {name: column.dtype for name, column in columns.items() if not column.convert}
        if not self._is_plain or dtypes != wanted:
            return None
        stored = self._reader.records({name for c in columns.values() for name in c.fields})
        if stored is None:
            return None
        found = {}
        for name, column in columns.items():
            parts = [stored.columns[field] for field in column.fields]
            kinds = {(part.dtype, part.mask, len(part.scaling)) for part in parts}
            if len(kinds) > 1 or parts[0].dtype != column.dtype.base:
                return None
            offsets = tuple(part.offsets[0] for part in parts)
            scaling = tuple(pair for part in parts for pair in part.scaling)
            found[name] = RecordField(column.dtype, offsets, parts[0].mask, scaling)
        return stored._replace(columns=found)


def _position(stream: Stream, reader: FieldReader) -> _Attribute:
    fields = names.find(names.POSITION, reader.fields)
    if not fields:
        present = {names.key(name) for name in reader.fields}
        missing = ", ".join(axis for axis in "xyz" if axis not in present)
        found = names.listed([*reader.fields])
        remedy = "name the fields in order with `columns=`, such as x,y,z"
        raise stream.fault(f"points have no {missing} (found {found or 'no fields'})", remedy)
    narrow = all(reader.fields[name] in (np.float16, np.float32) for name in fields)
    return _Attribute(fields, np.dtype((np.float32 if narrow else np.float64, 3)))


def _attributes(stream: Stream, reader: FieldReader, position: Names) -> dict[str, _Attribute]:
    """In file order, where a column of several fields takes the place of its first."""
    others = [name for name in reader.fields if name not in position]
    derived = _color_columns(stream, reader, others)
    if normal := names.find(names.NORMAL, others):
        derived["normal"] = _Attribute(normal, np.dtype((_common_type(reader, normal), 3)))
    columns = {}
    for field in others:
        made = {name: column for name, column in derived.items() if field in column.fields}
        if not made or field.lower().startswith("f_dc"):  # a splat's colour is only approximate
            columns[_scalar_name(field, others)] = _Attribute((field,), reader.fields[field])
        columns |= made
    return columns


def _color_columns(stream: Stream, reader: FieldReader, others: list[str]) -> dict[str, _Attribute]:
    if fields := names.find(names.COLOR, others):
        return {"color": _color(stream, reader, fields)}
    if fields := names.find(names.SPLAT_COLOR, others):
        return {"color": _Attribute(fields, np.dtype((np.uint8, 3)), colors.from_harmonics)}
    fields = names.find(names.PACKED_COLOR, others)
    if not fields or reader.fields[fields[0]].itemsize != 4:
        return {}
    columns = {"color": _Attribute(fields, np.dtype((np.uint8, 3)), colors.unpack_rgb)}
    if names.key(fields[0]) == "rgba" and "alpha" not in others:
        columns["alpha"] = _Attribute(fields, np.dtype(np.uint8), colors.unpack_alpha)
    return columns


def _scalar_name(field: str, taken: Collection[str]) -> str:
    """A scalar keeps its name, unless that name promises three components."""
    if field not in ("position", "color", "normal"):
        return field
    name = f"{field}_value"
    while name in taken:
        name += "_"
    return name


def _color(stream: Stream, reader: FieldReader, fields: Names) -> _Attribute:
    stored = _common_type(reader, fields)
    if stored == np.uint8:
        return _Attribute(fields, np.dtype((stored, 3)))
    sample = reader.sample(fields)
    dtype = colors.true_type(np.stack([sample[name] for name in fields], axis=1), stored)
    convert = None if dtype == stored else colors.Narrowing(stream, dtype)
    return _Attribute(fields, np.dtype((dtype, 3)), convert)


def _common_type(reader: FieldReader, fields: Names) -> np.dtype:
    return np.result_type(*(reader.fields[name] for name in fields))


def _gather(parts: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """One column as (n,), or three as (n, 3). It is a view wherever that is possible."""
    first = parts[0]
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        if len(parts) == 1:
            return first.astype(dtype, copy=False)
        step, next_step = np.diff([part.ctypes.data for part in parts])
        in_one_buffer = all(
            part.base is first.base is not None
            and (part.dtype, part.strides) == (dtype, first.strides)
            for part in parts
        )
        if in_one_buffer and step == next_step:
            return np.lib.stride_tricks.as_strided(first, (len(first), 3), (first.strides[0], step))
        return np.stack(parts, dtype=dtype).T
