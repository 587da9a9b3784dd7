"""One open file's points, brought to a back end a part at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.builder.choosing import select_points, sweep_of
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.selection import Selection
from vdbtool.errors import naming
from vdbtool.formats.clouds.fields import CHUNK_POINTS, Chunk, CloudFile
from vdbtool.formats.clouds.names import OWN_AXES
from vdbtool.formats.clouds.withheld import warn_of_withheld
from vdbtool.formats.clouds.zeros import not_at, warn_of_zeros
from vdbtool.jobs.joining import CloudBuffer, allocate, empty_cloud
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.beams import Sweep
from vdbtool.kernels.records import Records
from vdbtool.progress import Advance
from vdbtool.threads import even_blocks

#: Points that are read before any are left out. A GPU needs many to keep its readers busy.
_SELECTED_AT_ONCE = {False: CHUNK_POINTS, True: 16 * CHUNK_POINTS}
_WITHHELD, _STORED = "withheld", "\0stored"


class _Part(NamedTuple):
    length: int
    #: Copies it into a cloud on the back end, and gives how many withheld points it met, unless the
    #: file's reader counts them itself.
    fill: Callable[[PointCloud], int]
    scanner: np.ndarray | None = None  #: as a ``Chunk`` has it


class FilePoints:
    """Fills a buffer, and yields its points whenever more than ``size`` would be in it."""

    def __init__(
        self, source: CloudFile, position_dtype: np.dtype, backend: Backend, progress: Advance
    ) -> None:
        self._source, self._position_dtype = source, position_dtype
        self._backend, self._progress = backend, progress
        self.filtered = self._points = self._zeros = self._withheld = 0

    def read_into(self, buffer: CloudBuffer, dtypes: DTypes, size: int) -> Iterator[PointCloud]:
        """All the points, straight into the buffer's room."""
        for length, fill, _ in self._parts(dtypes, size):
            if buffer.length + length > size:
                yield buffer.drain()
            part = buffer.extend(length)
            self._withheld += fill(part)
            self._zeros += self._backend.measure.count_zeros(part.xyz)
            self._points += length
            del part  # which would outlive its batch

    def select_into(
        self, buffer: CloudBuffer, dtypes: DTypes, size: int, selection: Selection
    ) -> Iterator[PointCloud]:
        """Those that a ``posed`` selection takes. ``dtypes`` has what it tests, too."""
        dtypes, at_once = self._to_read(dtypes, selection), _SELECTED_AT_ONCE[self._backend.is_gpu]
        like = empty_cloud(self._position_dtype, dtypes)
        for length, fill, _ in self._parts(dtypes, min(size, at_once)):
            if buffer.length + length > size:
                yield buffer.drain()
            part = allocate(like, length, self._backend)
            withheld = fill(part)
            buffer.append(self._select(part, withheld, selection, {*buffer.names}))
            del part

    def sweeps(self, dtypes: DTypes, size: int, selection: Selection) -> Iterator[Sweep]:
        """The same positions with no buffer, each part with its sensor, which is moved as it is."""
        like = empty_cloud(self._position_dtype, dtypes := self._to_read(dtypes, selection))
        for length, fill, scanner in self._parts(dtypes, size):
            part = allocate(like, length, self._backend)
            kept = self._select(part, fill(part), selection, set())
            yield sweep_of(kept.xyz, selection, scanner)._replace(name=self._source.name)

    def warn(self, selection: Selection) -> None:
        """Of the doubtful points that were kept."""
        warn_of_withheld(self._source.name, self._withheld)
        cure = not_at((0, 0, 0), OWN_AXES if selection.moves else "xyz")
        warn_of_zeros(self._source.name, self._zeros, self._points, cure)

    def _to_read(self, dtypes: DTypes, selection: Selection) -> DTypes:
        if self._recounts_withheld(selection):
            return {_WITHHELD: self._source.attributes[_WITHHELD], **dtypes}
        return dtypes

    def _recounts_withheld(self, selection: Selection) -> bool:
        return selection.filters and self._source.format in ("las", "laz")

    def _select(
        self, part: PointCloud, withheld: int, selection: Selection, wanted: set[str]
    ) -> PointCloud:
        """Doubtful points are counted again afterwards, so that a cure silences its warning."""
        backend, zeros = self._backend, self._backend.measure.count_zeros(part.xyz)
        if zeros and selection.filters:
            part = replace(part, attributes={**part.attributes, _STORED: part.xyz})
        with naming(self._source.name):
            kept, filtered = select_points(part, selection, {*wanted, _STORED, _WITHHELD}, backend)
        self.filtered, self._points = self.filtered + filtered, self._points + len(part)
        if selection.keeps_rows and filtered:
            return kept  # whose attributes still have every row
        if _STORED in kept.attributes:
            zeros = backend.measure.count_zeros(kept.attributes[_STORED])
        if self._recounts_withheld(selection):
            withheld = len(kept) - int(backend.measure.histogram(kept.attributes[_WITHHELD])[0])
        self._zeros, self._withheld = self._zeros + zeros, self._withheld + withheld
        return kept

    def _parts(self, dtypes: DTypes, size: int) -> Iterator[_Part]:
        source, backend = self._source, self._backend
        records = source.records({"position": np.dtype((self._position_dtype, 3)), **dtypes})
        if records is None:
            present = [name for name in dtypes if name in source.attributes]
            for chunk in source.chunks(present, min(size, CHUNK_POINTS)):
                if len(chunk.xyz):
                    yield _Part(len(chunk.xyz), partial(_upload, chunk, backend), chunk.scanner)
            return

        def fill(part: Records, out: PointCloud) -> int:
            columns = {"position": out.xyz, **out.attributes}
            return backend.transfer.read_records(part, columns, self._progress)

        for rows in even_blocks(records.length, size):
            length, offset = rows.stop - rows.start, records.offset + rows.start * records.size
            yield _Part(length, partial(fill, records._replace(offset=offset, length=length)))


def _upload(chunk: Chunk, backend: Backend, out: PointCloud) -> int:
    backend.transfer.upload(chunk.xyz, out.xyz)
    for name, column in out.attributes.items():
        rows = chunk.attributes[name]
        backend.transfer.upload(_deepen(rows, column.dtype) if name == "color" else rows, column)
    return 0


def _deepen(color: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """An 8-bit or 16-bit colour in a deeper type, in which white is 65535 or 1.0."""
    if color.dtype == dtype or color.dtype not in (np.uint8, np.uint16):
        return color
    if dtype.kind == "f":
        return color / np.iinfo(color.dtype).max
    return color * np.uint16(257) if dtype == np.uint16 else color
