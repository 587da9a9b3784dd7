"""``export``: choose a format, check the options against it, and write the file whole."""

import math
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import BinaryIO

import numpy as np

from vdbtool.errors import UsageError, check_choice, warn
from vdbtool.formats.nvdb.writer import write_grid
from vdbtool.formats.table import Table, TableBatch, TableRows
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import Codec
from vdbtool.grid.values import has_points
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.kernels.walk import Walk
from vdbtool.output import StrPath, is_stdout, open_output
from vdbtool.progress import Advance
from vdbtool.query.placement import backend_for, leaf_voxels
from vdbtool.query.rows import point_table, voxel_table
from vdbtool.threads import thread_count

TABLE_FORMATS = ("ply", "csv", "npz", "las", "laz")
FORMATS = (*TABLE_FORMATS, "vdb", "nvdb")

#: The formats that each option is for, and the words that it takes.
_OPTIONS = {
    "what": (TABLE_FORMATS, ("voxels", "points")),
    "tiles": (TABLE_FORMATS, ("expand", "keep")),
    "scale": (("las", "laz"), ()),
    "color_depth": (("ply", "csv", "npz"), (8, 16)),
    "codec": (("vdb", "nvdb"), ("none", "zip", "blosc")),
    "half": (("vdb",), ()),
    "name": (("vdb",), ()),
    "checksum": (("nvdb",), ()),
}
_WORTH_A_GPU = 2_500_000  # rows that one thread works out in the time that CUDA takes to start
_SCRATCH = 1 << 30  # bytes of device memory, for the batches that are under way
_ALWAYS_SO = {("vdb", "what", "voxels"), ("las", "color_depth", 16), ("laz", "color_depth", 16)}


@dataclass(frozen=True)
class ExportOptions:
    """The options of ``vdbtool export``, which docs/export.md describes. None is the default."""

    format: str
    what: str | None = None
    tiles: str | None = None
    scale: float | None = None
    color_depth: int | None = None
    codec: str | None = None
    checksum: bool | None = None
    half: bool | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        check_choice("format", self.format, FORMATS)
        for name, (formats, words) in _OPTIONS.items():
            if (value := getattr(self, name)) is None:
                continue
            flag = f"`{name}=`"
            if words and value not in words:
                raise UsageError(f"{flag} takes {' or '.join(map(str, words))}, not {value!r}")
            if self.format not in formats and (self.format, name, value) not in _ALWAYS_SO:
                raise UsageError(f"{flag} is for {', '.join(formats)}, not for {self.format}")
        if self.scale is not None and not 0 < self.scale < math.inf:
            raise UsageError(f"`scale=` must be a positive number, not {self.scale:g}")


def format_of(path: StrPath, given: str | None = None) -> str:
    """The one ``given``, or else the one that the name ends with. Standard output takes CSV."""
    if os.fspath(path).lower().endswith((".copc.laz", ".copc")):
        remedy = "end the name with plain .laz, and convert that with PDAL"
        raise UsageError(f"{path}: vdbtool does not write COPC", remedy)
    if given:
        return given.lower()
    ending = "csv" if is_stdout(path) else os.path.splitext(path)[1][1:].lower()
    if ending not in FORMATS:
        remedy = f"end the name with one of .{', .'.join(FORMATS)}, or give `format=`"
        raise UsageError(f"{path}: cannot tell the format", remedy)
    return ending


def choose_backend(grid: GridBuffer, options: ExportOptions, device: str | None) -> Backend:
    """Where to work out the rows. ``auto`` takes a GPU if they are many, and the grid fits it."""
    of_points = _lists_points(grid, options) and grid.arrays
    rows = grid.arrays[0].length if of_points else leaf_voxels(grid)
    small = options.format not in TABLE_FORMATS or rows < _WORTH_A_GPU * thread_count()
    return backend_for(grid, device, small=small, scratch=_SCRATCH)


def table_writer(options: ExportOptions) -> Callable[[BinaryIO, Table], None]:
    """The writer of a point format, imported only now: pyarrow and laspy are slow to load."""
    if options.format in ("las", "laz"):
        from vdbtool.formats.las.writer import write_las

        return partial(write_las, compress=options.format == "laz", scale=options.scale)
    module = {"ply": "ply.writer", "csv": "text.writer", "npz": "npz"}[options.format]
    return import_module(f"vdbtool.formats.{module}").write


def export(
    grid: GridBuffer, path: StrPath, options: ExportOptions, backend: Backend, advance: Advance
) -> None:
    """Write a grid in another format. ``advance`` is called with the rows of each batch."""
    with open_output(path) as file:
        if options.format == "nvdb":
            codec = Codec[(options.codec or "none").upper()]
            write_grid(file, grid, codec=codec, checksum=bool(options.checksum))
        elif options.format == "vdb":
            from vdbtool.formats.vdb.writer import VdbOptions, write_vdb

            how = VdbOptions(options.codec or "blosc", bool(options.half), options.name)
            write_vdb(file, Walk(grid, CPU), how)
        else:
            table = _table(Walk(grid, backend), options)
            table_writer(options)(file, replace(table, advance=advance))


def _lists_points(grid: GridBuffer, options: ExportOptions) -> bool:
    return options.what == "points" or (options.what is None and has_points(grid))


def _table(walk: Walk, options: ExportOptions) -> Table:
    if _lists_points(walk.grid, options):
        table = point_table(walk)
    else:
        table = voxel_table(walk, expand_tiles=options.tiles != "keep")
    if options.color_depth is None or options.format in ("las", "laz"):
        return table
    return _with_color_depth(table, np.dtype(f"uint{options.color_depth}"))


def _with_color_depth(table: Table, dtype: np.dtype) -> Table:
    """Colours scaled so that their white is the type's greatest number."""
    if "color" not in table.columns or not table.columns["color"].shape:
        warn(f"{table.source}: has no colours, so `color_depth=` changes nothing")
        return table
    stored, top = table.columns["color"], np.iinfo(dtype).max
    whites = table.map(["color"], lambda rows: table.white_of(rows["color"]))
    white = 255 if stored.base.itemsize == 1 else max(whites, default=1)

    def scaled(batch: TableBatch, wanted: Collection[str]) -> TableRows:
        if "color" not in (rows := batch(wanted)):
            return rows
        levels = np.nan_to_num(table.backend.table.to_doubles(rows["color"])).clip(0, white)
        return {**rows, "color": np.rint(levels * top / white).astype(dtype)}

    columns = {**table.columns, "color": np.dtype((dtype, stored.shape))}
    return replace(
        table,
        columns=columns,
        batches=lambda: (partial(scaled, batch) for batch in table.batches()),
    )
