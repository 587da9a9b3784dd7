"""Launchers for rows.cu: reorder, encode and convert columns of (n,) or (n, 3) numbers."""

from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.transform import Transform
from vdbtool.kernels.gpu.lattice import lattice
from vdbtool.kernels.gpu.launch import C_TYPES, by_value, launch, zeros

_ITEMS = 4


def gather(rows: Array, order: Array, out: Array = None) -> Array:
    """``rows[order]``, cast into ``out`` if that is given."""
    if out is None:
        out = cupy.empty((len(order), *rows.shape[1:]), rows.dtype)
    _launch("gather_rows", -(-out.size // _ITEMS), rows, out, order, len(order), out)
    return out


def encode(xyz: Array, order: Array, transform: Transform, within_voxel: bool, out: Array) -> None:
    """``xyz[order]`` in voxel coordinates: whole, or as offsets from their voxels' centres."""
    space = lattice(transform), int(within_voxel)
    _launch("encode_positions", -(-out.size // _ITEMS), xyz, out, order, len(order), out, *space)


def store(rows: Array, limits: tuple[int, int] | None, out: Array) -> int | None:
    """Convert into ``out``, rounding to whole numbers within ``limits`` if there are any.

    Gives the flat index of the first number that does not fit, or None if all do.
    """
    misfit, bounds = zeros(1, np.uint64), by_value("2q", *(limits or (1, 0)))
    _launch("store_rows", rows.size, rows, out, rows.size, bounds, out, misfit)
    found = misfit.get()[0]
    return int(~found) if found else None


def _launch(kernel: str, threads: int, rows: Array, out: Array, *args: Any) -> None:
    source, target = C_TYPES[rows.dtype], C_TYPES[out.dtype]
    width = rows.shape[1] if rows.ndim > 1 else 1
    launch("rows." + kernel, threads, rows, *args, FROM=source, TO=target, WIDTH=width)
