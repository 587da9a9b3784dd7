"""Settle a condition for whole ranges of numbers at once, on the host.

A program is run on intervals in the types that it would use for single numbers. Rounding is
monotonic, so the ends of a result bound all that lies between. An interval with every number of
its type stands for anything, NaN included.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vdbtool.arrays import Pair
from vdbtool.kernels.program import Op, Program

_TAME = 2**62  # whole numbers within this do not wrap when two are added
_ARITHMETIC = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.REMAINDER: np.remainder,
}


class Interval(NamedTuple):
    """The least and the greatest number of each row. Both are NaN for a NaN."""

    low: np.ndarray
    high: np.ndarray

    def as_type(self, dtype: Any) -> "Interval":
        return Interval(np.asarray(self.low, dtype), np.asarray(self.high, dtype))

    @property
    def is_single(self) -> np.ndarray:
        """The two zeros count as two numbers, since a division tells them apart."""
        is_same = (self.low == self.high) & (np.signbit(self.low) == np.signbit(self.high))
        return is_same | np.isnan(self.low)

    @property
    def is_tame(self) -> np.ndarray:
        limit = math.inf if self.low.dtype.kind == "f" else _TAME
        return (self.low > -limit) & (self.high < limit)

    @property
    def may_be_nan(self) -> np.ndarray:
        return (self.low == -math.inf) & (self.high == math.inf)


@np.errstate(all="ignore")
def settle(program: Program, columns: Mapping[str, Interval], count: int) -> Pair:
    """For each row: whether the condition holds throughout, and whether it may hold anywhere."""
    value, stack = Interval(np.zeros(()), np.zeros(())), []
    for op, is_float, constants, column in program:
        wide = np.float64 if is_float else np.int64
        numbers = np.array(constants, wide)
        if op == Op.PUSH:
            stack.append(value)
        elif op > Op.PUSH:
            value = _unary(op, value.as_type(wide), numbers)
        else:
            if column is not None or constants:
                operand = Interval(numbers, numbers) if column is None else columns[column]
            else:
                value, operand = stack.pop(), value
            operand = operand.as_type(wide)
            value = operand if op == Op.LOAD else _binary(op, value.as_type(wide), operand)
    return np.broadcast_to(value.low != 0, count), np.broadcast_to(value.high != 0, count)


def _unary(op: Op, a: Interval, members: np.ndarray) -> Interval:
    if op == Op.IS_IN:
        meets = members.searchsorted(a.low) < members.searchsorted(a.high, "right")
        return Interval(meets & a.is_single, meets)
    if op in (Op.TO_FLOAT, Op.TO_FLOAT32):
        return a.as_type(np.float64 if op == Op.TO_FLOAT else np.float32)
    if op == Op.NEGATE:
        return _where(a.is_tame | a.is_single, Interval(-a.high, -a.low))
    ends = np.abs(a.low), np.abs(a.high)
    low = np.where((a.low < 0) & (a.high > 0), 0, np.minimum(*ends))
    return _where(a.is_tame | a.is_single, Interval(low, np.maximum(*ends)))


def _binary(op: Op, a: Interval, b: Interval) -> Interval:
    if op in _ARITHMETIC:
        return _calculated(op, a, b)
    if op in (Op.AND, Op.OR):
        both = np.logical_and if op == Op.AND else np.logical_or
        return Interval(both(a.low, b.low), both(a.high, b.high))
    if op in (Op.EQUAL, Op.UNEQUAL):
        may = (a.low <= b.high) & (b.low <= a.high)
        must = may & a.is_single & b.is_single
        return Interval(must, may) if op == Op.EQUAL else Interval(~may, ~must)
    a, b = (a, b) if op in (Op.LESS, Op.AT_MOST) else (b, a)
    precedes = np.less if op in (Op.LESS, Op.GREATER) else np.less_equal
    must = precedes(a.high, b.low) & ~a.may_be_nan & ~b.may_be_nan
    return Interval(must, precedes(a.low, b.high))


def _calculated(op: Op, a: Interval, b: Interval) -> Interval:
    corners = np.broadcast_arrays(*(_ARITHMETIC[op](left, right) for left in a for right in b))
    low, high = np.minimum.reduce(corners), np.maximum.reduce(corners)
    is_exact, is_bounded = a.is_single & b.is_single, a.is_tame & b.is_tame
    if op in (Op.DIVIDE, Op.REMAINDER):
        is_bounded = is_bounded & ((b.low > 0) | (b.high < 0))
    if op == Op.REMAINDER:
        rises = b.is_single & (a.high - a.low < abs(b.low)) & (corners[0] < corners[-1])
        gap = int(low.dtype.kind != "f")  # a float's remainder may round to the divisor
        low = np.where(is_exact | rises, low, np.minimum(b.low + gap, 0))
        high = np.where(is_exact | rises, high, np.maximum(b.high - gap, 0))
    if low.dtype.kind == "f":
        low = np.where(~is_exact & (low == 0), -0.0, low)
        high = np.where(~is_exact & (high == 0), 0.0, high)
    return _where(is_exact | is_bounded, Interval(low, high))


def _where(is_known: np.ndarray, known: Interval) -> Interval:
    """Anything, in the other rows."""
    least, most = (-math.inf, math.inf) if known.low.dtype.kind == "f" else (-(2**63), 2**63 - 1)
    return Interval(np.where(is_known, known.low, least), np.where(is_known, known.high, most))
