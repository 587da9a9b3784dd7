"""Write a ``.vdb`` file: its header, and each grid's descriptor, metadata and transform."""

import struct
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from vdbtool.errors import UsageError, warn
from vdbtool.formats.reframing import AS_IT_IS, Reframing
from vdbtool.formats.table import Table, free_name, seekable
from vdbtool.formats.vdb.encoding import Metadata, metadata, string, transform_map
from vdbtool.formats.vdb.grids import VdbGrid, volumes
from vdbtool.formats.vdb.halves import halved
from vdbtool.formats.vdb.layout import HALF_SUFFIX, MAGIC, POINT_TYPE, WRITTEN_VERSION, Compression
from vdbtool.formats.vdb.point_attributes import point_attributes
from vdbtool.formats.vdb.point_writer import PointWriter
from vdbtool.formats.vdb.tree_order import TreeOrder
from vdbtool.formats.vdb.tree_writer import TreeWriter
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.transform import Transform
from vdbtool.wording import printable

_PREAMBLE = MAGIC + struct.pack("<IIIB", WRITTEN_VERSION, 10, 0, 1)  # library 10.0, with offsets
_POSITIONS = struct.Struct("<3q")  # of a grid's body, its leaf data and its end
_CODECS = {"none": Compression(0), "zip": Compression.ZIP, "blosc": Compression.BLOSC}
_LEAST_VOLUME = 3e-15  # of a voxel. OpenVDB takes a transform with less for a singular one


class VdbOptions(NamedTuple):
    codec: str = "blosc"
    half: bool = False
    name: str | None = None
    reframing: Reframing = AS_IT_IS

    @property
    def flags(self) -> Compression:
        return Compression.ACTIVE_ONLY | _CODECS[self.codec]


def write_volumes(file: BinaryIO, order: TreeOrder, options: VdbOptions) -> None:
    """Write the volumes that stand for a grid of ours."""
    found = volumes(order.walk, options.name, options.reframing)
    if options.half:
        found = [halved(order, volume) for volume in found]

    def write_leaves(volume: VdbGrid, out: BinaryIO) -> None:
        out.writelines(part.data for part in TreeWriter(order, volume, options.flags).leaf_data())

    _write_file(file, order, options, found, write_leaves)


def write_points(file: BinaryIO, order: TreeOrder, table: Table, options: VdbOptions) -> None:
    """Write a point grid. ``table`` has its points in order, with ``OFFSETS`` for positions."""
    if options.codec == "zip":
        raise UsageError("OpenVDB does not zip points", "use `codec='blosc'`, the default")
    attributes = point_attributes(table, options.half)
    points = PointWriter(order, table, attributes, paged=options.codec == "blosc")
    name, zero = free_name(options.name or order.grid.name or "points", (), printable), np.uint32(0)
    tree = VdbGrid(name, POINT_TYPE, partial(np.zeros_like, dtype=zero.dtype), np.array(zero))
    _write_file(file, order, options, [tree], lambda _, out: points.write(out))


def _write_file(
    file: BinaryIO,
    order: TreeOrder,
    options: VdbOptions,
    grids: Sequence[VdbGrid],
    write_leaves: Callable[[VdbGrid, BinaryIO], None],
) -> None:
    transform, hints = options.reframing.transform(order.grid.transform), _hints(order)
    _warn_of_small_voxels(order.grid.source, transform)
    with seekable(file) as out:
        out.write(_PREAMBLE + str(uuid.uuid4()).encode())
        out.write(_file_metadata(order.grid, options.reframing) + struct.pack("<i", len(grids)))
        for grid in grids:
            tree_type = f"Tree_{grid.value_type}_5_4_3" + HALF_SUFFIX * grid.is_half
            out.write(string(grid.name) + string(tree_type) + string(""))
            descriptor = out.tell()
            body = descriptor + out.write(bytes(_POSITIONS.size))
            out.write(struct.pack("<I", options.flags) + _grid_metadata(grid, hints))
            out.write(transform_map(transform))
            out.writelines(part.data for part in TreeWriter(order, grid, options.flags).topology())
            leaf_data = out.tell()
            write_leaves(grid, out)
            end = out.tell()
            out.seek(descriptor)
            out.write(_POSITIONS.pack(body, leaf_data, end))
            out.seek(end)


def _file_metadata(grid: GridBuffer, reframing: Reframing) -> bytes:
    """A coordinate system is left out once the positions are no longer in it."""
    items: dict[str, str | np.ndarray] = {"creator": "vdbtool"}
    if "crs" in grid.notes and not reframing.changes:
        items["crs"] = grid.notes["crs"]
    if reframing.center is not None:
        items["center"] = np.array(reframing.center)
    return metadata(items)


def _hints(order: TreeOrder) -> Metadata:
    """What Houdini and Blender show of a grid before they load it."""
    low, high = order.active_box()
    count = np.array(min(order.voxel_count(), np.iinfo(np.int64).max), np.int64)
    return {"file_bbox_min": low, "file_bbox_max": high, "file_voxel_count": count}


def _grid_metadata(grid: VdbGrid, hints: Metadata) -> bytes:
    own: Metadata = {"class": grid.kind, "name": grid.name}
    return metadata({**hints, **own, "is_saved_as_half_float": grid.is_half})


def _warn_of_small_voxels(source: str, transform: Transform) -> None:
    if abs(np.linalg.det(transform.matrix)) < _LEAST_VOLUME:
        warn(
            f"{source}: voxels of {transform.voxel_size.min():g} are too small for OpenVDB, which "
            f"may refuse a transform under {_LEAST_VOLUME ** (1 / 3):.2g}; use smaller units"
        )
