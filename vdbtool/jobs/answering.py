"""``-o`` of ``probe``, ``raycast`` and ``nearest``: a point file again, with each point's answers.

The file is read once and answered a batch at a time. Writers need the count first, or go over the
rows several times, so those wait in a temporary file.
"""

import math
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import row_dtype
from vdbtool.errors import UsageError, VdbtoolError, warn
from vdbtool.formats.clouds.fields import Chunk, CloudFile
from vdbtool.formats.clouds.options import ReadOptions, TooNarrowError
from vdbtool.formats.crs import are_same, title
from vdbtool.formats.las.notes import LasNotes, las_notes_of, notes_for
from vdbtool.formats.las.unplaced import withhold_unplaced
from vdbtool.formats.spool import spooled_table
from vdbtool.formats.table import Table, TableBatch, TableRows, free_name
from vdbtool.formats.versions import FileVersion
from vdbtool.grid.buffer import GridBuffer
from vdbtool.jobs.export import TABLE_FORMATS, ExportOptions, format_of, table_writer
from vdbtool.kernels.device import CPU
from vdbtool.output import StrPath, is_file, is_stdout, open_output
from vdbtool.progress import Advance
from vdbtool.query.probe import PositionError, batch_rows

_LAS = ("las", "laz")
_FLAG = np.dtype(np.uint8)

#: Given a label and a total of rows, it shows a progress bar for a ``with`` block.
_Bar = Callable[[str, int | None], AbstractContextManager[Advance]]


def answers_format(output: StrPath, given: str | None, scale: float | None) -> ExportOptions:
    """How to write ``output``: in the format ``given``, or else in that of its ending."""
    ending = os.path.splitext(output)[1][1:].lower()
    if (given or ("csv" if is_stdout(output) else ending)).lower() not in TABLE_FORMATS:
        remedy = f"end the name with one of .{', .'.join(TABLE_FORMATS)}, or give one as --format"
        raise UsageError(f"{output}: cannot write answers as {given or ending!r}", remedy)
    return ExportOptions(format_of(output, given), scale=scale)


class Inquiry(NamedTuple):
    """What to ask a grid about each point of one file."""

    grid: GridBuffer
    questions: Callable[[Chunk], np.ndarray]  #: ``width`` numbers for each point
    answers: Callable[[np.ndarray], list[tuple[str, np.ndarray]]]  #: is called on many threads
    note: Callable[[Chunk], None]  #: is called first with each chunk, in order
    width: int = 3
    world: bool = True  #: whether the questions are in world space
    has_voxels: bool = False  #: whether they are the file's ``i j k``, and not its positions


@dataclass(frozen=True)
class AnswerJob:
    """A point file to answer, and how to write it."""

    source: str
    reading: ReadOptions
    open: Callable[[str, ReadOptions], AbstractContextManager[CloudFile]]
    inquiry_for: Callable[[CloudFile], Inquiry]  #: is called each time that the file is read
    options: ExportOptions
    check_grid: Callable[[], None]  #: raises if the grid's file has changed
    temp_dir: str | None = None  #: by default, the output's folder

    def write(self, output: StrPath, progress: _Bar) -> None:
        """Write the file whole."""
        beside = os.path.dirname(os.path.realpath(output)) if is_file(output) else None
        with ExitStack() as stack:
            table = self._answer(self.temp_dir or beside, progress, stack)
            if self.options.format in _LAS:
                table = withhold_unplaced(table)
            with open_output(output) as file, progress("write", table.count) as advance:
                table_writer(self.options)(file, replace(table, advance=advance))

    def _answer(self, folder: str | None, progress: _Bar, stack: ExitStack) -> Table:
        """Every row, kept while ``stack`` lasts. Text is read again if a column proves wider."""
        reading, version = self.reading, FileVersion(self.source)
        while True:
            try:
                with self.open(self.source, reading) as cloud:
                    table = self._table(cloud, self.inquiry_for(cloud))
                    with progress("answer", cloud.count) as advance:
                        return stack.enter_context(spooled_table(table, folder, advance))
            except TooNarrowError as error:
                is_plain = self.source != "-" and os.path.isfile(self.source)
                if not is_plain or error.column in reading.too_narrow:
                    raise
                reading = replace(reading, too_narrow=reading.too_narrow | {error.column})
            finally:
                version.check()
                self.check_grid()

    def _table(self, cloud: CloudFile, inquiry: Inquiry) -> Table:
        """The answered rows, which can be read once."""
        rows = _AnsweredRows(cloud, inquiry, keeps_booleans=self.options.format == "npz")
        if self.options.format in _LAS:
            from vdbtool.formats.las.writer import check_extra_fields

            widths = (math.prod(dtype.shape) for dtype in rows.columns.values())
            check_extra_fields(cloud.name, max(widths))  # now, not after the last answer

        def batches() -> Iterator[TableBatch]:
            first = 0
            for chunk in cloud.chunks(size=batch_rows(rows.columns.values())):
                self.check_grid()
                with _numbering(cloud.name, first):
                    inquiry.note(chunk)
                yield partial(rows.read, chunk, first)
                first += len(chunk.xyz)

        is_in_world = inquiry.world or inquiry.has_voxels
        size = float(inquiry.grid.transform.voxel_size.min()) if is_in_world else 1.0
        crs, las = _coordinate_system(cloud, inquiry)
        las = notes_for(las, cloud.attributes, positions=True)
        white = 65_535 if cloud.format in _LAS and "color" in cloud.attributes else None
        return Table(cloud.name, 0, rows.columns, batches, CPU, size, crs, las, white=white)


