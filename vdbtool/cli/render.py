"""``vdbtool render``."""

from vdbtool.cli import console, options, picture_options
from vdbtool.cli.options import argument, flag, option
from vdbtool.errors import UsageError
from vdbtool.kernels.driver import start_cuda


def command(
    paths: list[str] = argument("GRID|CLOUD...", "A .nvdb or .vdb; point files or folders; or -."),
    output: str = option("-o --output OUT.png", "The picture, or - for stdout.", ...),
    size: str = picture_options.SIZE("1280x720"),
    view: str | None = option(
        "--view SIDE|X,Y,Z",
        "front, back, left, right, top, bottom, or the direction in which the eye lies.",
        autocompletion=lambda: "front back left right top bottom".split(),
    ),
    up: str | None = option("--up [-]x|y|z", "Which way is up.  [default: z for ground, else y]"),
    zoom: float = option("--zoom", "Enlarge the middle of the view.", 1),
    perspective: bool = flag("--perspective", "Draw what is farther smaller."),
    eye: str | None = option("--eye X,Y,Z", "Look from this world position, in perspective."),
    look_at: str | None = option(
        "--look-at X,Y,Z", "With --eye: the position to face.  [default: the grid's middle]"
    ),
    fov: float | None = option(
        "--fov DEGREES", "In perspective: the angle across the longer side.  [default: 60]"
    ),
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
    voxel_size: str | None = option(
        "-s --voxel-size S", "For points: one number, or SX,SY,SZ.  [default: from their spacing]"
    ),
    where: str | None = options.WHERE,
    crop: str | None = options.CROP,
    transform: str | None = options.TRANSFORM,
    poses: str | None = options.POSES,
    include: list[str] | None = options.INCLUDE,
    columns: str | None = options.COLUMNS,
    text_encoding: str | None = options.TEXT_ENCODING,
    no_comments: bool = options.NO_COMMENTS,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Draw a shaded picture of a grid, or of point files.

    \b
    vdbtool render samples/survey.laz -o survey.png --color classification
    vdbtool build samples/terrain.ply -o - | vdbtool render - -o terrain.png --color height
    vdbtool render samples/room --poses samples/room/poses.txt --eye 1,1,1.6 -o room.png
    """
    start_cuda(device)

    from vdbtool.cli.sources import open_grid_or_points, refuse_for_grid
    from vdbtool.formats.clouds.options import read_options
    from vdbtool.formats.nvdb.reader import GridFile
    from vdbtool.progress import WHOLE, Progress
    from vdbtool.render.canvas import check_png_name, save_png
    from vdbtool.render.frame import RenderOptions
    from vdbtool.render.picture import render

    chosen = RenderOptions(
        size=picture_options.parse_size(size),
        view=options.parse_triple(view, "--view") if view and "," in view else view,
        up=up,
        zoom=zoom,
        perspective=perspective,
        eye=None if eye is None else options.parse_triple(eye, "--eye"),
        look_at=None if look_at is None else options.parse_triple(look_at, "--look-at"),
        fov=fov,
        color=color,
        colormap=colormap,
        limits=picture_options.parse_range(limits),
        style=style,
        nodes=nodes,
        legend=legend,
        background=background,
        supersample=supersample,
    )
    reading = read_options(columns, text_encoding, no_comments, include)
    check_png_name(output)
    console.check_binary_output(output, paths)
    choices = dict(where=where, crop=crop, transform=transform, poses=poses)
    as_points = any([voxel_size, *choices.values()]) and grid is None
    with open_grid_or_points(
        paths, reading, spool=False, filters_grid=True, prefers_points=as_points, **choices
    ) as source:
        if isinstance(source, GridFile):
            refuse_for_grid(source.source, voxel_size=voxel_size)
            shown = source.one(grid)
            if where is not None or crop is not None:
                from vdbtool.jobs.grid_filter import GridFilter

                shown = GridFilter(where, crop).apply(shown, device)
            picture = render(shown, chosen, device)
        elif grid is not None:
            raise UsageError("--grid is for a file of grids, not for points")
        else:
            from vdbtool.jobs.preview import draw_points

            console.check_binary_output(output, source.paths)
            edges = options.parse_voxel_size(voxel_size)
            with console.progress("building", WHOLE, "%") as advance:
                picture = draw_points(source, edges, chosen, device, Progress(advance))
    save_png(picture, output)
