"""``vdbtool bench render``."""

from vdbtool.cli import console, options, picture_options


def command(
    path: str = options.GRID,
    size: str = picture_options.SIZE("1920x1080"),
    color: str = picture_options.COLOR,
    as_json: bool = options.JSON,
    grid: str | None = options.GRID_NAME,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Time a frame of render by stage. A GPU's pixels are first held against NumPy's.

    \b
    vdbtool build samples/survey.laz -o - | vdbtool bench render -
    """
    from vdbtool.bench.render import measure
    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.kernels.device import select
    from vdbtool.render.frame import RenderOptions

    chosen, backend = RenderOptions(picture_options.parse_size(size), color=color), select(device)
    with backend.active():
        result = measure(read_grid(path, grid), chosen, backend)
    if as_json:
        console.print_json(result)
        return
    share = result["hits"] / result["rays"]
    print(f"{result['hardware']}: {result['rays']:,} rays, of which {share:.1%} hit")
    for stage, ms in result["ms"].items():
        print(f"  {stage:<8}{ms:>10,.2f} ms")
