"""Check a caller's arrays, and convert values to the types that a grid stores."""

from functools import cache

import numpy as np

from vdbtool.arrays import Array, host_array, on_gpu, to_host
from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.grid.blind import MAX_COMPONENTS, exact_range, storage_dtype
from vdbtool.kernels.backend import Backend


class MisfitError(VdbtoolError):
    """A value that its channel's type cannot hold."""


def as_rows(rows: Array, what: str, backend: Backend, length: int | None = None) -> Array:
    """``rows`` as a contiguous (n,) or (n, k) array. Booleans and half floats are widened."""
    if not on_gpu(rows):
        if isinstance(rows, np.ma.MaskedArray) and np.ma.is_masked(rows):
            if rows.dtype.kind != "f":
                raise UsageError(f"{what} has masked integers", "fill them, or make them floats")
            rows = rows.filled(np.nan)
        rows = host_array(rows)
    if rows.dtype.kind not in "biuf" or rows.dtype.itemsize > 8:
        raise UsageError(f"{what} must hold real numbers of at most 64 bits, not {rows.dtype}")
    if rows.shape[1:] == (1,) and what != "points":
        rows = rows[:, 0]
    widths = (3,) if what == "points" else range(1, MAX_COMPONENTS + 1)
    is_rows = rows.ndim == 1 or (rows.ndim == 2 and rows.shape[1] in widths)
    if not is_rows or length not in (None, len(rows)):
        n = "n" if length is None else length
        shapes = f"({n},) or ({n}, k) with k from 1 to {MAX_COMPONENTS:,}"
        shapes = "(n, 3)" if what == "points" else shapes
        raise UsageError(f"{what} must have shape {shapes}, not {rows.shape}")
    return backend.asarray(rows, _kernel_dtype(rows.dtype))


@cache
def _kernel_dtype(dtype: np.dtype) -> np.dtype:
    code = dtype.str[1:]
    return np.dtype({"b1": "u1", "f2": "f4"}.get(code, code))


def store(values: Array, dtype: np.dtype, out: Array, what: str, backend: Backend) -> None:
    """Convert ``values`` to ``dtype``, held in ``out``. One that does not fit is an error."""
    limits = None if dtype.base.kind == "f" else exact_range(dtype)
    misfit = backend.rows.store(values, limits, out)
    if misfit is None:
        return
    value = to_host(values.ravel()[misfit : misfit + 1]).item()
    if value != value:
        raise MisfitError(f"{what}: a voxel has no value but NaN", "use float32 or float64")
    raise MisfitError(f"{what}: {value} does not fit in {dtype.base}", "use a wider type")


def new_rows(count: int, dtype: np.dtype, backend: Backend) -> Array:
    """Room for rows of ``dtype``, in the type that a grid stores for it."""
    stored = storage_dtype(dtype)
    return backend.xp.empty((count, *stored.shape), stored.base)


def widened(rows: Array, dtype: np.dtype, backend: Backend) -> Array:
    """``rows`` in a type that holds them all. CuPy's own cast would lose float32 denormals."""
    if (rows.dtype, dtype) == (np.float32, np.float64):
        rows = backend.table.to_doubles(rows)
    return backend.asarray(rows, dtype)
