"""A whole build, from point files to a grid file: in memory if it fits, and otherwise in parts."""

import re
from collections.abc import Callable
from contextlib import closing, suppress

import numpy as np

from vdbtool.builder.build import Built, build_grid
from vdbtool.builder.limits import (
    warn_of_degrees,
    warn_of_float32,
    warn_of_narrowing,
    warn_of_points,
)
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import TooLargeError, UsageError, VdbtoolError, naming
from vdbtool.formats.clouds.fields import CHUNK_POINTS
from vdbtool.jobs.chunks import ChunkReader
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.inputs import Inputs
from vdbtool.jobs.report import BuildReport
from vdbtool.jobs.resources import MemoryLimits, Resources, point_bytes
from vdbtool.kernels.backend import MAX_POINTS, Backend
from vdbtool.progress import Lap, Progress, Stopwatch

_READ_SHARE = 0.45  # of a build, at least
_MAP_SHARE = 0.95  # of a build with free space, whose rays are followed as they are read


def build_file(
    inputs: Inputs,
    options: BuildOptions | Callable[[Inputs], BuildOptions],
    destination: Destination,
    backend: Backend,
    resources: Resources | None = None,
    progress: Progress | None = None,
) -> tuple[BuildReport, dict[str, float]]:
    """Build the grid of ``inputs``, and save it. Also gives the seconds that each stage took.

    ``options`` may be a function, which is given the inputs once their headers have been read.
    """
    resources = resources or Resources()
    with backend.active(), backend.limited_to(resources.memory_limit or 2**62):
        return build_within(inputs, options, destination, backend, resources, progress)


def build_within(
    inputs: Inputs,
    options: BuildOptions | Callable[[Inputs], BuildOptions],
    destination: Destination,
    backend: Backend,
    resources: Resources,
    progress: Progress | None = None,
) -> tuple[BuildReport, dict[str, float]]:
    """The same, as one of several on an active back end, whose limit is the caller's to set."""
    clock, memory = Stopwatch(backend.synchronize), MemoryLimits(backend, resources.memory_limit)

    def build(options: BuildOptions) -> BuildReport:
        wanted = wanted_attributes(inputs, options)
        reader = ChunkReader(inputs, wanted, backend, progress or Progress())
        if (options.is_surface or options.free_space) and resources.on_cluster:
            kind = "free_space=True" if options.free_space else f"type={options.type!r}"
            cause = f"`{kind}` is built in memory, by one process"
            raise UsageError(cause, "omit --workers and --scheduler, or use them with --each")
        attempt = _build_map if options.free_space else _try_in_memory
        built = None if resources.on_cluster else attempt(reader, options, memory, clock.lap)
        if not built and options.is_surface:
            raise TooLargeError(
                f"{inputs.name}: the points do not fit in memory, where `type={options.type!r}` "
                "is built",
                "choose fewer with `crop=` or `where=`, or thin them first with `thin='nearest'`",
            )
        if not built:
            from vdbtool.jobs.out_of_core.build import build_in_parts

            return build_in_parts(reader, options, destination, resources, memory, clock.lap)
        destination.save(built.grid, reader.progress)
        report = BuildReport.of(built.grid, built.totals)
        clock.lap("write")
        report = report._replace(dropped=built.dropped, unusable=built.unusable, cut=built.cut)
        return report._replace(sort=built.sort)

    def build_and_warn() -> BuildReport:
        chosen = options(inputs) if callable(options) else options
        report = build(chosen)
        blanked = inputs.filtered * inputs.selection.keeps_rows
        report = report._replace(filtered=inputs.filtered, dropped=report.dropped - blanked)
        _warn_of(report, inputs, chosen)
        return report

    if isinstance(options, BuildOptions):
        inputs.selection = inputs.selection.for_encoding(options.encoding)
    return inputs.run(build_and_warn), clock.seconds


def _warn_of(report: BuildReport, inputs: Inputs, options: BuildOptions) -> None:
    points, box = report.totals.points, report.world_box
    warn_of_degrees(inputs.name, points, box, inputs.crs, inputs.las, report.voxel_size)
    warn_of_points(inputs.name, points + report.cut, report.dropped, report.filtered)
    if inputs.position_dtype == np.float32 and points:
        warn_of_float32(inputs.name, box, report.voxel_size)
    elif points:
        warn_of_narrowing(options, box, report.voxel_size)


def wanted_attributes(inputs: Inputs, options: BuildOptions) -> set[str]:
    """A channel may not go without a source, or a column of one, that only some files have."""
    parts = (part for spec in options.channels for part in (spec.source, *spec.source.split(",")))
    sources = {part.strip() for part in parts}
    sources |= {options.radius} if isinstance(options.radius, str) else set()
    sources |= {"normal"} if options.from_normals else set()
    sources -= {*inputs.attributes}
    for name, file in inputs.partial.items():
        if sources & {name, re.sub(r"_[0-9]+$", "", name)}:
            with naming(file):
                options.wanted(inputs.position_dtype, inputs.attributes)
                if name not in sources:
                    raise VdbtoolError(f"has no {name!r}, which other inputs have")
    if options.grid_type == "points":
        inputs.warn_of_partial()
    with naming(inputs.name):
        return options.wanted(inputs.position_dtype, inputs.attributes)


def _build_map(reader: ChunkReader, options: BuildOptions, memory: MemoryLimits, lap: Lap) -> Built:
    """Only a batch of the points is in memory at a time."""
    from vdbtool.builder.free_space import build_free_space
    from vdbtool.builder.ray_counts import RAYS_AT_ONCE

    inputs, backend = reader.inputs, reader.backend
    reader.progress.stage(_MAP_SHARE, reader.file_bytes)
    size = min(RAYS_AT_ONCE[backend.is_gpu], (memory.limit or 2**62) // (16 * reader.row_bytes))
    with closing(inputs.sweeps(backend, size)) as sweeps:
        return build_free_space(
            sweeps, options, backend, crs=inputs.crs, lap=lap, memory_limit=memory.limit
        )


def _try_in_memory(
    reader: ChunkReader, options: BuildOptions, memory: MemoryLimits, lap: Lap
) -> Built | None:
    """None if the points or the grid do not fit, whether that is foreseen or found."""
    each = point_bytes(reader.row_bytes, options, reader.backend)

    def fits(count: int) -> bool:
        return count <= MAX_POINTS and memory.holds(count * each)

    most = reader.inputs.stored_count or CHUNK_POINTS  # of which any number may be filtered
    step = min(most, 16 * CHUNK_POINTS, (memory.limit or 2**62) // (4 * each) + 1)
    try:
        cloud = reader.whole(fits, step, _READ_SHARE)
    except MemoryError:
        if not reader.inputs.rereadable:
            raise
        reader.forget()
        return None
    if cloud is None:
        return None
    lap("read")
    for_grid = memory.limit and memory.limit - len(cloud) * each
    left_to_parts = () if options.is_surface else (TooLargeError,)
    with suppress(*left_to_parts), naming(reader.inputs.name):
        built = build_grid(cloud, options, reader.backend, lap=lap, memory_limit=for_grid)
        reader.release()
        return built
    return None
