"""Describe a point file before any build: what it holds, and the grid that it would give."""

from typing import Any

import numpy as np

from vdbtool.arrays import describe_column
from vdbtool.builder.contents import contents_of
from vdbtool.builder.limits import MemoryBudget, finite_bounds, join_bounds
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.sizing import choose_voxel_size
from vdbtool.builder.voxels import Voxels
from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.clouds.fields import CloudFile
from vdbtool.grid.layout import GridType
from vdbtool.grid.transform import Transform
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU

_BYTES_PER_POINT = 100  # to hold a position and find its voxel, with room to spare


def describe_cloud(source: CloudFile, backend: Backend) -> dict[str, Any]:
    """The keys of ``stats --json``. ``suggested`` is None for no points, or too many to hold."""
    held: list[np.ndarray] = []
    bounds, rows, points = None, 0, 0
    most = CPU.free_memory() // _BYTES_PER_POINT
    for chunk in source.chunks(()):
        xyz = np.array(chunk.xyz, order="C")
        bounds = join_bounds([bounds, finite_bounds(xyz, CPU)])
        finite = np.isfinite(xyz)
        points += len(xyz) if finite.all() else int(finite.all(axis=1).sum())
        rows += len(xyz)
        held = [*held, xyz] if rows <= most else []

    suggested = None
    if rows > most:
        warn(f"{source.name}: too many points to size a grid in memory; build will choose a size")
    elif points:
        try:
            suggested = _default_grid(np.concatenate(held), source, backend)
        except VdbtoolError as error:
            warn(f"{source.name}: no voxel size is suggested: {error}")
    return {
        "format": source.format,
        "points": points,
        "dropped": rows - points,
        "bbox": None if bounds is None else bounds.tolist(),
        "attributes": [describe_column(*column) for column in source.attributes.items()],
        "crs": source.crs,
        "suggested": suggested,
    }


def _default_grid(xyz: np.ndarray, source: CloudFile, backend: Backend) -> dict[str, Any]:
    xyz, check = backend.asarray(xyz), MemoryBudget(backend, GridType.INDEX).check_nodes
    size = choose_voxel_size(xyz, BuildOptions(), backend, check)
    totals = Voxels(xyz, Transform.uniform(size), backend, check=check).totals
    columns = xyz.dtype, source.attributes, source.crs
    contents = {t: contents_of(BuildOptions(type=t), *columns) for t in ("index", "points")}
    return {
        "voxel_size": size,
        "active_voxels": totals.voxels,
        "nodes": totals.nodes._asdict(),
        "bytes": {kind: grid.plan(totals).size for kind, grid in contents.items()},
    }
