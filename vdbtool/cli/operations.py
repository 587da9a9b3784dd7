"""What the commands from grid to grid share: their last options, their job and their report."""

import sys
from collections.abc import Callable
from typing import Any

from vdbtool.cli import console, options
from vdbtool.cli.options import option
from vdbtool.cli.signatures import joined
from vdbtool.jobs.grid_task import GridTask
from vdbtool.output import is_stdout
from vdbtool.wording import byte_size, counted


def _checked_neighbors(count: int) -> int:
    from vdbtool.ops.neighborhoods import axes_of

    axes_of(count)  # before any input is awaited
    return count


NEIGHBORS = option(
    "--neighbors 6|18|26",
    "Those that share a face, an edge or a corner.",
    26,
    callback=_checked_neighbors,
)
STEPS = option("-n --steps STEPS", "How many times.", 1, min=0)
FACTOR = option("-f --factor FACTOR", "A whole number.", 2, min=1)


def grid_command(plan: Callable[..., GridTask]) -> Callable[..., None]:
    """A command with the options of ``plan`` and then of ``_run``, which runs what it plans."""
    return joined(plan, _run)


def _run(
    task: GridTask,
    output: str = option("-o --output OUT", "A .nvdb file, or - for stdout.", "-"),
    name: str | None = option("--name NAME", "The result's name.  [default: the input's]"),
    grid: list[str] | None = options.GRID_NAME,
    codec: options.CodecName = options.CODEC,
    checksum: bool = options.CHECKSUM,
    device: str | None = options.DEVICE,
    json: bool = options.JSON,
    quiet: bool = options.QUIET,
) -> None:
    from vdbtool.grid.blind import encode_name
    from vdbtool.grid.layout import Codec
    from vdbtool.jobs.destination import Destination
    from vdbtool.jobs.operate import operate
    from vdbtool.progress import WHOLE, Progress

    encode_name(name or "")
    destination = Destination(output, Codec[codec.upper()], checksum)
    console.check_binary_output(output, task.paths)
    with console.progress("working", WHOLE, "%") as advance:
        progress = Progress(advance)
        report = operate(task, destination, progress, grids=grid or (), name=name, device=device)
    if json:
        console.print_json(report, sys.stderr if is_stdout(output) else sys.stdout)
    elif not is_stdout(output):
        console.log.info("%s", f"{output}: {_summary(report)}")


def _summary(report: dict[str, Any]) -> str:
    from vdbtool.grid.transform import size_text

    voxels, size = counted(report["active_voxels"], "voxel"), size_text(report["voxel_size"])
    before = " and ".join(f"{count:,}" for count in report["input_voxels"])
    grid = f"{report['type']} grid, {byte_size(report['bytes'])}"
    return f"{grid}; {voxels} of size {size}, from {before}"
