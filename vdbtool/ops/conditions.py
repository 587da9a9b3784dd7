"""Test rows against a condition: give its terms their types, and have a back end run it.

Whole numbers are int64, so that 8-bit colours do not wrap and 64-bit ids stay exact; their products
and quotients are float64. As in NumPy, float32 stays float32 beside a number that is written out,
so ``intensity == 0.1`` finds the float32 that is nearest to 0.1.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import Enum

import numpy as np

from vdbtool.arrays import Array
from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.program import STACK_DEPTH, Chosen, Op, Program, Step
from vdbtool.ops.expression import Term, combined, named, number, spelled
from vdbtool.wording import some_of

Box = tuple[tuple[float, ...], tuple[float, ...]]  #: the least corner and the greatest, in 2D or 3D

_ARITHMETIC = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.REMAINDER)


class _Kind(Enum):
    WHOLE = "whole"
    FLOAT32 = "float32"
    FLOAT64 = "float64"


def parse_box(given: object) -> Box:
    """``X0,Y0,Z0,X1,Y1,Z1`` or ``X0,Y0,X1,Y1``, as text, as numbers or as two corners."""
    try:
        numbers = np.array(given.split(",") if isinstance(given, str) else given, float)
    except (OverflowError, TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape not in ((4,), (6,), (2, 2), (2, 3)) or np.isnan(numbers).any():
        raise UsageError(f"`crop=` needs X0,Y0,Z0,X1,Y1,Z1 or X0,Y0,X1,Y1, not {given!r:.80}")
    low, high = numbers.reshape(2, -1).tolist()
    for axis, least, greatest in zip("xyz", low, high, strict=False):
        if least > greatest:
            cause = f"`crop=` has {axis} from {least:.15g} down to {greatest:.15g}"
            raise UsageError(cause, "give the least corner first, and then the greatest")
    return tuple(low), tuple(high)


def within(box: Box, axes: Sequence[str]) -> Term:
    """The condition that the columns named ``axes`` lie in a box, faces included."""
    sides = zip((Op.AT_LEAST, Op.AT_MOST), box, strict=True)
    tests = (
        combined(op, named(axis), number(bound))
        for op, corner in sides
        for axis, bound in zip(axes, corner, strict=False)
    )
    return combined(Op.AND, *tests)


def names_in(term: Term) -> Iterator[str]:
    if term.name is not None:
        yield term.name
    for part in term.parts:
        yield from names_in(part)


def find_name(name: str, known: Collection[str]) -> str:
    """The known name that is meant: itself, or the only one that differs just in case."""
    alike = [name] if name in known else [k for k in known if k.lower() == name.lower()]
    if len(alike) == 1:
        return alike[0]
    remedy = f"the names here are {some_of([*map(spelled, known)], 60)}"
    if name.lower() == "nan":
        remedy = "write isnan(NAME)"
    raise VdbtoolError(f"`where=`: no name {name!r}", remedy)


def choose_rows(
    condition: Term, columns: Mapping[str, Array], count: int, backend: Backend
) -> Chosen:
    """The rows that meet a condition. ``columns`` has ``count`` numbers for each of its names."""
    masks = mark_rows(condition, columns, count, backend)
    return Chosen(masks, *backend.walk.bit_starts(masks))


def mark_rows(condition: Term, columns: Mapping[str, Array], count: int, backend: Backend) -> Array:
    """The same as a bit for each row, without counting them."""
    columns = {name: loadable(name, column, backend) for name, column in columns.items()}
    program = compile_condition(condition, {name: c.dtype for name, c in columns.items()})
    return backend.choose.evaluate(program, columns, count)


def compile_condition(condition: Term, dtypes: Mapping[str, np.dtype]) -> Program:
    """For columns that are ``loadable``."""
    return _Compiler(dtypes).run(condition)


def loadable(name: str, column: Array, backend: Backend) -> Array:
    """A column in a type that a program can read."""
    if column.dtype == np.uint64:
        if len(column) and (most := int(backend.measure.ranges(column)[1])) >= 2**63:
            raise VdbtoolError(f"`where=`: {name} holds {most}, and the limit is 2^63 - 1")
        return column.view(np.int64)
    wider = {"b1": np.uint8, "f2": np.float32}.get(column.dtype.str[1:])
    return column.astype(wider) if wider else column


class _Compiler:
    def __init__(self, dtypes: Mapping[str, np.dtype]) -> None:
        self._dtypes = dtypes
        self._steps: list[Step] = []
        self._depth = 0

    def run(self, condition: Term) -> Program:
        self._emit(condition, _Kind.WHOLE)
        return tuple(self._steps)

    def _kind(self, term: Term) -> _Kind:
        """Of a term's result."""
        if term.name is not None:
            dtype = self._dtypes[term.name]
            return _Kind(dtype.name) if dtype.kind == "f" else _Kind.WHOLE
        if term.op is None:
            is_whole = isinstance(term.number, int) and -(2**63) <= term.number < 2**63
            return _Kind.WHOLE if is_whole else _Kind.FLOAT64
        is_number = term.op in (*_ARITHMETIC, Op.NEGATE, Op.ABS)
        return self._working_kind(term) if is_number else _Kind.WHOLE

    def _working_kind(self, term: Term) -> _Kind:
        """The kind in which a term takes its parts."""
        kinds = [self._kind(part) for part in term.parts]
        if {*kinds} == {_Kind.WHOLE} and term.op not in (Op.MULTIPLY, Op.DIVIDE):
            return _Kind.WHOLE
        varying = {kind for kind, part in zip(kinds, term.parts, strict=True) if {*names_in(part)}}
        return _Kind.FLOAT32 if varying == {_Kind.FLOAT32} else _Kind.FLOAT64

    def _emit(self, term: Term, wanted: _Kind) -> None:
        """The steps that make a term the value."""
        if term.op is None and self._emit_operand(Op.LOAD, term, wanted):
            return
        kind = self._kind(term)
        if term.op is None:
            self._emit_operand(Op.LOAD, term, kind)
        else:
            self._emit_operation(term.op, term.parts, self._working_kind(term))
        if kind == _Kind.WHOLE and wanted != _Kind.WHOLE:
            self._steps.append(Step(Op.TO_FLOAT))
        if _Kind.FLOAT32 in (kind, wanted) and (kind != wanted or term.op in _ARITHMETIC):
            self._steps.append(Step(Op.TO_FLOAT32, True))

    def _emit_operation(self, op: Op, parts: Sequence[Term], kind: _Kind) -> None:
        is_float = kind != _Kind.WHOLE
        self._emit(parts[0], kind)
        if op == Op.IS_IN:
            members = sorted({_constant(member.number, kind) for member in parts[1:]})
            self._steps.append(Step(op, is_float, tuple(members)))
        elif op in (Op.NEGATE, Op.ABS):
            self._steps.append(Step(op, is_float))
        else:
            for part in parts[1:]:
                if part.op is not None or not self._emit_operand(op, part, kind):
                    self._emit_nested(op, part, kind)

    def _emit_nested(self, op: Op, right: Term, kind: _Kind) -> None:
        self._depth += 1
        if self._depth > STACK_DEPTH:
            raise UsageError("`where=` is nested too deeply")
        self._steps.append(Step(Op.PUSH))
        self._emit(right, kind)
        self._steps.append(Step(op, kind != _Kind.WHOLE))
        self._depth -= 1

    def _emit_operand(self, op: Op, term: Term, kind: _Kind) -> bool:
        """One step that takes a number or a column. False if the column must first be converted."""
        is_float = kind != _Kind.WHOLE
        if term.name is None:
            self._steps.append(Step(op, is_float, (_constant(term.number, kind),)))
        elif is_float == (self._kind(term) != _Kind.WHOLE):
            self._steps.append(Step(op, is_float, column=term.name))
        else:
            return False
        return True


@np.errstate(over="ignore")
def _constant(value: float, kind: _Kind) -> float:
    if kind == _Kind.WHOLE:
        return int(value)
    if abs(value) > np.finfo(float).max.item():
        return math.inf if value > 0 else -math.inf
    return float(np.float32(float(value)) if kind == _Kind.FLOAT32 else value)
