"""A picture of point files, by way of an index grid that holds only what colours it."""

import os
import tempfile
from dataclasses import replace

from PIL import Image

from vdbtool.builder.channel_specs import ChannelSpec, parse_channels
from vdbtool.builder.options import COUNT_CHANNEL, BuildOptions
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.transform import VoxelSize
from vdbtool.jobs.build import build_file
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.inputs import Inputs
from vdbtool.jobs.out_of_core.spill import spill_folder
from vdbtool.kernels.device import select
from vdbtool.progress import Progress
from vdbtool.query.attributes import names_classes
from vdbtool.render.coloring import BUILT_IN, check_width
from vdbtool.render.frame import RenderOptions
from vdbtool.render.picture import render


def draw_points(
    inputs: Inputs,
    voxel_size: VoxelSize | None,
    options: RenderOptions,
    device: str | None = None,
    progress: Progress | None = None,
) -> Image.Image:
    """An RGBA picture. ``options.color`` may also be an attribute, or a channel as for a build.

    The grid is built in the system's temporary folder, so the points need not fit in memory.
    """
    plain = BuildOptions(voxel_size, type="index")

    def with_channels(inputs: Inputs) -> BuildOptions:
        return replace(plain, channels=_channels(options.color, inputs))

    with spill_folder(tempfile.gettempdir(), "TMPDIR") as folder:
        path = os.path.join(folder, "preview.nvdb")
        build_file(inputs, with_channels, Destination(path), select(device), progress=progress)
        grid = GridBuffer(read_grid(path).data, inputs.name)
        if options.color != "auto" and grid.channels:
            options = replace(options, color=grid.channels[0].name)
        return render(grid, options, device)


def _channels(color: str, inputs: Inputs) -> tuple[ChannelSpec, ...]:
    """For ``auto``, each attribute that it may choose. Otherwise at most one."""
    if color == "auto":
        classes = [n for n, t in inputs.attributes.items() if names_classes(n) and not t.shape]
        colors = ["color"] if "color" in inputs.attributes else []
        return tuple(ChannelSpec(name, name) for name in colors + classes)
    if color in inputs.attributes:
        check_width(inputs.name, color, inputs.attributes[color])
        return (ChannelSpec(color, color),)
    if color == "value":
        return (COUNT_CHANNEL,)
    return () if color in BUILT_IN else parse_channels([color])
