"""``vdbtool bench stats``"""

from vdbtool.cli import options
from vdbtool.cli.table import Headings, print_rows

_HEADINGS: Headings = {"workload": "<13", "case": "<6", "voxels": ">11,", "ms": ">9.2f"}


def command(
    dragon: str | None = options.DRAGON,
    workload: list[str] | None = options.WORKLOADS,
    device: str | None = options.DEVICE,
    json: bool = options.JSON,
    quiet: bool = options.QUIET,
) -> None:
    """Time the listing of a grid's voxels, and its statistics."""
    from vdbtool.bench.questions import measure_questions
    from vdbtool.kernels.device import select

    backend, names = select(device), workload or ["surface-100m", "corridor-50m"][not dragon :]
    with backend.active():
        rows = (row for name in names for row in measure_questions(name, dragon, backend))
        print_rows(rows, _HEADINGS, json, backend.describe()["name"])
