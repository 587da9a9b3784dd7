"""The road survey that whole commands are timed on, and the checks on what they make of it."""

from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import laspy
import numpy as np
from plyfile import PlyData

import vdbtool
from vdbtool.arrays import Array, row_dtype
from vdbtool.bench.timing import expect
from vdbtool.bench.workloads import corridor, uniform
from vdbtool.formats.las.writer import write_las
from vdbtool.formats.table import Table, TableBatch, TableRows
from vdbtool.kernels.backend import Backend
from vdbtool.output import open_output
from vdbtool.threads import blocks

_SCALE, _OFFSET = 0.001, [500_000.0, 5_000_000.0, 0.0]
_BATCH = 1 << 18


class RoadSurvey:
    """The first ``count`` points of a corridor of ``whole``, as a LAS file would hold them."""

    def __init__(self, count: int, whole: int, backend: Backend) -> None:
        self.count, self._backend, xp = count, backend, backend.xp
        steps = xp.rint(corridor(whole, xp)[:count].astype(np.float64) / _SCALE)
        self._xyz = steps * _SCALE + backend.asarray(_OFFSET)
        self._attributes = {
            "gps_time": xp.arange(count, dtype=np.float64) * 1e-5,
            "intensity": (4000 * uniform(count, 21, xp)).astype(np.uint16),
            "classification": (1 + 5 * uniform(count, 20, xp)).astype(np.uint8),
        }

    def write(self, path: Path) -> Path:
        """As LAS 1.4 of format 6, or as LAZ if the name says so."""
        columns = {"xyz": self._xyz, **self._attributes}

        def read(rows: slice, wanted: Collection[str]) -> TableRows:
            return {name: columns[name][rows] for name in wanted}

        def batches() -> Iterator[TableBatch]:
            return (partial(read, rows) for rows in blocks(self.count, _BATCH))

        dtypes = {name: row_dtype(column) for name, column in columns.items()}
        notes = {"scale": [_SCALE] * 3, "offset": _OFFSET}
        table = Table(path.name, self.count, dtypes, batches, self._backend, 1, las=notes)
        with open_output(path) as file:
            write_las(file, table, compress=path.suffix == ".laz")
        return path

    def grid(self, voxel_size: float) -> vdbtool.Grid:
        """An index grid with three channels."""
        channels, device = ("count", "classification", "top=z:max"), self._backend.name
        return vdbtool.build(
            self._xyz, voxel_size, attributes=self._attributes, channels=channels, device=device
        )

    def voxel_keys(self, voxel_size: float) -> Array:
        """A number for each occupied voxel, ascending, found without a tree."""
        xp = self._backend.xp
        keys = xp.sort(_keys(*xp.floor(self._xyz * (1 / voxel_size) + 0.5).T))
        return xp.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])

    def check_export(self, path: Path, voxel_size: float) -> None:
        """Raise unless a PLY or LAZ file has a row for each voxel, whose position lies in it."""
        is_ply = path.suffix == ".ply"
        rows = PlyData.read(path)["vertex"].data if is_ply else laspy.read(path)
        names = rows.dtype.names if is_ply else tuple(rows.point_format.dimension_names)
        ijk = [self._backend.asarray(rows[axis]) for axis in "ijk"]
        found, wanted = self._backend.xp.sort(_keys(*ijk)), self.voxel_keys(voxel_size)
        expect("rows", len(found), len(wanted))
        expect("voxels that differ", int((found != wanted).sum()), 0)
        for axis, index in zip("xyz", ijk, strict=True):
            away = abs(self._backend.asarray(rows[axis]) - index * voxel_size)
            expect("rows outside their voxels", int((away > voxel_size / 2 + _SCALE).sum()), 0)
        if "count" in names:
            expect("points", rows["count"].sum(), self.count)


def _keys(i: Array, j: Array, k: Array) -> Array:
    """They tell voxels apart, since the road is far less than 2^20 voxels wide and high."""
    return (i.astype(np.int64) << 40) + (j.astype(np.int64) << 20) + k.astype(np.int64)
