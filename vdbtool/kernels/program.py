"""A condition on rows of numbers, compiled for a small machine that both back ends run.

The machine has one *value* and a stack. A step combines the value with an operand, which is a
constant, a column, or the top of the stack. Each number is an int64 or a float64, and a truth is
the int64 0 or 1. ``cuda/choose.cu`` has the same numbers.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array

STACK_DEPTH = 16


class Op(IntEnum):
    LOAD = 0  #: the operand becomes the value
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    DIVIDE = 4
    REMAINDER = 5  #: with the sign of the divisor
    LESS = 6
    AT_MOST = 7
    GREATER = 8
    AT_LEAST = 9
    EQUAL = 10
    UNEQUAL = 11
    AND = 12
    OR = 13
    # The rest take no operand.
    PUSH = 14
    NEGATE = 15
    ABS = 16
    TO_FLOAT = 17
    TO_FLOAT32 = 18  #: rounds, and stays a float64
    IS_IN = 19


class Step(NamedTuple):
    """With no ``constants`` or ``column``, the top of the stack is the *left* operand."""

    op: Op
    is_float: bool = False  #: of the numbers that it takes
    constants: tuple[float, ...] = ()  #: the operand, or the ascending members of ``IS_IN``
    column: str | None = None


Program = tuple[Step, ...]


class Chosen(NamedTuple):
    """The rows that met a condition."""

    masks: Array  #: (n, 8) uint64: a bit for each row, and zeros after the last
    starts: Array  #: how many bits are set before each mask
    total: int


class Deferred(NamedTuple):
    """A move and a choice of points that a build applies as it reads them, with no copy.

    Those that were not chosen count as dropped.
    """

    matrix: np.ndarray  #: 3 x 4
    chosen: Chosen | None
