"""The faults and cautions that users are meant to see. Anything else that escapes is a bug.

The library names an option as Python spells it, between backticks: ``use `type='index'```, or with
no value ``give `voxel_size=```. The command line shows it as a flag.
"""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class VdbtoolError(Exception):
    """Bad data or a limit reached: the ``cause``, and a ``remedy`` if there is one."""

    def __init__(self, cause: str = "", remedy: str | None = None) -> None:
        super().__init__(f"{cause}; {remedy}" if remedy else cause)
        self.cause, self.remedy = cause, remedy


class UsageError(VdbtoolError, ValueError):
    """An option or argument that could not be right for any input."""


class TooLargeError(VdbtoolError):
    """The work does not fit in the memory that it may use."""


class UnsupportedError(VdbtoolError):
    """The input may well be sound, but is of a kind that is not read."""


class VdbtoolWarning(UserWarning):
    """The result is usable, but perhaps not what was expected."""


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Start the cause of a fault in this block with the file that it concerns."""
    try:
        yield
    except VdbtoolError as error:
        VdbtoolError.__init__(error, f"{file}: {error.cause}", error.remedy)
        raise


def warn(message: str) -> None:
    warnings.warn(message, VdbtoolWarning, stacklevel=2)


def check_choice(what: str, given: object, known: Collection[str]) -> None:
    if given not in list(known):
        raise UsageError(f"unknown {what} {given!r}", f"use {', '.join(known)}")
