"""A whole build, from point files to a grid file."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vdbtool.builder.build import build_grid
from vdbtool.builder.contents import Totals
from vdbtool.builder.inputs import Inputs
from vdbtool.builder.limits import warn_of_float32, warn_of_points
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.ordering import SortChoice
from vdbtool.builder.voxels import Stopwatch
from vdbtool.errors import naming
from vdbtool.grid.layout import Codec, GridType
from vdbtool.grid.writer import write_grid
from vdbtool.kernels.device import Backend
from vdbtool.output import open_output


@dataclass(frozen=True)
class Destination:
    path: str
    codec: Codec = Codec.NONE
    checksum: bool = False


class Report(NamedTuple):
    grid_type: GridType
    totals: Totals
    dropped: int
    voxel_size: float
    world_box: np.ndarray
    grid_bytes: int
    sort: SortChoice | None
    workers: int = 1


def build_file(
    inputs: Inputs, options: BuildOptions, destination: Destination, backend: Backend
) -> tuple[Report, dict[str, float]]:
    """Also gives the seconds that each stage took."""
    clock = Stopwatch(backend)
    with backend.active(), inputs:
        wanted = wanted_attributes(inputs, options)
        report = _build_in_memory(inputs, wanted, options, destination, backend, clock.lap)
    warn_of_points(inputs.name, report.totals.points, report.dropped)
    if inputs.position_dtype == np.float32 and report.totals.points:
        warn_of_float32(inputs.name, report.world_box, report.voxel_size)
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


def _build_in_memory(
    inputs: Inputs,
    wanted: set[str],
    options: BuildOptions,
    destination: Destination,
    backend: Backend,
    lap: Callable[[str], None],
) -> Report:
    cloud = inputs.read(wanted, backend)
    lap("read")
    with naming(inputs.name):
        grid, totals, dropped, voxel_size, sort = build_grid(cloud, options, backend, lap)
    del cloud
    with open_output(destination.path) as file:
        codec, checksum = destination.codec, destination.checksum
        write_grid(file, grid, codec=codec, checksum=checksum, pieces=backend.transfer.pieces)
    lap("write")
    box = grid.header["world_box"]
    return Report(grid.grid_type, totals, dropped, voxel_size, box, len(grid.data), sort)


def default_output(path: str) -> str:
    """``scan.nvdb`` for ``dir/scan.ply.gz`` or a folder ``scan``, and stdout for stdin."""
    if path == "-":
        return "-"
    name = os.path.basename(os.path.abspath(path))
    if not os.path.isdir(path):
        name = os.path.splitext(name[:-3] if name.lower().endswith(".gz") else name)[0]
    return f"{name.removesuffix('.copc')}.nvdb"
