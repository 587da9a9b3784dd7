"""``vdbtool bench rays``"""

from vdbtool.cli import options
from vdbtool.cli.table import Headings, print_rows

_HEADINGS: Headings = {
    "workload": "<12",
    "case": "<14",
    "count": ">10,",
    "ms": ">9,.2f",
    "NanoVDB, ms": (">11.1f", lambda row: row.get("nanovdb_ms")),
}


def command(
    dragon: str | None = options.DRAGON,
    workload: list[str] | None = options.WORKLOADS,
    device: str | None = options.DEVICE,
    json: bool = options.JSON,
    quiet: bool = options.QUIET,
) -> None:
    """Time rays, the search for nearest voxels, and free space."""
    from vdbtool.bench.rays import measure_all
    from vdbtool.kernels.device import select

    backend = select(device)
    with backend.active():
        rows = measure_all(workload or (), dragon, backend)
        print_rows(rows, _HEADINGS, json, backend.describe()["name"])
