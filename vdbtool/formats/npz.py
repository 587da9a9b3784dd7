"""NPZ: an archive of arrays, of which one holds the points and others of its length go along."""

import lzma
import zipfile
from collections.abc import Collection, Iterator
from typing import BinaryIO

import numpy as np

from vdbtool.arrays import to_host
from vdbtool.formats import npy
from vdbtool.formats.clouds import names
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.clouds.records import batch_points
from vdbtool.formats.stream import Stream
from vdbtool.formats.table import Table, TableRows, ascii_word, free_name, seekable

# zipfile reports an unknown compression method or a password as a RuntimeError.
_DAMAGE = (zipfile.BadZipFile, lzma.LZMAError, RuntimeError, ValueError, OverflowError)


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    arrays = read_arrays(stream)
    main = _main_array(stream, arrays)
    count, by_columns = arrays[main].count, arrays[main].by_columns
    alike = {n: a for n, a in arrays.items() if (a.count, a.by_columns) == (count, by_columns)}
    point_size = sum(array.dtype.itemsize * array.width for array in alike.values())
    readers = []
    if not names.find(names.POSITION, arrays):
        points, columns = arrays.pop(main), options.columns
        if columns is None and not arrays.keys().isdisjoint("xyz"):  # labels are often called y
            columns = tuple(
                n.upper() if n in ("x", "y", "z") else n for n in points.guessed_names()
            )
        readers.append(npy.points_reader(points, columns))
    taken = {field for reader in readers for field in reader.fields}
    left_out = []
    for name, array in arrays.items():
        if name in alike and (own := array.own_names(name)) and taken.isdisjoint(own):
            readers.append(array.reader(names.field_names(stream, own, None)))
            taken.update(own)
            names.check_field_count(stream, len(taken))
        else:
            left_out.append(name)
    if left_out:
        stream.warn(f"left out the arrays that do not match the points: {', '.join(left_out)}")
    return JoinedReader(readers, point_size)


def read_arrays(stream: Stream) -> dict[str, npy.NpyArray]:
    """The archive's arrays of numbers, by name."""
    stream = stream.on_disk()
    try:
        archive = stream.cleanup.enter_context(zipfile.ZipFile(stream.file()))
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        names.check_field_count(stream, len(members))
        files = {name: stream.cleanup.enter_context(archive.open(name)) for name in members}
    except (OSError, *_DAMAGE) as error:
        raise stream.fault(f"the archive is damaged ({error})", "copy it again") from None
    if not files:
        raise stream.fault(
            "a zip archive with no NumPy arrays", "unpack the point files with unzip"
        )
    streams = {n: Stream(f"{stream.source}: {n}", f, stream.cleanup) for n, f in files.items()}
    arrays = {name.removesuffix(".npy"): npy.read_array(part) for name, part in streams.items()}
    if other := [name for name, array in arrays.items() if array is None]:
        stream.warn(f"left out the arrays that are not numbers: {', '.join(other)}")
    return {name: array for name, array in arrays.items() if array is not None}


def _main_array(stream: Stream, arrays: dict[str, npy.NpyArray]) -> str:
    """The array that holds the positions, or x if each axis has its own."""
    wide = [name for name, array in arrays.items() if array.is_structured or array.width >= 3]
    named = names.find(names.POSITION, arrays) or names.find(zip(names.POSITION_ARRAYS), wide)
    if named or len(wide) == 1:
        return (named or wide)[0]
    cause = f"cannot tell which array holds the positions (found {', '.join(arrays) or 'none'})"
    raise stream.fault(cause, "save them as an n x 3 array named points")


class JoinedReader(FieldReader):
    """Readers of one length, read side by side."""

    format = "npz"

    def __init__(self, readers: list[FieldReader], point_size: int) -> None:
        self.fields = {name: dtype for reader in readers for name, dtype in reader.fields.items()}
        self._readers = readers
        self._point_size = point_size  # of all together, so that none cuts its batch short

    def sample(self, names: Collection[str]) -> Fields:
        samples = [(reader, reader.sample(names)) for reader in self._holding(names)]
        values = {n: batch[n] for reader, batch in samples for n in reader.fields if n in names}
        shortest = min(map(len, values.values()))
        return {name: column[:shortest] for name, column in values.items()}

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        readers = self._holding(names)
        step = min(size, batch_points(self._point_size))
        for batches in zip(*(reader.batches(names, step) for reader in readers), strict=True):
            pairs = zip(readers, batches, strict=True)
            yield {n: batch[n] for reader, batch in pairs for n in reader.fields if n in names}

    def _holding(self, names: Collection[str]) -> list[FieldReader]:
        return [reader for reader in self._readers if not reader.fields.keys().isdisjoint(names)]


def write(file: BinaryIO, table: Table) -> None:
    """An array for each column, in its own type. Each is streamed into the archive in turn."""
    names = ["x", "y", "z"]  # a reader would take arrays of these names for positions
    with seekable(file) as out, zipfile.ZipFile(out, "w") as archive:
        for column, dtype in table.columns.items():
            names.append(free_name(column, names, ascii_word))
            shape = (table.count, *dtype.shape)
            header = {"descr": dtype.base.str, "fortran_order": False, "shape": shape}
            with archive.open(zipfile.ZipInfo(f"{names[-1]}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for content in table.map([column], _bytes_of):
                    member.write(content)


def _bytes_of(batch: TableRows) -> bytes:
    [column] = batch.values()
    return to_host(column).tobytes()
