"""``vdbtool bench io``"""

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

import typer

from vdbtool.cli import options
from vdbtool.cli.table import Columns, Row, print_rows

_COLUMNS: Columns = {
    "case": ("<34", lambda row: row["case"]),
    "points": (">13,", lambda row: row["points"]),
    "seconds": (">8.3f", lambda row: row["seconds"]),
    "baseline": (">8.3f", lambda row: row["baseline_seconds"]),
    "ratio": (
        ">6.2f",
        lambda row: row["baseline_seconds"] and row["seconds"] / row["baseline_seconds"],
    ),
    "the baseline is": ("<1", lambda row: row["baseline"]),
}


class Part(StrEnum):
    commands = "commands"
    readers = "readers"


def command(
    part: Annotated[
        list[Part] | None, typer.Option(help="Repeatable.  [default: commands, readers]")
    ] = None,
    points: Annotated[
        int | None, typer.Option(min=1000, metavar="N", help="[default: 100 M on a GPU, else 10 M]")
    ] = None,
    dragon: options.Dragon = None,
    folder: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where to put the scratch files.")
    ] = None,
    device: options.Device = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Time whole commands from file to file, and each point reader."""
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from vdbtool.bench.command import measure_commands
    from vdbtool.bench.readers import measure_readers
    from vdbtool.bench.timing import hardware
    from vdbtool.kernels.device import select

    backend, parts = select(device), part or [Part.commands, Part.readers]

    def rows(scratch: Path) -> Iterator[Row]:
        if Part.commands in parts:
            count = points or (10**8 if backend.is_gpu else 10**7)
            yield from measure_commands(backend, count, scratch, dragon)
        if Part.readers in parts:
            yield from measure_readers(points or 10**7, scratch)

    with backend.active(), TemporaryDirectory(prefix="vdbtool-bench-", dir=folder) as scratch:
        machine = hardware(backend)
        measured = ({**row, "hardware": machine} for row in rows(Path(scratch)))
        print_rows(measured, _COLUMNS, json, f"{machine}, with warm caches.")
