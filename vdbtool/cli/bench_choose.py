"""``vdbtool bench choose``"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from vdbtool.cli import options
from vdbtool.cli.options import option
from vdbtool.cli.table import Headings, Row, print_rows

_HEADINGS: Headings = {"workload": "<13", "case": "<14", "points": ">12,", "ms": ">9,.2f"}


def command(
    dragon: str | None = options.DRAGON,
    workload: list[str] | None = options.WORKLOADS,
    files: int = option("--files N", "Sweeps for --each, of 4 MB each; 0 for none.", 1000, min=0),
    folder: str | None = option("--folder DIR", "For scratch files."),
    device: str | None = options.DEVICE,
    json: bool = options.JSON,
    quiet: bool = options.QUIET,
) -> None:
    """Time builds with a pose and a condition, and build --each."""
    from vdbtool.bench.selection import measure_each, measure_selection
    from vdbtool.kernels.device import select

    backend = select(device)

    def rows() -> Iterator[Row]:
        for name in workload or ["surface-100m" if dragon else "corridor-50m"]:
            yield from measure_selection(name, dragon, backend)
        if files:
            with TemporaryDirectory(prefix="vdbtool-bench-", dir=folder) as scratch:
                yield measure_each(files, Path(scratch), backend)

    with backend.active():
        print_rows(rows(), _HEADINGS, json, backend.describe()["name"])
