"""``vdbtool bench survey``"""

from enum import StrEnum
from typing import Annotated

import typer

from vdbtool.cli import options
from vdbtool.cli.table import Columns, print_rows

_COLUMNS: Columns = {
    "case": ("<28", lambda row: row["case"]),
    "points": (">13,", lambda row: row["points"]),
    "seconds": (">8.2f", lambda row: row["seconds"]),
    "ratio": (">6.2f", lambda row: row["baseline"] and row["seconds"] / row["baseline_seconds"]),
    "host MB": (">8,.0f", lambda row: row["host_bytes"] and row["host_bytes"] / 1e6),
    "GPU MB": (">7,.0f", lambda row: row["device_bytes"] and row["device_bytes"] / 1e6),
    "seconds by stage": (
        "<1",
        lambda row: " ".join(f"{s} {t:.2f}" for s, t in row.get("stages", {}).items()),
    ),
}


class GridKind(StrEnum):
    index = "index"  # type: ignore[assignment]  # hides str.index
    points = "points"
    float = "float"


def command(
    points: Annotated[
        int | None,
        typer.Option(min=10**6, metavar="N", help="[default: 1 billion on a GPU, else 200 M]"),
    ] = None,
    memory_limit: Annotated[
        str | None, typer.Option(metavar="SIZE", help="[default: 4GB on a GPU, else 1GB]")
    ] = None,
    types: Annotated[
        list[GridKind] | None, typer.Option("--type", help="Repeatable.  [default: index, points]")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Builds for each median.")] = 1,
    folder: Annotated[
        str, typer.Option(metavar="DIR", help="For scratch files of up to 45 bytes a point.")
    ] = ".",
    device: options.Device = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Time builds of a survey that is larger than the memory limit, and watch their memory."""
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from vdbtool.bench.survey import measure_survey
    from vdbtool.bench.timing import hardware
    from vdbtool.kernels.device import select
    from vdbtool.survey.memory import parse_limit

    parse_limit(memory_limit)
    backend, chosen = select(device), [kind.value for kind in types or ()] or ["index", "points"]
    with backend.active(), TemporaryDirectory(prefix="vdbtool-bench-", dir=folder) as scratch:
        machine = hardware(backend)
        rows = measure_survey(backend, Path(scratch), points, memory_limit, chosen, repeats)
        baseline = "the plain read" if backend.is_gpu else "one file in memory"
        title = f"{machine}, with warm caches. Builds are whole commands; ratio: to {baseline}."
        print_rows(({**row, "hardware": machine} for row in rows), _COLUMNS, json, title)
