"""The point grids of a ``.vdb`` file, as a point cloud."""

from collections.abc import Collection, Iterator

import numpy as np

from vdbtool.errors import naming
from vdbtool.formats.clouds import names
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.stream import Stream
from vdbtool.formats.vdb.layout import POINT_TYPE
from vdbtool.formats.vdb.point_arrays import PointArrayData
from vdbtool.formats.vdb.point_reader import VdbPoints
from vdbtool.formats.vdb.reader import VdbEntry, list_grids
from vdbtool.grid.layout import LEAF
from vdbtool.threads import blocks
from vdbtool.wording import some_of


def point_entries(stream: Stream) -> list[VdbEntry]:
    """The point grids of a plain file, and any grid whose fault may hide one."""
    assert stream.path is not None
    entries = list_grids(np.memmap(stream.path, np.uint8, "r"), stream.source)
    return [entry for entry in entries if entry.value_type == POINT_TYPE or entry.hides_others]


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    if options.columns:
        raise stream.fault("a point grid names its own attributes", "leave out `columns=`")
    grids = [PointGrid(entry) for entry in point_entries(stream.on_disk())]
    if not grids:
        raise stream.fault("this is a grid, not a point file", "export its points first")
    return _VdbReader(stream, [grid for grid in grids if grid.points.count] or grids[:1])


class PointGrid:
    def __init__(self, entry: VdbEntry) -> None:
        self.entry = entry
        with naming(entry.title):
            self._transform, (tree, leaves) = entry.read()
            assert isinstance(leaves, PointArrayData)
            self._origins, self.points = tree.origins, VdbPoints(leaves, entry.title)
        self.fields = dict.fromkeys("xyz", np.dtype(np.float64))
        self._parts: dict[str, list[str]] = {}
        for name, column in self.points.columns.items():
            parts = names.components(name, column.dtype.shape[0] if column.dtype.shape else 1)
            while not self.fields.keys().isdisjoint(parts):
                parts = [f"{part}_" for part in parts]
            self._parts[name] = parts
            self.fields |= dict.fromkeys(parts, column.dtype.base)

    def read(self, wanted: Collection[str]) -> dict[str, np.ndarray]:
        with naming(self.entry.title):
            fields = dict(zip("xyz", self._positions().T, strict=True)) if "x" in wanted else {}
            for name, parts in self._parts.items():
                if any(part in wanted for part in parts):
                    rows = self.points.columns[name].read().reshape(self.points.count, len(parts))
                    fields |= zip(parts, rows.T, strict=True)
        return fields

    def _positions(self) -> np.ndarray:
        offsets = self.points.offsets()  # first, since it holds the counts against the data
        counts = np.diff(self.points.totals, prepend=np.uint32(0))
        leaf, slot = np.nonzero(counts)
        ijk = (self._origins[leaf] + LEAF.slot_offset(slot)).repeat(counts[leaf, slot], axis=0)
        with np.errstate(all="ignore"):
            return self._transform.to_world(np.add(ijk, offsets, dtype=np.float64))


class _VdbReader(FieldReader):
    """Several point grids are read one after another, with the attributes that they share."""

    format = "vdb"

    def __init__(self, stream: Stream, grids: list[PointGrid]) -> None:
        self._grids = grids
        self.fields = {
            name: dtype
            for name, dtype in grids[0].fields.items()
            if all((name, dtype) in grid.fields.items() for grid in grids)
        }
        names.check_field_count(stream, len(self.fields))
        self.count, self.crs = (
            sum(g.points.count for g in grids),
            grids[0].entry.metadata.get("crs"),
        )
        if len(grids) > 1:
            message = f"took the points of {some_of([repr(grid.entry.name) for grid in grids])}"
            if lost := sorted({name for grid in grids for name in grid.fields} - {*self.fields}):
                message += f", and left out the attributes that they do not share: {some_of(lost)}"
            stream.warn(message)

    def sample(self, names: Collection[str]) -> Fields:
        return self._grids[0].read(names)

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        for grid in self._grids:
            fields = grid.read(names)
            for rows in blocks(grid.points.count, size):
                yield {name: values[rows] for name, values in fields.items()}
