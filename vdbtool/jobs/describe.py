"""Describe a point file before any build: what it holds, and the grid that it would give."""

from collections import deque
from itertools import chain
from typing import Any, Self

import numpy as np

from vdbtool.arrays import describe_column
from vdbtool.builder.contents import Totals, contents_of
from vdbtool.builder.limits import MemoryBudget, finite_bounds, join_bounds, warn_of_degrees
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.sizing import choose_voxel_size
from vdbtool.builder.voxels import Voxels
from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.clouds.fields import CloudFile
from vdbtool.formats.clouds.zeros import warn_of_zeros
from vdbtool.grid.layout import GridType
from vdbtool.grid.transform import Transform
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU

_MOST_HELD = 1 << 21  # points; a cloud of more is counted in parts


class _Summary:
    """Passes a file's positions on, and notes what they are."""

    def __init__(self, source: CloudFile) -> None:
        self._chunks = source.chunks(())
        self.bounds: np.ndarray | None = None
        self.rows = self.points = self.zeros = 0
        self.fault: VdbtoolError | None = None  #: the file's own, as against one of sizing its grid

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> np.ndarray:
        try:
            xyz = np.array(next(self._chunks).xyz, order="C")
        except VdbtoolError as error:
            self.fault = error
            raise
        self.bounds = join_bounds([self.bounds, finite_bounds(xyz, CPU)])
        finite = np.isfinite(xyz)
        self.points += len(xyz) if finite.all() else int(finite.all(axis=1).sum())
        self.rows, self.zeros = self.rows + len(xyz), self.zeros + CPU.measure.count_zeros(xyz)
        return xyz


def describe_cloud(source: CloudFile, backend: Backend) -> dict[str, Any]:
    """The keys of ``stats --json``. ``suggested`` is None for no points, or with a warning."""
    seen, suggested = _Summary(source), None
    try:
        size, totals = _default_grid(seen, source.name, backend)
        suggested = _suggestion(source, size, totals._replace(points=seen.points))
    except VdbtoolError as error:
        if seen.fault:
            raise
        deque(seen, maxlen=0)
        warn(f"{source.name}: no voxel size is suggested: {error}")
    warn_of_zeros(source.name, seen.zeros, seen.rows)
    if seen.bounds is not None:
        warn_of_degrees(source.name, seen.points, seen.bounds, source.crs, source.las)
    return {
        "format": source.format,
        "points": seen.points,
        "dropped": seen.rows - seen.points,
        "bbox": None if seen.bounds is None else seen.bounds.tolist(),
        "attributes": [describe_column(*column) for column in source.attributes.items()],
        "crs": source.crs,
        "suggested": suggested if seen.points else None,
    }


def _default_grid(seen: _Summary, name: str, backend: Backend) -> tuple[float, Totals]:
    held: deque[np.ndarray] = deque()
    for xyz in seen:
        held.append(xyz)
        if seen.rows > _MOST_HELD:
            from vdbtool.jobs.out_of_core.tally import tally_in_parts

            first = (held.popleft() for _ in range(len(held)))
            return tally_in_parts(chain(first, seen), name, backend)
    xyz = backend.asarray(np.concatenate(held) if held else np.empty((0, 3)))
    held.clear()
    check = MemoryBudget(backend, GridType.INDEX).check_nodes
    size = choose_voxel_size(xyz, BuildOptions(), backend, check)
    return size, Voxels(xyz, Transform.aligned(size), backend, check=check).totals


def _suggestion(source: CloudFile, size: float, totals: Totals) -> dict[str, Any]:
    columns = source.position_dtype, source.attributes, source.crs, source.las
    contents = {t: contents_of(BuildOptions(type=t), *columns) for t in ("index", "points")}
    return {
        "voxel_size": size,
        "active_voxels": totals.voxels,
        "nodes": totals.nodes._asdict(),
        "bytes": {kind: grid.plan(totals).size for kind, grid in contents.items()},
    }
