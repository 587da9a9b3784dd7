"""From a table's fields to positions, ``color``, ``normal`` and the other attributes."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from vdbtool.formats.clouds import colors, names
from vdbtool.formats.clouds.parallel import map_ahead
from vdbtool.formats.clouds.source import CHUNK_POINTS, Chunk, Records, Source
from vdbtool.formats.clouds.table import Batch, Table
from vdbtool.formats.stream import Stream


@dataclass(frozen=True)
class _Column:
    """One array of a chunk, and the fields that it is made from."""

    fields: tuple[str, ...]
    dtype: np.dtype
    convert: Callable[[np.ndarray], np.ndarray] | None = None

    def take(self, batch: Batch) -> np.ndarray:
        parts = [batch[name] for name in self.fields]
        if self.convert is not None:
            return self.convert(_gather(parts, np.result_type(*parts)))
        return _gather(parts, self.dtype.base)


class TableSource(Source):
    """Any format's table, under the names and types that the rest of vdbtool expects."""

    def __init__(self, stream: Stream, table: Table) -> None:
        self._table = table
        self._position = _position(stream, table)
        self._columns = _attributes(stream, table, self._position.fields)
        self.name = stream.name
        self.format = table.format
        self.count = table.count
        self.crs = table.crs
        self.position_dtype = self._position.dtype.base
        self.attributes = {name: column.dtype for name, column in self._columns.items()}
        self.records = self._records()
        self.finished = False

    def chunks(
        self, wanted: Collection[str] | None = None, size: int = CHUNK_POINTS
    ) -> Iterator[Chunk]:
        columns = {n: c for n, c in self._columns.items() if wanted is None or n in wanted}
        fields = {name for c in (self._position, *columns.values()) for name in c.fields}

        def take(batch: Batch) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            batch = self._table.decode(batch, fields)
            return self._position.take(batch), {n: c.take(batch) for n, c in columns.items()}

        for xyz, values in map_ahead(take, self._table.batches(fields, size)):
            for start in range(0, len(xyz), size):
                part = slice(start, start + size)
                yield Chunk(xyz[part], {name: array[part] for name, array in values.items()})
        self.finished = True

    def _records(self) -> Records | None:
        stored = self._table.records
        if stored is None:
            return None
        offsets = {
            name: tuple(stored.columns[field][0] for field in column.fields)
            for name, column in {"position": self._position, **self._columns}.items()
            if column.convert is None
            and all(self._table.fields[field] == column.dtype.base for field in column.fields)
        }
        return replace(stored, columns=offsets) if "position" in offsets else None


def _position(stream: Stream, table: Table) -> _Column:
    fields = names.find(names.POSITION, table.fields)
    if not fields:
        present = {names.key(name) for name in table.fields}
        missing = ", ".join(axis for axis in "xyz" if axis not in present)
        found = ", ".join(list(table.fields)[:12]) + ", ..." * (len(table.fields) > 12)
        raise stream.fault(
            f"points have no {missing} (found {found or 'no fields'}); "
            "name the fields in order with --columns, such as x,y,z"
        )
    return _Column(fields, np.dtype((_float_type(table, fields), 3)))


def _attributes(stream: Stream, table: Table, position: tuple[str, ...]) -> dict[str, _Column]:
    """In file order, where a column of several fields takes the place of its first."""
    others = [name for name in table.fields if name not in position]
    derived = _color_columns(stream, table, others)
    if normal := names.find(names.NORMAL, others):
        derived["normal"] = _Column(normal, np.dtype((_common_type(table, normal), 3)))
    columns = {}
    for field in others:
        made = {name: column for name, column in derived.items() if field in column.fields}
        if not made or field.lower().startswith("f_dc"):  # a splat's colour is only approximate
            columns[_scalar_name(field, others)] = _Column((field,), table.fields[field])
        columns |= made
    return columns


def _color_columns(stream: Stream, table: Table, others: list[str]) -> dict[str, _Column]:
    if fields := names.find(names.COLOR, others):
        return {"color": _color(stream, table, fields)}
    if fields := names.find(names.SPLAT_COLOR, others):
        return {"color": _Column(fields, np.dtype((np.uint8, 3)), colors.from_harmonics)}
    fields = names.find(names.PACKED_COLOR, others)
    if not fields or table.fields[fields[0]].itemsize != 4:
        return {}
    columns = {"color": _Column(fields, np.dtype((np.uint8, 3)), colors.unpack_rgb)}
    if names.key(fields[0]) == "rgba" and "alpha" not in others:
        columns["alpha"] = _Column(fields, np.dtype(np.uint8), colors.unpack_alpha)
    return columns


def _scalar_name(field: str, taken: Collection[str]) -> str:
    """A scalar keeps its name, unless that name promises three components."""
    if field not in ("position", "color", "normal"):
        return field
    name = f"{field}_value"
    while name in taken:
        name += "_"
    return name


def _color(stream: Stream, table: Table, fields: tuple[str, ...]) -> _Column:
    stored = _common_type(table, fields)
    if stored == np.uint8:
        return _Column(fields, np.dtype((stored, 3)))
    sample = table.sample(fields)
    dtype = colors.true_type(np.stack([sample[name] for name in fields], axis=1), stored)
    convert = None if dtype == stored else colors.Narrowing(stream, dtype)
    return _Column(fields, np.dtype((dtype, 3)), convert)


def _common_type(table: Table, fields: tuple[str, ...]) -> np.dtype:
    return np.result_type(*(table.fields[name] for name in fields))


def _float_type(table: Table, fields: tuple[str, ...]) -> type:
    narrow = all(table.fields[name] in (np.float16, np.float32) for name in fields)
    return np.float32 if narrow else np.float64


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
