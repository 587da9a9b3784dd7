"""A whole build, from point files to a grid file: in memory if it fits, and otherwise in parts."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from vdbtool.builder.build import Built, build_grid
from vdbtool.builder.limits import warn_of_float32, warn_of_narrowing, warn_of_points
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.voxels import Stopwatch
from vdbtool.errors import TooLargeError, naming
from vdbtool.formats.clouds.source import CHUNK_POINTS
from vdbtool.jobs.chunks import Intake
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.inputs import Inputs
from vdbtool.jobs.memory import Memory, point_bytes
from vdbtool.jobs.progress import Progress
from vdbtool.jobs.report import Report, Resources
from vdbtool.kernels.device import Backend
from vdbtool.kernels.topology import MAX_POINTS
from vdbtool.output import open_output

_READ_SHARE = 0.45  # of a build, at least


def build_file(
    inputs: Inputs,
    options: BuildOptions,
    destination: Destination,
    backend: Backend,
    resources: Resources | None = None,
    progress: Progress | None = None,
) -> tuple[Report, dict[str, float]]:
    """Also gives the seconds that each stage took."""
    resources, clock = resources or Resources(), Stopwatch(backend)
    memory = Memory(backend, resources.memory_limit)
    with backend.active(), memory.enforced(), inputs:
        intake = Intake(inputs, wanted_attributes(inputs, options), backend, progress or Progress())
        built = None if resources.on_cluster else _try_in_memory(intake, options, memory, clock.lap)
        if built:
            report = _save(built, destination, backend, intake.progress)
            clock.lap("write")
        else:
            from vdbtool.jobs.out_of_core.build import build_in_parts

            report = build_in_parts(intake, options, destination, resources, memory, clock.lap)
    warn_of_points(inputs.name, report.totals.points, report.dropped)
    if inputs.position_dtype == np.float32 and report.totals.points:
        warn_of_float32(inputs.name, report.world_box, report.voxel_size)
    elif report.totals.points:
        warn_of_narrowing(options, report.world_box, report.voxel_size)
    return report, clock.seconds


def wanted_attributes(inputs: Inputs, options: BuildOptions) -> set[str]:
    for spec in options.channels:
        if spec.source in inputs.partial:
            with naming(inputs.partial[spec.source]):
                options.wanted(inputs.position_dtype, inputs.attributes)
    if options.grid_type == "points":
        inputs.warn_of_partial()
    with naming(inputs.name):
        return options.wanted(inputs.position_dtype, inputs.attributes)


def _try_in_memory(
    intake: Intake, options: BuildOptions, memory: Memory, lap: Callable[[str], None]
) -> Built | None:
    """None if the points or the grid do not fit, whether that is foreseen or found."""
    each = point_bytes(intake.row_bytes, options, intake.backend)

    def fits(count: int) -> bool:
        return count <= MAX_POINTS and memory.holds(count * each)

    step = min(CHUNK_POINTS, (memory.limit or 2**62) // (4 * each) + 1)
    try:
        cloud = intake.whole(fits, step, _READ_SHARE)
    except MemoryError:
        if not intake.inputs.rereadable:
            raise
        intake.forget()
        return None
    if cloud is None:
        return None
    lap("read")
    for_grid = memory.limit and memory.limit - len(cloud) * each
    with suppress(TooLargeError), naming(intake.inputs.name):
        built = build_grid(cloud, options, intake.backend, lap, for_grid)
        intake.release()
        return built
    return None


def _save(built: Built, destination: Destination, backend: Backend, progress: Progress) -> Report:
    grid, totals, dropped, voxel_size, sort = built
    destination.check_room(len(grid.data))
    with open_output(destination.path) as file:
        destination.write(file, grid, backend.transfer.pieces, progress, destination.temp_dir)
    box = grid.header["world_box"]
    return Report(grid.grid_type, totals, dropped, voxel_size, box, len(grid.data), sort)
