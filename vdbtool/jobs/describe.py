"""Describe point files before any build: what they hold, and the grid that they would give."""

from collections import deque
from collections.abc import Collection
from itertools import chain
from typing import Any, Self

import numpy as np

from vdbtool.arrays import to_host
from vdbtool.builder.contents import Totals, contents_of
from vdbtool.builder.limits import finite_bounds, join_bounds, warn_of_degrees
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.sizing import choose_voxel_size
from vdbtool.builder.voxels import Voxels
from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.clouds.fields import CHUNK_POINTS
from vdbtool.grid.layout import GridType
from vdbtool.grid.transform import Transform
from vdbtool.jobs.inputs import Inputs
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.ops.budget import MemoryBudget
from vdbtool.query.attributes import AttributeSummary

_MOST_HELD = 1 << 21  # points; a cloud of more is counted in parts
_BATCH_BYTES = 64 << 20


class _Summary:
    """Passes on the positions of the inputs, on the host, and notes what the points are."""

    def __init__(self, inputs: Inputs, wanted: Collection[str], backend: Backend) -> None:
        row_bytes = sum(inputs.attributes[name].itemsize for name in wanted)
        size = min(CHUNK_POINTS, _BATCH_BYTES // max(row_bytes, 1))
        self._batches, self._backend = inputs.batches(wanted, backend, size), backend
        self.attributes = {name: AttributeSummary(name, t) for name, t in inputs.attributes.items()}
        self.bounds: np.ndarray | None = None
        self.rows = self.points = 0
        self.fault: VdbtoolError | None = None  #: a file's own, as against one of sizing the grid

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> np.ndarray:
        try:
            cloud = next(self._batches)
        except VdbtoolError as error:
            self.fault = error
            raise
        xyz, kept = to_host(cloud.xyz), None
        if not (finite := np.isfinite(xyz)).all():
            kept = self._backend.asarray(np.flatnonzero(finite.all(axis=1)))
        for name, rows in cloud.attributes.items():
            self.attributes[name].add(rows if kept is None else rows[kept], self._backend)
        self.bounds = join_bounds([self.bounds, finite_bounds(xyz, CPU)])
        self.rows += len(xyz)
        self.points += len(xyz if kept is None else kept)
        return xyz


def describe_cloud(inputs: Inputs, backend: Backend) -> dict[str, Any]:
    """The keys of ``stats --json``. ``suggested`` is None for no points, or with a warning.

    Files whose positions are sound are described even if a value of an attribute cannot be read.
    """
    with backend.active():
        try:
            return inputs.run(lambda: _describe(inputs, inputs.attributes, backend))
        except VdbtoolError as error:
            if not inputs.rereadable:
                raise
            fault = str(error)
        described = inputs.run(lambda: _describe(inputs, (), backend))
    warn(f"{fault}; so no attribute is measured")
    return described


def _describe(inputs: Inputs, wanted: Collection[str], backend: Backend) -> dict[str, Any]:
    seen, suggested = _Summary(inputs, wanted, backend), None
    try:
        size, totals = _default_grid(seen, inputs.name, backend)
        suggested = _suggestion(inputs, size, totals._replace(points=seen.points))
    except VdbtoolError as error:
        if seen.fault:
            raise
        deque(seen, maxlen=0)
        warn(f"{inputs.name}: no voxel size is suggested: {error}")
    if seen.bounds is not None:
        warn_of_degrees(inputs.name, seen.points, seen.bounds, inputs.crs, inputs.las)
    return {
        "format": ", ".join({header.format: None for header in inputs.headers}),
        "files": len(inputs.headers),
        "points": seen.points,
        "dropped": seen.rows - seen.points,
        "filtered": inputs.filtered,
        "bbox": None if seen.bounds is None else seen.bounds.tolist(),
        "attributes": [attribute.describe() for attribute in seen.attributes.values()],
        "left_out": [{"name": name, "not_in": file} for name, file in inputs.partial.items()],
        "crs": inputs.crs,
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


def _suggestion(inputs: Inputs, size: float, totals: Totals) -> dict[str, Any]:
    columns = inputs.position_dtype, inputs.attributes, inputs.crs, inputs.las
    contents = {t: contents_of(BuildOptions(type=t), *columns) for t in ("index", "points")}
    return {
        "voxel_size": size,
        "active_voxels": totals.voxels,
        "nodes": totals.nodes._asdict(),
        "bytes": {kind: grid.plan(totals).size for kind, grid in contents.items()},
    }
