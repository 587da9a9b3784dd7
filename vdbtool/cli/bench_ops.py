"""``vdbtool bench ops``"""

from vdbtool.cli import options
from vdbtool.cli.table import Headings, print_rows

_HEADINGS: Headings = {
    "workload": "<13",
    "case": "<9",
    "voxels": ">11,",
    "ms": ">8.2f",
    "with a channel": (">14.2f", lambda row: row["channel_ms"]),
    "NanoVDB": (">8.2f", lambda row: row["nanovdb_ms"]),
}


def command(
    dragon: str | None = options.DRAGON,
    workload: list[str] | None = options.WORKLOADS,
    device: str | None = options.DEVICE,
    json: bool = options.JSON,
    quiet: bool = options.QUIET,
) -> None:
    """Time dilate, erode, coarsen, refine, union, filter and label."""
    from vdbtool.bench.operations import measure_operations
    from vdbtool.kernels.device import select

    backend = select(device)
    large = ["surface-100m", "corridor-50m"][not dragon :]
    names = workload or (large if backend.is_gpu else ["dragon-4t"])
    with backend.active():
        rows = (row for name in names for row in measure_operations(name, dragon, backend))
        print_rows(rows, _HEADINGS, json, backend.describe()["name"])
