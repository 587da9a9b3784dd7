"""Points held in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from vdbtool.arrays import Array, on_gpu, row_dtype
from vdbtool.errors import UsageError
from vdbtool.kernels.device import Backend


@dataclass(frozen=True)
class PointCloud:
    """Positions, (n, 3), and attributes, (n,) or (n, 3), as NumPy or CuPy arrays.

    Colour and normal are the attributes ``color`` and ``normal``. ``crs`` is the coordinate
    system, as WKT or ``EPSG:n``.
    """

    xyz: Array
    attributes: Mapping[str, Array] = field(default_factory=dict)
    crs: str | None = None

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
    attributes = {
        name: as_rows(rows, f"attribute {name!r}", backend, len(xyz))
        for name, rows in cloud.attributes.items()
    }
    return PointCloud(xyz, attributes, cloud.crs)


def as_rows(rows: Array, what: str, backend: Backend, length: int | None = None) -> Array:
    """``rows`` as a contiguous (n,) or (n, 3) array. Booleans and half floats are widened."""
    if np.ma.is_masked(rows):
        if rows.dtype.kind != "f":
            raise UsageError(f"{what} has masked integers; fill them, or make them floats")
        rows = rows.filled(np.nan)
    if not on_gpu(rows):
        on_device = backend.is_gpu and hasattr(rows, "__cuda_array_interface__")
        rows = backend.xp.asarray(rows) if on_device else np.asarray(rows)
    if rows.dtype.kind not in "biuf" or rows.dtype.itemsize > 8:
        raise UsageError(f"{what} must hold real numbers of at most 64 bits, not {rows.dtype}")
    if rows.shape[1:] == (1,) and what != "points":
        rows = rows[:, 0]
    if not rows.ndim or rows.shape[1:] not in ((), (3,)) or length not in (None, len(rows)):
        n = "n" if length is None else length
        shapes = "(n, 3)" if what == "points" else f"({n},) or ({n}, 3)"
        raise UsageError(f"{what} must have shape {shapes}, not {rows.shape}")
    code = rows.dtype.str[1:]
    return backend.asarray(rows, {"b1": "u1", "f2": "f4"}.get(code, code))


def concatenate(parts: list[PointCloud], backend: Backend) -> PointCloud:
    if len(parts) == 1:
        return parts[0]
    join = backend.xp.concatenate
    attributes = {name: join([p.attributes[name] for p in parts]) for name in parts[0].attributes}
    return PointCloud(join([part.xyz for part in parts]), attributes, parts[0].crs)
