"""Launchers for rows.cu: reorder, encode and convert columns of (n,) or (n, k) numbers."""

from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array, ceil_div, to_host
from vdbtool.grid.transform import Transform
from vdbtool.kernels.gpu.accessor import LATTICE, lattice
from vdbtool.kernels.gpu.launch import by_value, c_type, launch, struct, zeros

LIMITS = struct(low="i8", high="i8")
_ITEMS = 4


def gather(rows: Array, order: Array, out: Array | None = None) -> Array:
    if out is None:
        out = cupy.empty((len(order), *rows.shape[1:]), rows.dtype)
    _launch("gather_rows", ceil_div(out.size, _ITEMS), rows, out, order, len(order), out)
    return out


def encode(xyz: Array, order: Array, transform: Transform, within_voxel: bool, out: Array) -> None:
    space = by_value(LATTICE, *lattice(transform)), int(within_voxel)
    threads = ceil_div(out.size, _ITEMS)
    _launch("encode_positions", threads, xyz, out, order, len(order), out, *space)


def store(rows: Array, limits: tuple[int, int] | None, out: Array) -> int | None:
    misfit, bounds = zeros(1, np.uint64), by_value(LIMITS, *(limits or (1, 0)))
    _launch("store_rows", rows.size, rows, out, rows.size, bounds, out, misfit)
    if rows.dtype == out.dtype and limits in (None, _limits_of(rows.dtype)):
        return None  # without waiting
    found = to_host(misfit)[0]
    return int(~found) if found else None


def _limits_of(dtype: np.dtype) -> tuple[int, int] | None:
    return None if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _launch(kernel: str, threads: int, rows: Array, out: Array, *args: Any) -> None:
    source, target = c_type(rows.dtype), c_type(out.dtype)
    width = rows.shape[1] if rows.ndim > 1 else 1
    launch("rows." + kernel, threads, rows, *args, FROM=source, TO=target, WIDTH=width)
