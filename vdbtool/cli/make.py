"""``vdbtool make``."""

from typing import Annotated, Literal

import typer

from vdbtool.cli import console, options

app = typer.Typer(help="Make a test grid.", rich_markup_mode=None, add_completion=False)


@app.command()
def sphere(
    radius: Annotated[float, typer.Option(metavar="R", help="In world units.")] = 100,
    kind: Annotated[
        Literal["fog", "level-set"], typer.Option(help="Solid, or distances near the surface.")
    ] = "fog",
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="OUT", help="A .nvdb file, or - for stdout.")
    ] = "sphere.nvdb",
    center: Annotated[str, typer.Option(metavar="X,Y,Z", help="In world units.")] = "0,0,0",
    voxel_size: Annotated[
        float, typer.Option("-s", "--voxel-size", metavar="S", help="In world units.")
    ] = 1,
    half_width: Annotated[float, typer.Option(metavar="H", help="Of the band, in voxels.")] = 3,
    name: Annotated[
        str | None, typer.Option(help="The grid's name.  [default: density, or surface]")
    ] = None,
    codec: options.Codec = "none",
    checksum: options.Checksum = False,
    device: options.Device = None,
    quiet: options.Quiet = False,
) -> None:
    """Make NanoVDB's test sphere: fog, whose inside is active tiles, or a level set.

    \b
    vdbtool make sphere --radius 100 --kind fog -o - | vdbtool stats -
    """
    from vdbtool.formats.nvdb.endings import check_grid_ending
    from vdbtool.formats.nvdb.writer import write_grid
    from vdbtool.grid.layout import Codec
    from vdbtool.kernels.device import select
    from vdbtool.ops.sphere import make_sphere
    from vdbtool.output import check_output, open_output

    select(device, small=True)  # the work is on the host, but a wrong device is still an error
    console.refuse_terminal(output)
    check_output(output)
    check_grid_ending(output)
    grid = make_sphere(
        radius,
        fog=kind == "fog",
        center=options.parse_triple(center, "--center"),
        voxel_size=voxel_size,
        half_width=half_width,
        name=name,
    )
    with open_output(output) as file:
        write_grid(file, grid, codec=Codec[codec.upper()], checksum=checksum)
