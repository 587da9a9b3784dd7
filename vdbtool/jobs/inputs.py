"""Several point files as one cloud: what they have in common, and their points in batches."""

import copy
import os
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Self

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.builder.choosing import (
    misses_crop,
    moved_dtypes,
    moved_notes,
    tested_attributes,
    warn_of_unturned,
)
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.selection import EVERYTHING, Selection
from vdbtool.errors import UsageError, naming, warn
from vdbtool.formats.clouds.fields import CloudFile
from vdbtool.formats.clouds.folders import find_clouds
from vdbtool.formats.clouds.opening import open_cloud, read_cloud
from vdbtool.formats.clouds.options import USUAL, ReadOptions, TooNarrowError
from vdbtool.formats.stream import Stream
from vdbtool.formats.versions import FileVersion
from vdbtool.jobs.file_points import FilePoints
from vdbtool.jobs.headers import FileHeader, Stated, common_attributes, common_statement
from vdbtool.jobs.joining import CloudBuffer, empty_cloud
from vdbtool.jobs.placing import check_poses, selections_for
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.beams import Sweep
from vdbtool.output import StrPath
from vdbtool.progress import Advance, ignore
from vdbtool.threads import R

_KEPT_OPEN = 4  # files that stay open between their header and their points; others reopen


class Inputs:
    """A job's point files. Every header is read on entry, so that a bad one is found at once.

    ``attributes`` are those that all files have, each in a type that holds every file's values.
    ``progress`` is called with each further number of bytes read. Only the points that
    ``selection`` takes are given, and ``filtered`` counts those that the last pass left out.
    """

    def __init__(
        self,
        paths: Sequence[StrPath],
        options: ReadOptions = USUAL,
        selection: Selection = EVERYTHING,
    ) -> None:
        self.options = replace(
            options, warns_of_doubtful=not selection.filters, will_pose=selection.poses is not None
        )
        self.paths = find_clouds(paths, self.options)
        if not self.paths or self.paths.count("-") > 1:
            raise UsageError("give at least one input, and - at most once")
        check_poses(selection, self.paths)
        self.selection, self.filtered = selection, 0
        self.stream: Stream | None = None  #: the only input, if that is a pipe and open already
        self.progress: Advance = ignore
        self.rereadable = all(map(_is_plain_file, self.paths))
        self._open: dict[int, CloudFile] = {}

    def __enter__(self) -> Self:
        self._open, self._versions = {}, [*map(FileVersion, self.paths)]
        with ExitStack() as stack:
            headers = [self._read_header(number, stack) for number in range(len(self.paths))]
            self._stack = stack.pop_all()
        self._set_headers(headers)
        self._selections = selections_for(self.selection, headers)
        headers = [header for header in headers if header.points != 0] or headers
        self.position_dtype = np.result_type(*{header.position_dtype for header in headers})
        self.attributes, self.partial = common_attributes(headers)
        stated = [Stated(header.name, header.crs, header.las) for header in headers]
        self.crs, self.las = common_statement(stated, has_time="gps_time" in self.attributes)
        self._stored_position, self._stored = self.position_dtype, self.attributes
        self._tested = self._tested_attributes()
        if self.selection.moves:
            self.position_dtype, self.las = np.dtype(np.float64), moved_notes(self.las)
            self.attributes = moved_dtypes(self.attributes)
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
        some._versions, some._selections = self._versions[files], self._selections[files]
        if isinstance(poses := self.selection.poses, np.ndarray):
            some.selection = replace(self.selection, poses=poses[files])
        some._set_headers(self.headers[files])
        return some

    def _set_headers(self, headers: list[FileHeader]) -> None:
        first, others, counts = headers[0], len(headers) - 1, [h.points for h in headers]
        self.headers = headers
        self.name = f"{first.name} and {others:,} more" if others else first.name
        self.stored_count = None if None in counts else sum(n or 0 for n in counts)
        shrinks = self.selection.filters and not self.selection.keeps_rows
        self.count = None if shrinks else self.stored_count

    def _tested_attributes(self) -> set[str]:
        """Those that the condition reads. A wrong name is found here, before any point is read."""
        for header in self.headers if self.partial else ():
            with naming(header.name):
                if header.points != 0:
                    tested_attributes(self.selection, header.attributes)
        with naming(self.name):
            return tested_attributes(self.selection, self._stored)

    def read(self, wanted: Collection[str], backend: Backend) -> PointCloud:
        """The whole cloud."""
        [cloud] = self.batches(wanted, backend, 2**62)
        return cloud

    def batches(self, wanted: Collection[str], backend: Backend, size: int) -> Iterator[PointCloud]:
        """The points in order, at most ``size`` at a time, in at least one batch."""
        like = empty_cloud(self.position_dtype, _only(wanted, self.attributes), self.crs, self.las)
        is_plain = not (self.selection.filters or self.selection.moves)
        warn_of_unturned(self._selections, wanted)
        is_known = is_plain and (self.count or 0) <= size
        buffer = CloudBuffer(like, backend, self.count if is_known else None)
        for number in self._numbers_to_read():
            with self._points_of(number, backend) as file:
                if is_plain:
                    yield from file.read_into(buffer, _only(wanted, self._stored), size)
                else:
                    stored = _only({*wanted, *self._tested}, self._stored)
                    yield from file.select_into(buffer, stored, size, self._selections[number])
        yield buffer.drain()

    def sweeps(self, backend: Backend, size: int) -> Generator[Sweep, None, None]:
        """The positions, at most ``size`` at a time, with the place that they were seen from."""
        for number in self._numbers_to_read():
            with self._points_of(number, backend) as file:
                tested = _only(self._tested, self._stored)
                yield from file.sweeps(tested, size, self._selections[number])

    def _numbers_to_read(self) -> Iterator[int]:
        """Begins a pass over the files."""
        self.filtered = 0
        for number, header in enumerate(self.headers):
            if self._misses_crop(number):
                self.filtered += header.points or 0
                self.progress(os.path.getsize(self.paths[number]))
            else:
                yield number

    @contextmanager
    def _points_of(self, number: int, backend: Backend) -> Iterator[FilePoints]:
        with self._unchanged(number), self._source(number) as source:
            self._versions[number].check()
            yield (file := FilePoints(source, self._stored_position, backend, self._advance))
        self.filtered += file.filtered
        file.warn(self._selections[number])

    def _misses_crop(self, number: int) -> bool:
        box, selection = self.headers[number].box, self._selections[number]
        if box is None or selection.keeps_rows or not _is_plain_file(self.paths[number]):
            return False
        return misses_crop(box, selection)

    def _read_header(self, number: int, stack: ExitStack) -> FileHeader:
        if number < _KEPT_OPEN or not _is_plain_file(self.paths[number]):
            self._open[number] = stack.enter_context(self._source(number))
            opened: AbstractContextManager[CloudFile] = nullcontext(self._open[number])
        else:
            opened = open_cloud(self.paths[number], self.options)
        with opened as s:
            columns = s.position_dtype, dict(s.attributes)
            return FileHeader(s.name, s.format, *columns, s.count, s.crs, s.las, s.box, s.pose)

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
        if self.stream:
            return nullcontext(read_cloud(self.stream, self.options))
        return open_cloud(self.paths[number], self.options, progress=self._advance)

    def _advance(self, nbytes: int) -> None:
        self.progress(nbytes)


def _is_plain_file(path: str) -> bool:
    return path != "-" and os.path.isfile(path)


def _only(names: Collection[str], dtypes: DTypes) -> DTypes:
    return {name: dtype for name, dtype in dtypes.items() if name in names}
