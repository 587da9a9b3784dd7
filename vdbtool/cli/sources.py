"""The inputs of a command that takes either one grid or any number of point files."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from vdbtool.cli import console
from vdbtool.errors import UsageError
from vdbtool.formats.clouds.folders import extension
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.nvdb.reader import GridFile, is_grid, unpacked
from vdbtool.formats.stream import open_stream, plain_name, refuse_typing
from vdbtool.formats.vdb.layout import MAGIC as OPENVDB_MAGIC
from vdbtool.wording import printable

if TYPE_CHECKING:
    from vdbtool.jobs.inputs import Inputs


@contextmanager
def open_grid_or_points(
    paths: Sequence[str],
    reading: ReadOptions,
    *,
    spool: bool = False,
    filters_grid: bool = False,
    prefers_points: bool = False,
    **choices: str | None,
) -> Iterator["GridFile | Inputs"]:
    """The one grid file that ``paths`` name, or else their points.

    ``spool`` is as for ``GridFile``. ``choices`` are the options that choose and place points.
    A grid refuses them, except ``where`` and ``crop`` if the caller ``filters_grid``. A ``.vdb``
    file with a point grid can be either, and is a grid unless the caller ``prefers_points``.
    """
    [path, *others] = paths
    if others or (path != "-" and os.path.isdir(path)):
        if grid := next((p for p in paths if _is_named_grid(p) and not os.path.isdir(p)), None):
            cause = f"{printable(grid)}: a grid cannot be one of several inputs"
            raise UsageError(cause, "name one grid, or only point files")
        yield _points(paths, reading, choices)
        return
    refuse_typing(path, "a grid or a point file")
    size = os.path.getsize(path) if os.path.isfile(path) else None
    with ExitStack() as bar:
        advance = bar.enter_context(console.progress("reading", size))
        with open_stream(path, advance) as stream:
            stream = stream if path.lower().endswith(".bin") else unpacked(stream)
            holds_grids = extension(path) in (".nvdb", ".vdb") or is_grid(stream)
            if prefers_points and stream.peek(len(OPENVDB_MAGIC)) == OPENVDB_MAGIC:
                from vdbtool.formats.vdb.cloud import point_entries

                holds_grids = not point_entries(stream := stream.on_disk())
            if holds_grids:
                taken = dict.fromkeys(("where", "crop") if filters_grid else ())
                refuse_for_grid(stream.source, include=reading.include or None, **choices | taken)
                source: GridFile | Inputs = GridFile(stream, spool=spool)
            else:
                source = _points(paths, reading, choices)
            if isinstance(source, GridFile) or source.rereadable:
                bar.close()
                yield source
            else:
                source.stream = stream  # what has been peeked at cannot be read from a pipe again
                yield source
                stream.skip(sys.maxsize)  # so that its writer is not cut off


def refuse_for_grid(source: str, **options: object) -> None:
    """Refuse the first of these options that is given. They are for points."""
    for name, value in options.items():
        if value is not None:
            cause = f"{source}: is a grid, and `{name}=` is for point files"
            raise UsageError(cause, "give it to vdbtool build")


def _points(paths: Sequence[str], reading: ReadOptions, choices: dict[str, str | None]) -> "Inputs":
    from vdbtool.builder.selection import selection_of
    from vdbtool.jobs.inputs import Inputs

    return Inputs(paths, reading, selection_of(**choices, text_encoding=reading.text_encoding))


def _is_named_grid(path: str) -> bool:
    """A file named as a grid is taken for one, so that damage to it is called that."""
    return plain_name(path).lower().endswith(".nvdb")
