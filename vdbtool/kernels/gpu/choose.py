"""Launchers for ``cuda/choose.cu`` and ``cuda/move.cu``."""

import math
from collections.abc import Iterator, Mapping

import cupy
import numpy as np

from vdbtool.arrays import Array, ceil_div, put_bytes
from vdbtool.kernels.gpu.accessor import MOTION
from vdbtool.kernels.gpu.launch import address, addresses, by_value, c_type, launch, struct
from vdbtool.kernels.program import Chosen, Op, Program

INSTRUCTION = struct(op="u1", source="u1", is_float="u1", stride="u4", operand="i8")
CHOICE = struct(words="u8", starts="u8")

_ROWS_PER_THREAD = 4
_STACK, _CONSTANT = 0, 1
_COLUMN = {code: n for n, code in enumerate("i1 i2 i4 i8 u1 u2 u4 f4 f8".split(), 2)}


def evaluate(program: Program, columns: Mapping[str, Array], count: int) -> Array:
    masks = cupy.empty((ceil_div(count, 512), 8), np.uint64)
    code = np.array([*_assemble(program, columns)], INSTRUCTION)
    instructions = cupy.empty(code.nbytes, np.uint8)
    put_bytes(instructions, 0, code.tobytes())
    threads = 512 * len(masks) // _ROWS_PER_THREAD
    launch("choose.evaluate", threads, instructions, len(code), count, masks)
    return masks


def _assemble(program: Program, columns: Mapping[str, Array]) -> Iterator[tuple[int, ...]]:
    for op, is_float, constants, name in program:
        bits = np.array(constants, np.float64 if is_float else np.int64).view(np.int64).tolist()
        if name is not None:
            column = columns[name]
            stride = column.strides[0] if len(column) > 1 else 0
            yield op, _COLUMN[column.dtype.str[1:]], is_float, stride, address(column)
        elif op == Op.IS_IN:
            yield op, _CONSTANT, is_float, len(bits), 0
            yield from ((Op.LOAD, _CONSTANT, is_float, 0, member) for member in bits)
        elif bits or op >= Op.PUSH:
            yield op, _CONSTANT, is_float, 0, bits[0] if bits else 0
        else:
            yield op, _STACK, is_float, 0, 0


def keep(rows: Array, chosen: Chosen) -> Array:
    out = cupy.empty((chosen.total, *rows.shape[1:]), rows.dtype)
    sizes = len(rows), math.prod(rows.shape[1:]), rows.itemsize
    launch("choose.keep_rows", _threads(rows), rows, *sizes, _choice(chosen), out)
    return out


def move(xyz: Array, matrix: np.ndarray, chosen: Chosen | None = None) -> Array:
    out = cupy.empty((len(xyz) if chosen is None else chosen.total, 3), np.float64)
    arguments = xyz, len(xyz), by_value(MOTION, *matrix.flat), _choice(chosen), out
    launch("move.move_positions", _threads(xyz), *arguments, REAL=c_type(xyz.dtype))
    return out


def turn(normals: Array, matrix: np.ndarray) -> Array:
    out = cupy.empty(normals.shape, normals.dtype)
    arguments = normals, len(normals), by_value(MOTION, *matrix.flat), out
    launch("move.turn_normals", len(normals), *arguments, REAL=c_type(normals.dtype))
    return out


def _threads(rows: Array) -> int:
    """Whole warps."""
    return 32 * ceil_div(len(rows), 32 * _ROWS_PER_THREAD)


def _choice(chosen: Chosen | None) -> np.ndarray:
    return by_value(CHOICE, *((0, 0) if chosen is None else addresses(chosen.masks, chosen.starts)))
