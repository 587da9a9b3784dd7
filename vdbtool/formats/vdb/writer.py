"""Write a ``.vdb`` file: its header, and each grid's descriptor, metadata and transform."""

import struct
import uuid
from collections.abc import Iterable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from vdbtool.errors import warn
from vdbtool.formats.table import seekable
from vdbtool.formats.vdb.encoding import Metadata, metadata, string, transform_map
from vdbtool.formats.vdb.grids import VdbGrid, volumes
from vdbtool.formats.vdb.halves import halved
from vdbtool.formats.vdb.layout import HALF_SUFFIX, MAGIC, WRITTEN_VERSION, Compression
from vdbtool.formats.vdb.tree_order import TreeOrder
from vdbtool.formats.vdb.tree_writer import TreeWriter
from vdbtool.grid.transform import Transform
from vdbtool.kernels.walk import Walk

_PREAMBLE = MAGIC + struct.pack("<IIIB", WRITTEN_VERSION, 10, 0, 1)  # library 10.0, with offsets
_CODECS = {"none": Compression(0), "zip": Compression.ZIP, "blosc": Compression.BLOSC}
_LEAST_VOLUME = 3e-15  # of a voxel. OpenVDB takes a transform with less for a singular one


class VdbOptions(NamedTuple):
    codec: str = "blosc"
    half: bool = False
    name: str | None = None


def write_vdb(file: BinaryIO, walk: Walk, options: VdbOptions) -> None:
    """Write the grids that stand for one of ours, which must be on the host."""
    order, grid = TreeOrder(walk), walk.grid
    found = volumes(walk, options.name)
    if options.half:
        found = [halved(order, volume) for volume in found]
    flags = Compression.ACTIVE_ONLY | _CODECS[options.codec]
    _warn_of_small_voxels(grid.source, grid.transform)
    notes = {"creator": "vdbtool"} | ({"crs": grid.notes["crs"]} if "crs" in grid.notes else {})
    hints = _hints(order)
    with seekable(file) as out:
        out.write(_PREAMBLE + str(uuid.uuid4()).encode() + metadata(notes))
        out.write(struct.pack("<i", len(found)))
        for volume in found:
            tree = TreeWriter(order, volume, flags)
            head = struct.pack("<I", flags) + _grid_metadata(volume, hints)
            head += transform_map(grid.transform)
            _write_grid(out, volume, head, [tree.topology(), tree.leaf_data()])


def _hints(order: TreeOrder) -> Metadata:
    """What Houdini and Blender show of a grid before they load it."""
    low, high = order.active_box()
    count = np.array(min(order.voxel_count(), np.iinfo(np.int64).max), np.int64)
    return {"file_bbox_min": low, "file_bbox_max": high, "file_voxel_count": count}


def _grid_metadata(volume: VdbGrid, hints: Metadata) -> bytes:
    own: Metadata = {"class": volume.kind, "name": volume.name}
    return metadata({**hints, **own, "is_saved_as_half_float": volume.is_half})


def _write_grid(
    out: BinaryIO, volume: VdbGrid, head: bytes, parts: Sequence[Iterable[np.ndarray]]
) -> None:
    """``parts`` are the topology and the leaf data."""
    tree_type = f"Tree_{volume.value_type}_5_4_3" + HALF_SUFFIX * volume.is_half
    out.write(string(volume.name) + string(tree_type) + string(""))
    descriptor = out.tell()
    out.write(bytes(24))
    positions = [out.tell()]
    out.write(head)
    for part in parts:
        out.writelines(piece.data for piece in part)
        positions.append(out.tell())
    out.seek(descriptor)
    out.write(struct.pack("<3q", *positions))
    out.seek(positions[-1])


def _warn_of_small_voxels(source: str, transform: Transform) -> None:
    if abs(np.linalg.det(transform.matrix)) < _LEAST_VOLUME:
        warn(
            f"{source}: voxels of {transform.voxel_size.min():g} are too small for OpenVDB, which "
            f"may refuse a transform under {_LEAST_VOLUME ** (1 / 3):.2g}; use smaller units"
        )
