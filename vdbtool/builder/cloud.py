"""Points held in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vdbtool.arrays import Array, row_dtype
from vdbtool.errors import UsageError
from vdbtool.kernels.backend import Backend
from vdbtool.ops.convert import as_rows


@dataclass(frozen=True)
class PointCloud:
    """Positions, (n, 3), and attributes, (n,) or (n, k), as NumPy or CuPy arrays.

    Colour and normal are the attributes ``color`` and ``normal``. ``crs`` is the coordinate
    system, as WKT or ``EPSG:n``. ``las`` is what LAS files said of these points, for an export to
    repeat; pass it on as it is. ``moved`` says that a pose or a transform was applied on reading,
    so that the sensor is no longer at 0,0,0.
    """

    xyz: Array
    attributes: Mapping[str, Array] = field(default_factory=dict)
    crs: str | None = None
    las: Mapping[str, Any] = field(default_factory=dict, repr=False)
    moved: bool = field(default=False, repr=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.xyz)


def attribute_dtypes(cloud: PointCloud) -> dict[str, np.dtype]:
    return {name: row_dtype(rows) for name, rows in cloud.attributes.items()}


def on_backend(cloud: PointCloud, backend: Backend) -> PointCloud:
    """A caller's cloud, checked, as contiguous arrays of types that the kernels take."""
    xyz = as_rows(cloud.xyz, "points", backend)
    if xyz.shape[1:] != (3,):
        raise UsageError(f"points must have shape (n, 3), not {xyz.shape}")
    if xyz.dtype.kind != "f":
        xyz = xyz.astype(np.float64)
    if xyz is cloud.xyz and not cloud.attributes:
        return cloud
    attributes = {
        name: as_rows(rows, f"attribute {name!r}", backend, len(xyz))
        for name, rows in cloud.attributes.items()
    }
    return PointCloud(xyz, attributes, cloud.crs, cloud.las)


def take_points(cloud: PointCloud, rows: slice) -> PointCloud:
    attributes = {name: column[rows] for name, column in cloud.attributes.items()}
    return replace(cloud, xyz=cloud.xyz[rows], attributes=attributes)
