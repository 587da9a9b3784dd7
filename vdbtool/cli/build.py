"""``vdbtool build``"""

import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from vdbtool.cli import console, options
from vdbtool.cli.options import argument, option
from vdbtool.kernels.driver import start_cuda
from vdbtool.output import is_stdout
from vdbtool.wording import byte_size, counted

if TYPE_CHECKING:
    from vdbtool.jobs.report import BuildReport


def command(
    inputs: list[str] = argument("INPUT...", "Point files, folders, or - for stdin."),
    output: str | None = option("-o --output OUT", "A .nvdb file, or -.  [default: INPUT.nvdb]"),
    voxel_size: str | None = option(
        "-s --voxel-size S", "One number, or SX,SY,SZ.  [default: from the points' spacing]"
    ),
    resolution: int | None = option("--resolution N", "Make the longest side N voxels long."),
    points_per_voxel: int | None = option("--points-per-voxel N", "At most N places in any voxel."),
    origin: str = option("--origin X,Y,Z", "The centre of voxel 0,0,0.", "0,0,0"),
    type: str = option("--type auto|points|index|float", "Keep points, or only voxels.", "auto"),
    encoding: str = option(
        "--encoding auto|id|world64|world32|grid64|grid32|voxel32|voxel16|voxel8",
        "How a point grid stores positions. auto loses nothing.",
        "auto",
    ),
    channel: list[str] | None = option(
        "--channel [NAME=]SOURCE[:REDUCE[:DTYPE]]",
        "A value for each voxel, such as count, color or top=z:max. Repeatable.",
    ),
    sort: str = option("--sort auto|per-tile|segmented", "The result is the same.", "auto"),
    sort_threshold: int | None = option("--sort-threshold TILES", "auto is segmented from here."),
    name: str | None = option("--name NAME", "The grid's name."),
    columns: str | None = options.COLUMNS,
    text_encoding: str | None = options.TEXT_ENCODING,
    no_comments: bool = options.NO_COMMENTS,
    include: list[str] | None = option("--include GLOB", "Which files of a folder. Repeatable."),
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
    """
    start_cuda(device)

    from vdbtool.builder.channel_specs import parse_channels
    from vdbtool.builder.options import BuildOptions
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
    )
    resources = Resources(parse_limit(memory_limit), workers, scheduler, device)
    files = Inputs(inputs, read_options(columns, text_encoding, no_comments, include))
    path = output or default_output(inputs[0])
    console.check_binary_output(path, files.paths)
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


def print_report(
    report: "BuildReport",
    seconds: dict[str, float],
    path: str,
    device: str,
    *,
    json: bool,
    summary: bool,
    verbose: bool,
) -> None:
    if json:
        stream = sys.stderr if is_stdout(path) else sys.stdout
        console.print_json(_as_json(report, device, seconds), stream)
    elif summary or verbose:
        console.log.info(_summary(report, "stdout" if path == "-" else path))
    if verbose:
        sorting = ": ".join(report.sort) if report.sort else "none was needed"
        console.log.info(f"device: {device}; sort: {sorting}")
        if report.runs:
            console.log.info(f"in parts: {report.runs:,} runs, cut into {report.parts:,} parts")
        for stage, taken in {**seconds, "total": sum(seconds.values())}.items():
            console.log.info(f"  {stage:<9}{1000 * taken:10,.1f} ms")


def _summary(report: "BuildReport", path: str) -> str:
    from vdbtool.grid.transform import size_text

    (nodes, voxels, _), known = report.totals, report.totals.known_points
    points = "" if known is None else f"{known:,} points in "
    return (
        f"{path}: {report.grid_type.name.lower()} grid, {byte_size(report.grid_bytes)}; "
        f"{points}{voxels:,} voxels of size {size_text(report.voxel_size)}; "
        f"{nodes.upper:,} / {nodes.lower:,} / {nodes.leaf:,} nodes"
    )


def _as_json(report: "BuildReport", device: str, seconds: dict[str, float]) -> dict[str, Any]:
    return {
        "type": report.grid_type.name.lower(),
        "points": report.totals.known_points,
        "dropped": report.dropped,
        "voxel_size": report.voxel_size,
        "active_voxels": report.totals.voxels,
        "nodes": report.totals.nodes._asdict(),
        "bytes": report.grid_bytes,
        "device": device,
        "sort": report.sort and report.sort.strategy,
        "workers": report.workers,
        "runs": report.runs,
        "parts": report.parts,
        "seconds": seconds,
    }
