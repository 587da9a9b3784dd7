"""Reorder, encode and convert columns of (n,) or (n, k) numbers."""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.transform import Transform, nearest_voxel
from vdbtool.threads import blocks, in_threads


def gather(rows: Array, order: Array, out: Array | None = None) -> Array:
    """``rows[order]``, cast into ``out`` if that is given."""
    result = np.empty((len(order), *rows.shape[1:]), rows.dtype) if out is None else out

    def move(span: slice) -> None:
        result[span] = rows.take(order[span], axis=0)

    in_threads(move, blocks(len(order)))
    return result


def encode(xyz: Array, order: Array, transform: Transform, within_voxel: bool, out: Array) -> None:
    """``xyz[order]`` in voxel coordinates: whole, or as offsets from their voxels' centres."""

    def move(span: slice) -> None:
        index = transform.to_index(np.array(xyz.take(order[span], axis=0), np.float64, order="F"))
        if within_voxel:
            index -= nearest_voxel(index)
        out[span] = index if out.dtype.kind == "f" else np.iinfo(out.dtype).max * (index + 0.5)

    in_threads(move, blocks(len(order)))


def store(rows: Array, limits: tuple[int, int] | None, out: Array) -> int | None:
    """Convert into ``out``, rounding to whole numbers within ``limits`` if there are any.

    Gives the flat index of the first number that does not fit, or None if all do.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        if limits is None:
            out[...] = rows
            out[np.isnan(out)] = np.nan  # one bit pattern
            fits = np.isfinite(out) | ~np.isfinite(rows)
        else:
            whole = np.rint(rows, dtype=np.float64) if rows.dtype.kind == "f" else rows
            out[...] = whole
            fits = (whole >= limits[0]) & (whole < limits[1] + 1)
    return None if fits.all() else int(fits.argmin())
