"""Choose rows by a condition, keep them, and move them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from vdbtool.arrays import Array, ceil_div, pack_bits, unpack_bits
from vdbtool.kernels.program import Chosen, Op, Program
from vdbtool.threads import blocks, in_threads

_BINARY: dict[Op, np.ufunc] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.REMAINDER: np.remainder,
    Op.LESS: np.less,
    Op.AT_MOST: np.less_equal,
    Op.GREATER: np.greater,
    Op.AT_LEAST: np.greater_equal,
    Op.EQUAL: np.equal,
    Op.UNEQUAL: np.not_equal,
    Op.AND: np.logical_and,
    Op.OR: np.logical_or,
}
_UNARY: dict[Op, Callable[[Any], Any]] = {
    Op.NEGATE: np.negative,
    Op.ABS: np.abs,
    Op.TO_FLOAT: np.float64,
    Op.TO_FLOAT32: np.float32,
}


def evaluate(program: Program, columns: Mapping[str, Array], count: int) -> Array:
    """A bit for each row that meets the condition, as (n, 8) uint64. Columns may be strided."""
    flags = np.zeros(512 * ceil_div(count, 512), bool)

    @np.errstate(all="ignore")
    def decide(rows: slice) -> None:
        flags[rows] = _run(program, {name: column[rows] for name, column in columns.items()})

    in_threads(decide, blocks(count))
    return pack_bits(flags.reshape(-1, 512))


def _run(program: Program, columns: Mapping[str, Array]) -> Any:
    value: Any = 0
    stack = []
    for op, is_float, constants, column in program:
        wide = np.float64 if is_float else np.int64
        if op == Op.PUSH:
            stack.append(value)
        elif op == Op.IS_IN:
            value = np.isin(np.asarray(value, wide), np.array(constants, wide))
        elif op in _UNARY:
            value = _UNARY[op](np.asarray(value, wide))
        else:
            if column is not None or constants:
                operand = constants[0] if column is None else columns[column]
            else:
                value, operand = stack.pop(), value
            if op == Op.LOAD:
                value = operand
            elif op in (Op.AND, Op.OR):
                value = _BINARY[op](value, operand)
            else:
                value = _BINARY[op](np.asarray(value, wide), np.asarray(operand, wide))
    return value


def keep(rows: Array, chosen: Chosen) -> Array:
    """The chosen rows, in order."""
    return rows.compress(unpack_bits(chosen.masks).ravel()[: len(rows)], axis=0)


def move(xyz: Array, matrix: np.ndarray, chosen: Chosen | None = None) -> Array:
    """Positions, or the chosen ones, times a 3 x 4 matrix, as float64."""
    xyz = xyz if chosen is None else keep(xyz, chosen)
    out = np.empty((len(xyz), 3))

    @np.errstate(all="ignore")
    def move_some(rows: slice) -> None:
        for axis, turned in enumerate(_turned(xyz[rows].T.astype(np.float64, order="C"), matrix)):
            out[rows, axis] = turned + matrix[axis, 3]

    in_threads(move_some, blocks(len(xyz)))
    return out


def turn(normals: Array, matrix: np.ndarray) -> Array:
    """Directions times the first three columns of a 3 x 4 matrix, each at its old length."""
    out = normals.copy()

    @np.errstate(all="ignore")
    def turn_some(rows: slice) -> None:
        stored = normals[rows].T.astype(np.float64, order="C")
        turned = _turned(stored, matrix)
        scale = _length(stored) / _length(turned)
        np.copyto(out[rows].T, turned * scale, where=(scale > 0) & np.isfinite(scale))

    in_threads(turn_some, blocks(len(normals)))
    return out


def _turned(axes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A row for each axis. ``@`` would leave the rounding to BLAS."""
    return axes[0] * matrix[:, :1] + axes[1] * matrix[:, 1:2] + axes[2] * matrix[:, 2:3]


def _length(axes: np.ndarray) -> np.ndarray:
    return np.sqrt(axes[0] * axes[0] + axes[1] * axes[1] + axes[2] * axes[2])
