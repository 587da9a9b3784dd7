"""Tell a grid from a point file by its first bytes, and leave those for its reader."""

import os
import shutil
import stat
import sys
import zlib
from contextlib import suppress

from vdbtool.errors import VdbtoolError
from vdbtool.formats.nvdb.reader import OPENVDB_MAGIC

_HEAD_BYTES = 1 << 17  # enough for any gzip header and the first block after it


def rereadable(path: str) -> str:
    """``path``, or for a pipe ``-``, with stdin now a temporary file that holds all it gave."""
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise VdbtoolError("stdin: nothing is piped in; pipe a grid or a point file, or name one")
    if stat.S_ISREG(os.stat(sys.stdin.fileno() if path == "-" else path).st_mode):
        return path
    if os.path.isdir(path):
        raise VdbtoolError(f"{path}: is a folder; name a grid or a point file")
    import tempfile

    with (
        open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as pipe,
        tempfile.TemporaryFile() as copy,
    ):
        shutil.copyfileobj(pipe, copy, 1 << 20)
        copy.seek(0)
        os.dup2(copy.fileno(), sys.stdin.fileno())
    return "-"


def is_grid(path: str) -> bool:
    """A file named as a grid is taken for one, so that damage to it is called that."""
    with open(sys.stdin.fileno() if path == "-" else path, "rb", 0, closefd=path != "-") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(-len(head), os.SEEK_CUR)
    with suppress(zlib.error):
        head = zlib.decompressobj(wbits=31).decompress(head, 8)
    named = path.lower().endswith((".nvdb", ".nvdb.gz"))
    return named or head.startswith((b"NanoVDB", OPENVDB_MAGIC))
