"""Read a condition such as ``z > 2 and classification in (2, 9)``. It is parsed, never executed."""

import ast
import keyword
import re
import warnings
from typing import NamedTuple

from vdbtool.errors import UsageError
from vdbtool.kernels.program import Op

MOST_CHARACTERS = 100_000
_MOST_NESTING = 100

_ARITHMETIC = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.Mult: Op.MULTIPLY,
    ast.Div: Op.DIVIDE,
    ast.Mod: Op.REMAINDER,
}
_COMPARISONS = {
    ast.Lt: Op.LESS,
    ast.LtE: Op.AT_MOST,
    ast.Gt: Op.GREATER,
    ast.GtE: Op.AT_LEAST,
    ast.Eq: Op.EQUAL,
    ast.NotEq: Op.UNEQUAL,
}
_SYNTAX = "use names, numbers, + - * / %, comparisons, and, or, not, in (...), abs() and isnan()"

#: Habits from other languages, and what to write instead.
_HABITS = {
    r"&|\||~|!(?!=)|\b(?:AND|OR|NOT|IN)\b": "write and, or, not and in",
    r"(?<![=!<>])=(?!=)|===|\bis\b": "write == to compare",
    r"<>": "write != to compare",
    r"\*\*|\^": "write a power as a product, x * x",
}


class Term(NamedTuple):
    """A node of an expression: an ``op`` on ``parts``, or else a name or a number."""

    op: Op | None
    parts: tuple["Term", ...] = ()
    name: str | None = None
    number: float = 0


def named(name: str) -> Term:
    return Term(None, name=name)


def number(value: float) -> Term:
    return Term(None, number=value)


def combined(op: Op, *parts: Term) -> Term:
    """``and`` and ``or`` take any number of parts, and ``in`` a term and then its members."""
    return Term(op, parts)


def spelled(name: str) -> str:
    """A name as an expression must have it."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"col({name!r})"


def parse_condition(text: str) -> Term:
    if len(text) > MOST_CHARACTERS:
        raise UsageError(f"`where=` is longer than the limit of {MOST_CHARACTERS:,} characters")
    parser = _Parser(re.sub(r"[\t\r\n\xa0]", " ", text).strip())
    return parser.condition(parser.tree(), 0)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._bytes = text, text.encode(errors="replace")
        self._unquoted = re.sub(r"\"[^\"]*\"|'[^']*'", lambda text: " " * len(text[0]), text)
        self._terms = 0

    def tree(self) -> ast.expr:
        if not self._text:
            raise UsageError("`where=` is empty", "give a condition, such as z > 0")
        if "#" in self._unquoted:  # Python would ignore all that follows
            raise self._fault("cannot be read", self._unquoted.index("#"))
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self._text, mode="eval").body
        except SyntaxError as error:
            place = (error.offset or len(self._text) + 1) - 1
            unclosed = "never closed" in error.msg
            raise self._fault(
                "a bracket is not closed" if unclosed else "cannot be read", place
            ) from None
        except (MemoryError, RecursionError):
            raise UsageError("`where=` is nested too deeply") from None
        except ValueError:
            raise UsageError("`where=` has a character that is not text") from None

    def condition(self, node: ast.expr, depth: int) -> Term:
        """A term that is 0 or 1. Any other number holds if it is not 0."""
        term = self._term(node, depth)
        if term.op is None and term.name is None and not isinstance(term.number, bool):
            remedy = "to allow several values, write NAME in (2, 6)"
            raise self._refusal("a number is not a condition", node, remedy)
        is_truth = term.op in (*_COMPARISONS.values(), Op.AND, Op.OR, Op.IS_IN)
        return term if is_truth else combined(Op.UNEQUAL, term, number(0))

    def _term(self, node: ast.expr, depth: int) -> Term:
        depth, self._terms = depth + 1, self._terms + 1
        if depth > _MOST_NESTING or self._terms > MOST_CHARACTERS:  # some are read twice
            raise self._refusal("is nested too deeply", node)
        match node:
            case ast.Constant(int() | float() as value):
                return number(value)
            case ast.Constant(str()):
                raise self._refusal("text is not a number", node, 'write a name as col("NAME")')
            case ast.Name():  # as it was typed, since Python normalizes its own
                return named(self._bytes[node.col_offset : node.end_col_offset].decode())
            case ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
                return named(name)
            case ast.Call(ast.Name("abs"), [part], []):
                return combined(Op.ABS, self._term(part, depth))
            case ast.Call(ast.Name("isnan"), [part], []):
                return combined(Op.UNEQUAL, self._term(part, depth), self._term(part, depth))
            case ast.UnaryOp(ast.UAdd(), part):
                return self._term(part, depth)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
                return number(-value)
            case ast.UnaryOp(ast.USub(), part):
                return combined(Op.NEGATE, self._term(part, depth))
            case ast.UnaryOp(ast.Not(), part):
                return combined(Op.EQUAL, self.condition(part, depth), number(0))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                parts = self._term(left, depth), self._term(right, depth)
                return combined(_ARITHMETIC[type(op)], *parts)
            case ast.BinOp(left):
                raise self._unknown_operator(after=left)
            case ast.BoolOp(op, values):
                conditions = (self.condition(value, depth) for value in values)
                return combined(Op.AND if isinstance(op, ast.And) else Op.OR, *conditions)
            case ast.Compare(left, ops, others):
                links = zip([left, *others], ops, others, strict=False)
                return combined(Op.AND, *(self._comparison(*link, depth) for link in links))
        raise self._refusal("cannot be read", node)

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr, depth: int) -> Term:
        if type(op) in _COMPARISONS:
            parts = self._term(left, depth), self._term(right, depth)
            return combined(_COMPARISONS[type(op)], *parts)
        if not isinstance(op, ast.In | ast.NotIn):
            raise self._unknown_operator(after=left)
        listed = right.elts if isinstance(right, ast.Tuple | ast.List | ast.Set) else [right]
        members = [self._term(member, depth) for member in listed]
        for member, node in zip(members, listed, strict=True):
            if member.op is not None or member.name is not None:
                raise self._refusal("only numbers may follow in", node, "write NAME in (2, 6)")
        found = combined(Op.IS_IN, self._term(left, depth), *members)
        return found if isinstance(op, ast.In) else combined(Op.EQUAL, found, number(0))

    def _place(self, byte: int) -> int:
        return len(self._bytes[:byte].decode())

    def _unknown_operator(self, after: ast.expr) -> UsageError:
        rest = self._text[self._place(after.end_col_offset or 0) :].lstrip(") ")
        return self._fault("has an unknown operator", len(self._text) - len(rest))

    def _refusal(self, cause: str, node: ast.expr, remedy: str | None = None) -> UsageError:
        return self._fault(cause, self._place(node.col_offset), remedy)

    def _fault(self, cause: str, place: int, remedy: str | None = None) -> UsageError:
        rest = self._text[place:].lstrip()
        place = len(self._text) - len(rest)
        shown = rest[:30] + "..." * (len(rest) > 30)
        at = f"at character {place + 1:,} ({shown})" if rest else "at its end"
        return UsageError(f"`where=`: {cause} {at}", remedy or self._remedy(place))

    def _remedy(self, place: int) -> str:
        for habit, remedy in _HABITS.items():
            if re.search(habit, self._unquoted):
                return remedy
        word = re.match(r"\w*", self._text[place:])
        if word and keyword.iskeyword(word[0]) and word[0] not in ("and", "or", "not", "in"):
            return f"write a name that Python reserves as {spelled(word[0])}"
        return _SYNTAX
