"""``vdbtool build``"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import typer

from vdbtool.cli import console, options
from vdbtool.cli.build_report import print_outcome, print_report
from vdbtool.cli.options import argument, flag, option
from vdbtool.kernels.driver import start_cuda
from vdbtool.output import is_stdout
from vdbtool.wording import counted

if TYPE_CHECKING:
    from vdbtool.jobs.each import Outcome


def command(
    inputs: list[str] = argument("INPUT...", "Point files, folders, or - for stdin."),
    output: str | None = option("-o --output OUT", "A .nvdb file, or -.  [default: INPUT.nvdb]"),
    voxel_size: str | None = option(
        "-s --voxel-size S", "One number, or SX,SY,SZ.  [default: from the points' spacing]"
    ),
    resolution: int | None = option("--resolution N", "Make the longest side N voxels long."),
    points_per_voxel: int | None = option("--points-per-voxel N", "At most N places in any voxel."),
    origin: str = option("--origin X,Y,Z", "The centre of voxel 0,0,0.", "0,0,0"),
    type: str = option(
        "--type auto|points|index|float|level-set|fog",
        "Keep points, or only voxels; or make a surface or a volume around the points.",
        "auto",
    ),
    radius: str | None = option(
        "--radius R|ATTRIBUTE",
        "Of each point in a level set or fog, in world units.  [default: 2 voxels]",
    ),
    half_width: float | None = option(
        "--half-width VOXELS", "Of a level set's band.  [default: 3]"
    ),
    from_normals: bool = flag("--from-normals", "A level set through the points, not around them."),
    encoding: str = option(
        "--encoding auto|id|world64|world32|grid64|grid32|voxel32|voxel16|voxel8",
        "How a point grid stores positions. auto loses nothing.",
        "auto",
    ),
    channel: list[str] | None = option(
        "--channel [NAME=]SOURCE[:REDUCE[:DTYPE]]",
        "A value for each voxel, such as count, color or top=z:max. Repeatable.",
    ),
    thin: str | None = option("--thin first|nearest", "Keep one real point in each voxel."),
    free_space: bool = flag("--free-space", "Also count the rays from the sensor to the points."),
    max_range: float | None = option("--max-range R", "Cut longer rays there, in world units."),
    sort: str = option("--sort auto|per-tile|segmented", "The result is the same.", "auto"),
    sort_threshold: int | None = option("--sort-threshold TILES", "auto is segmented from here."),
    name: str | None = option("--name NAME", "The grid's name."),
    columns: str | None = options.COLUMNS,
    text_encoding: str | None = options.TEXT_ENCODING,
    no_comments: bool = options.NO_COMMENTS,
    include: list[str] | None = options.INCLUDE,
    poses: str | None = options.POSES,
    transform: str | None = options.TRANSFORM,
    crop: str | None = options.CROP,
    where: str | None = options.WHERE,
    each: bool = flag("--each", "A grid for each input, in the folder that -o names."),
    codec: options.CodecName = options.CODEC,
    checksum: bool = options.CHECKSUM,
    memory_limit: str | None = options.MEMORY_LIMIT,
    temp_dir: str | None = options.TEMP_DIR,
    workers: int | None = option("--workers N", "Share the work among N local Dask workers."),
    scheduler: str | None = option("--scheduler ADDRESS", "A Dask cluster that sees these files."),
    device: str | None = options.DEVICE,
    json: bool = options.JSON,
    verbose: bool = options.VERBOSE,
    quiet: bool = options.QUIET,
) -> None:
    """Turn point clouds into a NanoVDB grid.

    \b
    vdbtool build samples/knot.ply -s 0.01 -o knot.nvdb
    vdbtool build samples/terrain.ply --channel classification --channel top=z:max
    vdbtool build samples/survey.laz -s 0.25 --type index --memory-limit 4GB
    vdbtool build samples/survey.laz --where 'classification == 2' --channel z:p95
    vdbtool build samples/knot.ply -s 0.01 --type level-set --from-normals
    vdbtool build samples/room --poses samples/room/poses.txt -s 0.2 --free-space

    Reads PLY, LAS, LAZ, COPC, PCD, E57, PTX, OBJ, NPY, NPZ, KITTI's .bin, and text such as CSV, XYZ
    and PTS; also compressed with gzip, xz, bz2 or zstd.

    A channel's SOURCE is count, x, y, z, position, an attribute, or several as in vel=vx,vy,vz.
    REDUCE is mean, sum, min, max, first, last, median, mode, std, or a percentile such as p95.
    """
    start_cuda(device)

    from vdbtool.builder.channel_specs import parse_channels
    from vdbtool.builder.options import BuildOptions
    from vdbtool.builder.selection import selection_of
    from vdbtool.builder.surface_options import parse_radius
    from vdbtool.formats.clouds.options import read_options
    from vdbtool.grid.layout import Codec
    from vdbtool.jobs.build import build_file
    from vdbtool.jobs.destination import Destination, default_output
    from vdbtool.jobs.inputs import Inputs
    from vdbtool.jobs.resources import Resources, parse_limit
    from vdbtool.kernels.device import select
    from vdbtool.progress import WHOLE, Progress

    settings = BuildOptions(
        voxel_size=options.parse_voxel_size(voxel_size),
        resolution=resolution,
        points_per_voxel=points_per_voxel,
        origin=options.parse_triple(origin, "--origin"),
        type=type,
        encoding=encoding,
        channels=parse_channels(channel or ()),
        sort=sort,
        sort_threshold=sort_threshold,
        name=name,
        thin=thin,
        radius=parse_radius(radius),
        half_width=half_width,
        from_normals=from_normals,
        free_space=free_space,
        max_range=max_range,
    )
    resources = Resources(parse_limit(memory_limit), workers, scheduler, device)
    reading = read_options(columns, text_encoding, no_comments, include)
    files = Inputs(inputs, reading, selection_of(where, crop, transform, poses, text_encoding))
    if each:
        from vdbtool.jobs.each import build_each, destinations_for

        backend, like = select(device), Destination("-", Codec[codec.upper()], checksum, temp_dir)
        destinations = destinations_for(files.paths, output or ".", like)
        with build_each(files, settings, destinations, backend, resources) as outcomes:
            summary = verbose or voxel_size is None
            return _report_each(outcomes, len(destinations), backend.name, json, summary)
    path = output or default_output(inputs[0])
    console.check_binary_output(path, [*files.paths, *filter(None, (poses, transform))])
    destination = Destination(path, Codec[codec.upper()], checksum, temp_dir)
    backend = select(device)
    with ExitStack() as bars:
        if not files.rereadable:  # how much a pipe will bring is not known
            files.progress = bars.enter_context(console.progress("reading", None))
        progress = Progress(bars.enter_context(console.progress("building", WHOLE, "%")))
        report, seconds = build_file(files, settings, destination, backend, resources, progress)
    for header in files.headers if verbose else ():
        count = "" if header.points is None else f", {counted(header.points, 'point')}"
        console.log.info(f"read {header.name}: {header.format}{count}")
    summary = not is_stdout(path) or voxel_size is None
    print_report(report, seconds, path, backend.name, json=json, summary=summary, verbose=verbose)


def _report_each(
    outcomes: Iterator["Outcome"], count: int, device: str, json: bool, summary: bool
) -> None:
    failed = 0
    with console.progress("building", count, " files") as advance:
        for outcome in outcomes:
            print_outcome(outcome, device, json=json, summary=summary)
            failed += outcome.report is None
            advance(1)
    if failed:
        console.log.error("%s", f"{failed:,} of {counted(count, 'file')} could not be built")
        raise typer.Exit(1)
    if not json:
        console.log.info("%s", f"built {counted(count, 'grid')}")
