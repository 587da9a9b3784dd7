"""The faults and cautions that users are meant to see. Anything else that escapes is a bug."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class VdbtoolError(Exception):
    """Bad data or a limit reached, in one line: ``FILE: cause; remedy``."""


class UsageError(VdbtoolError, ValueError):
    """An option or argument that could not be right for any input."""


class TooLargeError(VdbtoolError):
    """The work does not fit in the memory that it may use."""


class VdbtoolWarning(UserWarning):
    """The result is usable, but perhaps not what was expected."""


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Start the message of a fault in this block with the file that it concerns."""
    try:
        yield
    except VdbtoolError as error:
        error.args = (f"{file}: {error}",)
        raise


def warn(message: str) -> None:
    warnings.warn(message, VdbtoolWarning, stacklevel=2)