class _AnsweredRows:
    """A cloud's columns under their own names, and then the answers under names that are free."""

    def __init__(self, cloud: CloudFile, inquiry: Inquiry, keeps_booleans: bool) -> None:
        self._source, self._inquiry = cloud.name, inquiry
        self.columns: dict[str, np.dtype] = {"xyz": np.dtype((cloud.position_dtype, 3))}
        self._own: dict[str, list[str]] = {}
        for name, parts in _own_columns(cloud).items():
            dtype = cloud.attributes[parts[0]]
            row = np.dtype((dtype, len(parts))) if parts[1:] else dtype
            self._own[self._add(name, row)] = parts
        self._answer_names = [
            self._add(name, row_dtype(rows) if keeps_booleans or rows.dtype != bool else _FLAG)
            for name, rows in inquiry.answers(np.empty((0, inquiry.width)))
        ]

    def read(self, chunk: Chunk, first: int, _wanted: Collection[str]) -> TableRows:
        """Every column, for the points from number ``first`` on."""
        with _numbering(self._source, first):
            answers = [rows for _, rows in self._inquiry.answers(self._inquiry.questions(chunk))]
        rows = {"xyz": chunk.xyz, **dict(zip(self._answer_names, answers, strict=True))}
        for name, parts in self._own.items():
            arrays = [chunk.attributes[part] for part in parts]
            rows[name] = np.stack(arrays, axis=1) if parts[1:] else arrays[0]
        return rows

    def _add(self, name: str, dtype: np.dtype) -> str:
        self.columns[name := free_name(name, self.columns)] = dtype
        return name


def _own_columns(cloud: CloudFile) -> dict[str, list[str]]:
    """The attributes in each. The reader of NPZ takes an array apart, and it is put together."""
    columns: dict[str, list[str]] = {}
    types = cloud.attributes
    for name, dtype in types.items():
        stem, _, number = name.rpartition("_")
        is_part = cloud.format == "npz" and stem not in types and f"{stem}_1" in types
        is_next = is_part and number == str(len(columns.get(stem, ())))
        if is_next and dtype == types[f"{stem}_0"] == types[f"{stem}_1"]:
            columns.setdefault(stem, []).append(name)
        else:
            columns[name] = [name]
    return columns


def _coordinate_system(cloud: CloudFile, inquiry: Inquiry) -> tuple[str | None, LasNotes]:
    """The cloud's own, or else that of the grid in whose world it lies."""
    crs = inquiry.grid.notes.get("crs") if inquiry.world else None
    if cloud.crs and crs and not are_same(cloud.crs, crs):
        warn(
            f"{cloud.name}: its coordinate system is {title(cloud.crs)}, not that of the grid, "
            f"{title(crs)}; positions are not converted"
        )
    if cloud.crs or "geo_keys" in cloud.las or not inquiry.world:
        return cloud.crs, cloud.las
    notes = las_notes_of(inquiry.grid)
    return crs, cloud.las | {key: notes[key] for key in ("geo_keys", "degrees") if key in notes}


@contextmanager
def _numbering(name: str, first: int) -> Iterator[None]:
    """Name a faulty position by its place in the file, of which a batch starts at ``first``."""
    try:
        yield
    except PositionError as error:
        cause = f"{name}: point {first + error.row + 1}: {error.reason}"
        raise VdbtoolError(cause, error.remedy) from None
