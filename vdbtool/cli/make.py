"""``vdbtool make``."""

from typing import Literal

import typer

from vdbtool.cli import console, options
from vdbtool.cli.options import option

app = typer.Typer(help="Make a test grid.", rich_markup_mode=None, add_completion=False)


@app.command()
def sphere(
    radius: float = option("--radius R", "In world units.", 100),
    kind: Literal["fog", "level-set"] = option("--kind", "Solid, or a band of distances.", "fog"),
    output: str = option("-o --output OUT", "A .nvdb file, or - for stdout.", "sphere.nvdb"),
    center: str = option("--center X,Y,Z", "In world units.", "0,0,0"),
    voxel_size: float = option("-s --voxel-size S", "In world units.", 1),
    half_width: float = option("--half-width H", "Of the band, in voxels.", 3),
    name: str | None = option("--name", "The grid's name.  [default: density, or surface]"),
    codec: options.CodecName = options.CODEC,
    checksum: bool = options.CHECKSUM,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Make NanoVDB's test sphere: fog, whose inside is active tiles, or a level set.

    \b
    vdbtool make sphere --radius 100 --kind fog -o - | vdbtool stats -
    """
    from vdbtool.grid.layout import Codec
    from vdbtool.jobs.destination import Destination
    from vdbtool.kernels.device import select
    from vdbtool.ops.sphere import make_sphere
    from vdbtool.progress import Progress

    select(device, small=True)  # the work is on the host, but a wrong device is still an error
    destination = Destination(output, Codec[codec.upper()], checksum)
    console.check_binary_output(output)
    grid = make_sphere(
        radius,
        fog=kind == "fog",
        center=options.parse_triple(center, "--center"),
        voxel_size=voxel_size,
        half_width=half_width,
        name=name,
    )
    destination.save(grid, Progress())
