"""``vdbtool render``."""

from typing import Annotated

import typer

from vdbtool.cli import console, options, picture_options


def command(
    path: options.GridPath,
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="OUT.png", help="The picture, or - for stdout.")
    ],
    size: picture_options.Size = "1280x720",
    view: Annotated[
        str | None,
        options.choice(
            "front|back|left|right|top|bottom",
            "front, back, left, right, top, bottom, or the direction in which the eye lies.",
            "SIDE|X,Y,Z",
        ),
    ] = None,
    up: Annotated[
        str | None,
        options.choice("x|y|z", "Which way is up.  [default: z for ground, else y]", "[-]x|y|z"),
    ] = None,
    zoom: Annotated[float, typer.Option(help="Enlarge the middle of the view.")] = 1,
    color: picture_options.Color = "auto",
    colormap: picture_options.Colormap = None,
    limits: picture_options.Range = None,
    style: Annotated[
        str, options.choice("auto|smooth|cubes", "One surface, or each voxel as it is.")
    ] = "auto",
    nodes: Annotated[bool, typer.Option("--nodes", help="Outline leaves and lower nodes.")] = False,
    legend: picture_options.Legend = True,
    background: picture_options.Background = "dark",
    supersample: Annotated[
        int, typer.Option(metavar="N", min=1, max=4, help="Cast N by N rays for each pixel.")
    ] = 1,
    grid: options.GridName = None,
    device: options.Device = None,
    quiet: options.Quiet = False,
) -> None:
    """Draw a shaded picture of a grid.

    \b
    vdbtool build samples/terrain.ply -o - | vdbtool render - -o terrain.png --color height
    """
    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.output import check_output
    from vdbtool.render.canvas import save_png
    from vdbtool.render.frame import RenderOptions
    from vdbtool.render.picture import render

    chosen = RenderOptions(
        size=picture_options.parse_size(size),
        view=options.parse_triple(view, "--view") if view and "," in view else view,
        up=up,
        zoom=zoom,
        color=color,
        colormap=colormap,
        limits=picture_options.parse_range(limits),
        style=style,
        nodes=nodes,
        legend=legend,
        background=background,
        supersample=supersample,
    )
    picture_options.check_png_name(output)
    console.refuse_terminal(output)
    check_output(output, [path])
    save_png(render(read_grid(path, grid), chosen, device), output)
