"""``vdbtool bench surfaces``"""

from pathlib import Path
from tempfile import TemporaryDirectory

from vdbtool.cli import options
from vdbtool.cli.options import option
from vdbtool.cli.table import Headings, print_rows

_HEADINGS: Headings = {
    "workload": "<12",
    "case": "<9",
    "voxels or vertices": (">18,", lambda row: row["count"]),
    "ms": (">9,.2f", lambda row: row["ms"]),
    "command, s": (">10.2f", lambda row: row["seconds"]),
    "vdb_tool, s": (">11.2f", lambda row: row["openvdb_seconds"]),
    "ratio": (">6.2f", lambda row: row["seconds"] and row["seconds"] / row["openvdb_seconds"]),
}


def command(
    dragon: str | None = options.DRAGON,
    workload: list[str] | None = options.WORKLOADS,
    runs: int = option("--runs N", "Runs of each command for its median; 0 for none.", 1, min=0),
    folder: str | None = option("--folder DIR", "For 1 GB of scratch files."),
    device: str | None = options.DEVICE,
    json: bool = options.JSON,
    quiet: bool = options.QUIET,
) -> None:
    """Time level sets and a mesh; and as commands beside OpenVDB's vdb_tool, if that is here."""
    from vdbtool.bench.surfaces import CASES, measure_surfaces
    from vdbtool.kernels.device import select

    backend = select(device)
    with backend.active(), TemporaryDirectory(prefix="vdbtool-bench-", dir=folder) as scratch:
        how = dragon, backend, Path(scratch), runs
        rows = (row for name in workload or CASES for row in measure_surfaces(name, *how))
        print_rows(rows, _HEADINGS, json, backend.describe()["name"])
