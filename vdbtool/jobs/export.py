"""``export``: choose a format, check the options against it, and write the file whole."""

import logging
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
from vdbtool.formats.reframing import Reframing, center_of
from vdbtool.formats.table import Table, TableBatch, TableRows
from vdbtool.formats.vdb.layout import came_from_vdb
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import named_arrays
from vdbtool.grid.layout import Codec
from vdbtool.grid.values import has_points
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.walk import Walk
from vdbtool.output import StrPath, is_stdout, open_output
from vdbtool.progress import Advance
from vdbtool.query.placement import backend_for, leaf_voxels
from vdbtool.query.rows import point_table, voxel_table
from vdbtool.threads import thread_count
from vdbtool.wording import some_of

log = logging.getLogger(__name__)

TABLE_FORMATS = ("ply", "csv", "npz", "las", "laz")
FORMATS = (*TABLE_FORMATS, "vdb", "nvdb")

#: The formats that each option is for, and the words that it takes.
_OPTIONS = {
    "what": ((*TABLE_FORMATS, "vdb"), ("voxels", "points")),
    "tiles": (TABLE_FORMATS, ("expand", "keep")),
    "scale": (("las", "laz"), ()),
    "color_depth": (("ply", "csv", "npz"), (8, 16)),
    "codec": (("vdb", "nvdb"), ("none", "zip", "blosc")),
    "half": (("vdb",), ()),
    "name": (("vdb",), ()),
    "recenter": ((*TABLE_FORMATS, "vdb"), ()),
    "up": ((*TABLE_FORMATS, "vdb"), ("y", "z")),
    "checksum": (("nvdb",), ()),
}
_WORTH_A_GPU = 2_500_000  # rows that one thread works out in the time that CUDA takes to start
_SCRATCH = 1 << 30  # bytes of device memory, for the batches that are under way
_ALWAYS_SO = {("nvdb", "up", "z"), ("las", "color_depth", 16), ("laz", "color_depth", 16)}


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
    recenter: bool | None = None
    up: str | None = None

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
        if self.name == "":
            raise UsageError("`name=` cannot be empty")


def format_of(path: StrPath, given: str | None = None) -> str:
    """The one ``given``, or else the one that the name ends with. Standard output takes CSV."""
    if os.fspath(path).lower().endswith((".copc.laz", ".copc")):
        remedy = "end the name with plain .laz, and convert that with PDAL"
        raise UsageError(f"{path}: vdbtool does not write COPC", remedy)
    if given:
        return given.lower()
    ending = "csv" if is_stdout(path) else os.path.splitext(path)[1][1:].lower()
    if ending in ("obj", "stl", "glb"):
        raise UsageError(f"{path}: export writes no triangles", "use vdbtool mesh")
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
) -> Reframing:
    """Write a grid in another format. ``advance`` is called with the rows of each batch."""
    reframing = Reframing(center_of(grid) if options.recenter else None, options.up == "y")
    with open_output(path) as file:
        if options.format == "nvdb":
            codec = Codec[(options.codec or "none").upper()]
            write_grid(file, grid, codec=codec, checksum=bool(options.checksum))
        elif options.format == "vdb":
            _write_vdb(file, grid, options, reframing)
        else:
            table = _table(Walk(grid, backend), options, reframing)
            table_writer(options)(file, replace(table, advance=advance))
    if reframing.changes:
        log.info("%s", _describe(grid, reframing))
    return reframing


def _write_vdb(
    file: BinaryIO, grid: GridBuffer, options: ExportOptions, reframing: Reframing
) -> None:
    from vdbtool.formats.vdb.point_attributes import OFFSETS
    from vdbtool.formats.vdb.tree_order import TreeOrder
    from vdbtool.formats.vdb.writer import VdbOptions, write_points, write_volumes

    how = VdbOptions(options.codec or "blosc", bool(options.half), options.name, reframing)
    order = TreeOrder(grid)
    if options.what == "points" or (came_from_vdb(grid) and _lists_points(grid, options)):
        write_points(file, order, point_table(order.walk, reframing, OFFSETS), how)
    else:
        write_volumes(file, order, how)


def _describe(grid: GridBuffer, reframing: Reframing) -> str:
    """How to get from the old coordinates to the new."""
    steps = []
    if reframing.center is not None:
        steps.append(f"moved by {','.join(f'{0 - value:.15g}' for value in reframing.center)}")
    if reframing.y_up:
        steps.append("turned so that x,y,z is written as x,z,-y")
    moves = {name: reframing.move_array(array) for name, array in named_arrays(grid).items()}
    names = [repr(n) for n, move in {**moves, "value": reframing.move_values(grid)}.items() if move]
    said = ", then ".join(steps) + (f", with the vectors of {some_of(names)}" if names else "")
    return said + "; the coordinate system is left out" * ("crs" in grid.notes)


def _lists_points(grid: GridBuffer, options: ExportOptions) -> bool:
    return options.what == "points" or (options.what is None and has_points(grid))


def _table(walk: Walk, options: ExportOptions, reframing: Reframing) -> Table:
    if _lists_points(walk.grid, options):
        table = point_table(walk, reframing)
    else:
        table = voxel_table(walk, options.tiles != "keep", reframing)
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
