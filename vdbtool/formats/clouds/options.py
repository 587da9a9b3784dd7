"""How to read point files: the options that every reader is given."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.formats.clouds.names import parse_columns


@dataclass(frozen=True)
class ReadOptions:
    columns: tuple[str, ...] | None = None  #: names for a file's fields, in place of its own
    text_encoding: str = "utf-8"  #: for text with no byte order mark
    comments: bool = True  #: whether ``#`` and ``//`` start one in text
    include: tuple[str, ...] = ()  #: patterns for the files of a folder
    too_narrow: frozenset[tuple[str, str]] = frozenset()  #: columns, and types that failed them
    #: Whether a reader warns of withheld points and heaps at 0,0,0, which ``where=`` can leave out.
    warns_of_doubtful: bool = True
    will_pose: bool = False  #: whether the caller places the files, so that no pose goes unused


USUAL = ReadOptions()


class TooNarrowError(VdbtoolError):
    """A late value of a text column does not fit the type that its first rows suggested.

    Add ``column`` to ``ReadOptions.too_narrow`` and read again, and it gets a wider one.
    """

    column: tuple[str, str]


def read_options(
    columns: str | Iterable[str] | None = None,
    text_encoding: str | None = None,
    no_comments: bool | None = False,
    include: str | Iterable[str] | None = None,
) -> ReadOptions:
    """The options as a user gives them, checked."""
    try:
        "x".encode(encoding := text_encoding or "utf-8")
    except (LookupError, TypeError, ValueError):
        remedy = "use a name such as cp1252, shift_jis or utf-16-le"
        raise UsageError(f"unknown text encoding {text_encoding!r}", remedy) from None
    names = columns.split(",") if isinstance(columns, str) else texts("columns", columns)
    chosen = None if columns is None else parse_columns(names)
    return ReadOptions(chosen, encoding, not no_comments, texts("include", include))


def texts(option: str, given: object) -> tuple[str, ...]:
    """An option that takes one string, several, or None."""
    if given is None or (type(given) is tuple and not given):
        return ()
    found = (given,) if isinstance(given, str) or not isinstance(given, Iterable) else tuple(given)
    if not all(isinstance(item, str | os.PathLike) for item in found):
        raise UsageError(f"`{option}=` takes a string or a list of them, not {given!r:.60}")
    return tuple(map(os.fspath, found))
