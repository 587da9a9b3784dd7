"""``vdbtool render``."""

from vdbtool.cli import console, options, picture_options
from vdbtool.cli.options import flag, option
from vdbtool.kernels.driver import start_cuda


def command(
    path: str = options.GRID,
    output: str = option("-o --output OUT.png", "The picture, or - for stdout.", ...),
    size: str = picture_options.SIZE("1280x720"),
    view: str | None = option(
        "--view SIDE|X,Y,Z",
        "front, back, left, right, top, bottom, or the direction in which the eye lies.",
        autocompletion=lambda: "front back left right top bottom".split(),
    ),
    up: str | None = option("--up [-]x|y|z", "Which way is up.  [default: z for ground, else y]"),
    zoom: float = option("--zoom", "Enlarge the middle of the view.", 1),
    color: str = picture_options.COLOR,
    colormap: str | None = picture_options.COLORMAP,
    limits: str | None = picture_options.RANGE,
    style: str = option(
        "--style auto|smooth|cubes", "One surface, or each voxel as it is.", "auto"
    ),
    nodes: bool = flag("--nodes", "Outline leaves and lower nodes."),
    legend: bool = picture_options.LEGEND,
    background: str = picture_options.BACKGROUND,
    supersample: int = option("--supersample N", "N by N rays for each pixel.", 1, min=1, max=4),
    grid: str | None = options.GRID_NAME,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Draw a shaded picture of a grid.

    \b
    vdbtool build samples/terrain.ply -o - | vdbtool render - -o terrain.png --color height
    """
    start_cuda(device)

    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.render.canvas import check_png_name, save_png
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
    check_png_name(output)
    console.check_binary_output(output, [path])
    save_png(render(read_grid(path, grid), chosen, device), output)
