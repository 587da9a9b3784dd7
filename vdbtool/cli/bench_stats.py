"""``vdbtool bench stats``"""

from vdbtool.cli import options
from vdbtool.cli.table import Headings, print_rows

_HEADINGS: Headings = {"workload": "<13", "case": "<6", "voxels": ">11,", "ms": ">9.2f"}


def command(
    dragon: options.Dragon = None,
    workload: options.Workloads = None,
    device: options.Device = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Time the listing of a grid's voxels, and its statistics."""
    from vdbtool.bench.questions import measure_questions
    from vdbtool.bench.workloads import make
    from vdbtool.kernels.device import select

    backend, names = select(device), workload or ["surface-100m", "corridor-50m"][not dragon :]
    with backend.active():
        rows = (
            r for n in names for r in measure_questions(n, *make(n, dragon, backend.xp), backend)
        )
        print_rows(rows, _HEADINGS, json, backend.describe()["name"])
