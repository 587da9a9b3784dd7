"""What a point format's writer is given, and what the writers share."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import BinaryIO, NamedTuple, TypeAlias, TypeVar
from urllib.parse import quote

import numpy as np

from vdbtool.arrays import Array, DTypes, to_host
from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.las.notes import LasNotes
from vdbtool.grid.columns import white_level
from vdbtool.kernels.backend import Backend
from vdbtool.output import spooled
from vdbtool.progress import Advance, ignore
from vdbtool.threads import map_ahead

R = TypeVar("R")
TableRows: TypeAlias = Mapping[str, Array]  #: columns by name, on the table's back end
TableBatch: TypeAlias = Callable[[Collection[str]], TableRows]  #: works out the named columns

_STEM = 26  # characters kept before a number, so that a name still fits LAS
_COMPONENTS = {
    "xyz": ("x", "y", "z"),
    "ijk": ("i", "j", "k"),
    "color": ("red", "green", "blue", "alpha"),
    "normal": ("nx", "ny", "nz"),
}


@dataclass(frozen=True)
class Table:
    """Voxels or points, a row each. The first column is ``xyz``."""

    source: str  #: what messages call it
    count: int
    columns: DTypes  #: a vector's type has a shape
    batches: Callable[[], Iterator[TableBatch]]  #: may be run again
    backend: Backend
    voxel_size: float
    crs: str | None = None
    las: LasNotes = field(default_factory=dict)  #: with ``no_data`` by column
    advance: Advance = ignore  #: hears of rows in the pass that reads the last column
    white: int | None = None  #: of the colours, if it is known and need not be judged from them

    def map(self, wanted: Collection[str], work: Callable[[TableRows], R]) -> Iterator[R]:
        """What ``work`` makes of each batch of some columns, in order. It runs in threads."""
        last = list(self.columns)[-1]

        def batches() -> Iterator[TableBatch]:
            for batch in self.batches():
                self.backend.synchronize()  # each thread may have a stream of its own
                yield batch

        def run(batch: TableBatch) -> tuple[R, int]:
            with self.backend.active():
                rows = batch(wanted)
                return work(rows), len(rows.get(last, ()))

        # The first runs alone, or on a new GPU each thread would compile the same kernels.
        tasks = batches()
        for result, count in chain(map(run, islice(tasks, 1)), map_ahead(run, tasks)):
            yield result
            self.advance(count)

    def scalar_fields(self, spell: Callable[[str], str]) -> "dict[str, Field]":
        """Every scalar, under a name of its own that ``spell`` has made fit for the format."""
        fields: dict[str, Field] = {}
        for column, dtype in self.columns.items():
            parts = (
                enumerate(scalar_names(column, *dtype.shape)) if dtype.shape else [(None, column)]
            )
            for component, name in parts:
                fields[free_name(name, fields, spell)] = Field(column, component, dtype.base)
        return fields

    def records(self, columns: Mapping[str, Array], record: np.dtype) -> np.ndarray:
        """Columns that have the types of a record's fields, as records on the host."""
        return to_host(self.backend.table.interleave(columns, record)).view(record)

    def exactly(self, name: str, values: Array, dtype: np.dtype, holder: str, remedy: str) -> Array:
        """A column in another type, or a ``misfit`` if that would change any of its values."""
        if values.dtype == dtype:
            return values
        if values.dtype.kind != "f":
            low, high = self.backend.measure.ranges(values).tolist()
            least, greatest = _whole_range(dtype)
            if least <= low and high <= greatest:
                return values.astype(dtype)
        values = to_host(values)  # a GPU has its own ways with NaN and with what is out of range
        if (value := first_changed(values, dtype)) is not None:
            raise self.misfit(name, value, holder, remedy)
        return self.backend.asarray(values, dtype)

    def white_of(self, colors: Array) -> int:
        """The ``white_level`` of a batch, which the brightest level that 16 bits hold decides."""
        if self.white:
            return self.white
        levels = self.backend.table.to_doubles(colors)
        ranges = self.backend.measure.ranges(np.where(levels <= 65_535, levels, 0.0))
        return white_level(colors.dtype, [ranges])

    def misfit(self, name: str, value: object, holder: str, remedy: str) -> VdbtoolError:
        return VdbtoolError(f"{self.source}: {name!r} holds {value}, which {holder}", remedy)


class Field(NamedTuple):
    """A scalar column, or one component of a vector."""

    column: str
    component: int | None
    dtype: np.dtype

    def take(self, batch: TableRows) -> Array:
        values = batch[self.column]
        return values if self.component is None else values[:, self.component]


def scalar_names(column: str, count: int) -> Iterable[str]:
    """What a vector's components are called where each is a column of its own."""
    usual = _COMPONENTS.get(column, ())
    return usual[:count] if count <= len(usual) else (f"{column}_{n}" for n in range(count))


def free_name(name: str, taken: Collection[str], spell: Callable[[str], str] = str) -> str:
    """``name`` as spelled, numbered if that is taken, with a warning if it had to change."""
    stem = free = spell(name or "unnamed")
    number = 1
    while free in taken:
        number += 1
        free = f"{stem[:_STEM]}_{number}"
    if free != name:
        warn(f"{name!r} is written as {free!r}")
    return free


def ascii_word(name: str) -> str:
    """One printable word with no slash, percent-encoded as in a URL."""
    return quote(name, safe="!#$%&'()+,;=@[]^{}", errors="surrogateescape")


def _whole_range(dtype: np.dtype) -> tuple[int, int]:
    """The whole numbers that a type holds with no gaps."""
    if dtype.kind == "f":
        return -(limit := 2 << np.finfo(dtype).nmant), limit
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def first_changed(values: np.ndarray, dtype: np.dtype) -> np.generic | None:
    """The first of ``values`` that ``dtype`` cannot hold exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = values.astype(dtype)
        changed = (narrow.astype(values.dtype) != values) | ((narrow < 0) != (values < 0))
    if dtype.kind == "f":
        changed &= values == values  # NaN stays NaN
    return values[changed].flat[0] if changed.any() else None


@contextmanager
def seekable(file: BinaryIO) -> Iterator[BinaryIO]:
    """``file`` if it is ours to go back in, or else a temporary one that is then copied to it."""
    if file.readable() and file.seekable() and not file.tell():
        yield file
        return
    with spooled(file) as spool:
        yield spool
