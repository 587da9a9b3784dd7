"""Several point files as one cloud: what they have in common, and their points in batches."""

import copy
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.builder.cloud import PointCloud
from vdbtool.errors import UsageError, warn
from vdbtool.formats.clouds.fields import CHUNK_POINTS, Chunk, CloudFile
from vdbtool.formats.clouds.folders import find_clouds
from vdbtool.formats.clouds.opening import open_cloud
from vdbtool.formats.clouds.options import USUAL, ReadOptions, TooNarrowError
from vdbtool.formats.clouds.withheld import warn_of_withheld
from vdbtool.formats.clouds.zeros import warn_of_zeros
from vdbtool.formats.versions import FileVersion
from vdbtool.jobs.headers import FileHeader, Stated, common_attributes, common_statement
from vdbtool.jobs.joining import CloudBuffer
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.records import Records
from vdbtool.output import StrPath
from vdbtool.progress import Advance, ignore
from vdbtool.threads import R, even_blocks

_KEPT_OPEN = 4  # files that stay open between their header and their points; others reopen


class Inputs:
    """A job's point files. Every header is read on entry, so that a bad one is found at once.

    ``attributes`` are those that all files have, each in a type that holds every file's values.
    ``progress`` is called with each further number of bytes read.
    """

    def __init__(self, paths: Sequence[StrPath], options: ReadOptions = USUAL) -> None:
        self.paths = find_clouds(paths, options)
        if not self.paths or self.paths.count("-") > 1:
            raise UsageError("give at least one input, and - at most once")
        self.options = options
        self.progress: Advance = ignore
        self.rereadable = all(map(_is_plain_file, self.paths))
        self._open: dict[int, CloudFile] = {}

    def __enter__(self) -> Self:
        self._open, self._versions = {}, [*map(FileVersion, self.paths)]
        with ExitStack() as stack:
            headers = [self._read_header(number, stack) for number in range(len(self.paths))]
            self._stack = stack.pop_all()
        self._set_headers(headers)
        headers = [header for header in headers if header.points != 0] or headers
        self.position_dtype = np.result_type(*{header.position_dtype for header in headers})
        self.attributes, self.partial = common_attributes(headers)
        stated = [Stated(header.name, header.crs, header.las) for header in headers]
        self.crs, self.las = common_statement(stated, has_time="gps_time" in self.attributes)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, work: Callable[[], R]) -> R:
        """Open the files for ``work``, and again if a column of text turns out to be wider."""
        progress = self.progress
        while True:
            try:
                with self:
                    return work()
            except TooNarrowError as error:
                if not self.rereadable or error.column in self.options.too_narrow:
                    raise
                too_narrow = self.options.too_narrow | {error.column}
                self.options, self.progress = replace(self.options, too_narrow=too_narrow), progress

    def check_unchanged(self) -> None:
        for version in self._versions:
            version.check()

    def warn_of_partial(self) -> None:
        if self.partial:
            lacking = ", ".join(f"{name} (not in {file})" for name, file in self.partial.items())
            warn(f"attributes that only some inputs have are left out: {lacking}")

    def some(self, files: slice, progress: Advance = ignore) -> Self:
        """Plain files, in the types that all have in common, for a thread or a process to read."""
        some = copy.copy(self)
        some.paths = [os.path.abspath(path) for path in self.paths[files]]
        some.progress, some._open, some._stack = progress, {}, ExitStack()
        some._versions = self._versions[files]
        some._set_headers(self.headers[files])
        return some

    def _set_headers(self, headers: list[FileHeader]) -> None:
        first, others, counts = headers[0], len(headers) - 1, [h.points for h in headers]
        self.headers = headers
        self.name = f"{first.name} and {others:,} more" if others else first.name
        self.count = None if None in counts else sum(n or 0 for n in counts)

    def read(self, wanted: Collection[str], backend: Backend) -> PointCloud:
        """The whole cloud."""
        [cloud] = self.batches(wanted, backend, 2**62)
        return cloud

    def batches(self, wanted: Collection[str], backend: Backend, size: int) -> Iterator[PointCloud]:
        """The points in order, at most ``size`` at a time, in at least one batch."""
        dtypes = {name: dtype for name, dtype in self.attributes.items() if name in wanted}
        columns = {name: np.empty(0, dtype) for name, dtype in dtypes.items()}
        like = PointCloud(np.empty((0, 3), self.position_dtype), columns, self.crs, self.las)
        buffer = CloudBuffer(like, backend, self.count if (self.count or 0) <= size else None)
        for number, header in enumerate(self.headers):
            zeros = withheld = points = 0
            with self._unchanged(number), self._source(number) as source:
                self._versions[number].check()
                for length, fill in self._parts(source, dtypes, backend, size):
                    if buffer.length + length > size:
                        yield buffer.drain()
                    part = buffer.extend(length)
                    withheld += fill(part)
                    zeros += backend.measure.count_zeros(part.xyz)
                    points += length
                    del part  # which would outlive its batch
            warn_of_withheld(header.name, withheld)
            warn_of_zeros(header.name, zeros, points)
        yield buffer.drain()

    def _parts(
        self, source: CloudFile, dtypes: DTypes, backend: Backend, size: int
    ) -> Iterator[tuple[int, Callable[[PointCloud], int]]]:
        """Each part's length, and a function that copies it into a cloud on the back end.

        That returns how many withheld points it met, unless the file's reader counts them itself.
        """
        records = source.records({"position": np.dtype((self.position_dtype, 3)), **dtypes})
        if records is None:
            present = [name for name in dtypes if name in source.attributes]
            for chunk in source.chunks(present, min(size, CHUNK_POINTS)):
                if len(chunk.xyz):
                    yield len(chunk.xyz), partial(_upload, chunk, backend)
            return

        def fill(part: Records, out: PointCloud) -> int:
            columns = {"position": out.xyz, **out.attributes}
            return backend.transfer.read_records(part, columns, self.progress)

        for rows in even_blocks(records.length, size):
            length, offset = rows.stop - rows.start, records.offset + rows.start * records.size
            yield length, partial(fill, records._replace(offset=offset, length=length))

    def _read_header(self, number: int, stack: ExitStack) -> FileHeader:
        if number < _KEPT_OPEN or not _is_plain_file(self.paths[number]):
            self._open[number] = stack.enter_context(self._source(number))
            opened: AbstractContextManager[CloudFile] = nullcontext(self._open[number])
        else:
            opened = open_cloud(self.paths[number], self.options)
        with opened as s:
            return FileHeader(
                s.name, s.format, s.position_dtype, dict(s.attributes), s.count, s.crs, s.las
            )

    @contextmanager
    def _unchanged(self, number: int) -> Iterator[None]:
        """A file that changes under its reader may fail in any way, or in none."""
        try:
            yield
        except Exception:
            self._versions[number].check()
            raise
        self._versions[number].check()

    def _source(self, number: int) -> AbstractContextManager[CloudFile]:
        if number in self._open:
            return nullcontext(self._open.pop(number))
        return open_cloud(self.paths[number], self.options, progress=self._advance)

    def _advance(self, nbytes: int) -> None:
        self.progress(nbytes)


def _is_plain_file(path: str) -> bool:
    return path != "-" and os.path.isfile(path)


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
