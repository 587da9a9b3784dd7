"""What ``probe``, ``raycast`` and ``nearest`` share: where questions come from and answers go."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from vdbtool.cli import console
from vdbtool.cli.options import flag, option
from vdbtool.errors import UsageError
from vdbtool.output import check_output

if TYPE_CHECKING:
    from vdbtool.formats.clouds.fields import CloudFile
    from vdbtool.formats.clouds.options import ReadOptions
    from vdbtool.formats.nvdb.reader import GridFile
    from vdbtool.jobs.answering import Inquiry

SETTINGS = {"ignore_unknown_options": True}  # so that -1,2,3 is a coordinate

OUTPUT = option("-o --output OUT", "Write that file again, with the answers.")
FORMAT = option("--format ply|csv|npz|las|laz", "OUT's, if not its ending.")
SCALE = option("--scale STEP", "The step of OUT's LAS coordinates.")
TEMP_DIR = option("--temp-dir FOLDER", "Where rows wait.  [default: beside OUT]")
CHANNELS = option("--channel NAME", "Only this channel. Repeatable.")
NO_HEADER = flag("--no-header", "Leave out the header.")

#: A run of unknown length reads a grid of up to so many bytes whole, so that nothing done to its
#: file can harm a lookup that is under way.
_WORTH_COPYING = 1 << 28


@dataclass(frozen=True)
class Request:
    """The grid, the questions and the output that a command line names."""

    grid: str
    typed: list[str] | None  #: questions given as arguments
    file: str | None  #: ``--from``
    output: str | None
    format: str | None
    scale: float | None
    temp_dir: str | None
    columns: str | None
    text_encoding: str | None
    no_comments: bool

    def check(self, nouns: str) -> None:
        """Refuse options that do not go together. ``nouns`` is what the questions are called."""
        for word in (self.grid, *(self.typed or ())):
            if re.match(r"--|-[A-Za-z]+$", word):
                raise UsageError(f"No such option: {word}", "see --help")
        if self.typed and self.file:
            raise UsageError(f"give {nouns} or --from, not both")
        if self.grid == "-" and not self.typed and self.file in (None, "-"):
            raise UsageError("the grid comes from stdin", f"give {nouns} as arguments, or --from")
        if self.columns and not self.file:
            raise UsageError(
                "--columns is for a point file", "name one with --from, or use --from -"
            )
        if self.output is None and (self.format or self.scale is not None or self.temp_dir):
            raise UsageError("--format, --scale and --temp-dir are for a file", "name one with -o")
        if self.output is not None and not self.file:
            raise UsageError("-o writes a point file again", "name it with --from, or use --from -")

    def reading(self) -> "ReadOptions":
        from vdbtool.formats.clouds.options import read_options

        given = read_options(self.columns, self.text_encoding, self.no_comments)
        return replace(given, warns_of_doubtful=False)

    def open_grids(self) -> "GridFile":
        """The grid's file, once the output is known to be one that can be written."""
        from vdbtool.formats.nvdb.reader import open_grids

        if self.output is not None and self.file:
            from vdbtool.jobs.answering import answers_format

            is_text = answers_format(self.output, self.format, self.scale).format == "csv"
            check = check_output if is_text else console.check_binary_output
            check(self.output, [self.grid, self.file])
        is_small = os.path.isfile(self.grid) and os.path.getsize(self.grid) <= _WORTH_COPYING
        return open_grids(self.grid, mapped=bool(self.typed) or not is_small)

    def write(
        self,
        grids: "GridFile",
        open_file: Callable[[str, "ReadOptions"], AbstractContextManager["CloudFile"]],
        inquiry_for: Callable[["CloudFile"], "Inquiry"],
    ) -> None:
        """Write the file of questions again, with the answers."""
        from vdbtool.jobs.answering import AnswerJob, answers_format

        assert self.file and self.output is not None
        job = AnswerJob(
            self.file,
            self.reading(),
            open_file,
            inquiry_for,
            answers_format(self.output, self.format, self.scale),
            check_grid=grids.check_unchanged,
            temp_dir=self.temp_dir,
        )
        job.write(self.output, partial(console.progress, unit=" rows"))
