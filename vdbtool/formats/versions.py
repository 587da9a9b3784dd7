"""Noticing that a file has been replaced or rewritten since it was first looked at."""

import os
import stat

from vdbtool.errors import VdbtoolError
from vdbtool.wording import printable


class FileVersion:
    """A plain file as it is now. A pipe has no versions, and passes every check."""

    def __init__(self, path: str) -> None:
        self._name, self._path = path, path if path == "-" else os.path.abspath(path)
        self._state = self._look()

    def check(self) -> None:
        if self._look() != self._state:
            cause = f"{printable(self._name)}: was replaced or rewritten while it was being read"
            raise VdbtoolError(cause, "start again once it is complete")

    def _look(self) -> tuple[int, int, int] | None:
        """Not the device, whose number differs among the machines of a cluster."""
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        is_plain = self._path != "-" and stat.S_ISREG(status.st_mode)
        return (status.st_ino, status.st_size, status.st_mtime_ns) if is_plain else None
