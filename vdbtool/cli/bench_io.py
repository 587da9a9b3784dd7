"""``vdbtool bench io``"""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory

from vdbtool.cli import options
from vdbtool.cli.options import option
from vdbtool.cli.table import Headings, Row, print_rows

_HEADINGS: Headings = {
    "case": "<34",
    "points": ">13,",
    "seconds": ">8.3f",
    "baseline": (">8.3f", lambda row: row["baseline_seconds"]),
    "ratio": (">6.2f", lambda r: r["baseline_seconds"] and r["seconds"] / r["baseline_seconds"]),
    "host MB": (">7,.0f", lambda row: row.get("host_bytes") and row["host_bytes"] / 1e6),
    "GPU MB": (">6,.0f", lambda row: row.get("device_bytes") and row["device_bytes"] / 1e6),
    "the baseline is": ("<1", lambda row: row["baseline"]),
}


BenchPart = StrEnum("BenchPart", ["commands", "readers", "vdb", "survey"])


def command(
    part: list[BenchPart] | None = option("--part", "Repeatable.  [default: all but survey]"),
    points: int | None = option(
        "--points N",
        "[default: 10 M; on a GPU, commands 100 M; survey 200 M, on a GPU 1 billion]",
        min=1000,
    ),
    memory_limit: str | None = option("--memory-limit SIZE", "[default: 4GB on a GPU, else 1GB]"),
    repeats: int = option("--repeats N", "Builds of the survey for each median.", 1, min=1),
    runs: int = option("--runs N", "Runs of each command for its median.", 5, min=1),
    dragon: str | None = options.DRAGON,
    folder: str | None = option("--folder DIR", "For scratch files: up to 45 bytes a point."),
    device: str | None = options.DEVICE,
    json: bool = options.JSON,
    quiet: bool = options.QUIET,
) -> None:
    """Time whole commands from file to file, each reader, or a survey larger than memory."""
    from vdbtool.bench.command import measure_commands
    from vdbtool.bench.readers import measure_readers
    from vdbtool.bench.survey import measure_survey
    from vdbtool.bench.vdb_reading import measure_vdb_reading
    from vdbtool.jobs.resources import parse_limit
    from vdbtool.kernels.device import select

    parse_limit(memory_limit)
    backend, parts = select(device), part or [p for p in BenchPart if p != BenchPart.survey]

    def rows(scratch: Path) -> Iterator[Row]:
        if BenchPart.commands in parts:
            count = points or (10**8 if backend.is_gpu else 10**7)
            yield from measure_commands(backend, count, scratch, dragon, runs)
        if BenchPart.readers in parts:
            yield from measure_readers(points or 10**7, scratch)
        if BenchPart.vdb in parts:
            yield from measure_vdb_reading(points or 10**7, scratch, runs)
        if BenchPart.survey in parts:
            yield from measure_survey(backend, scratch, points, memory_limit, repeats)

    with backend.active(), TemporaryDirectory(prefix="vdbtool-bench-", dir=folder) as scratch:
        machine = backend.describe()["name"]
        measured = ({**row, "hardware": machine} for row in rows(Path(scratch)))
        print_rows(measured, _HEADINGS, json, f"{machine}, with warm caches.")
