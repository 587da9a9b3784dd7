"""``vdbtool mesh``."""

import sys

from vdbtool.cli import console, options
from vdbtool.cli.options import flag, option
from vdbtool.output import is_stdout


def command(
    path: str = options.GRID,
    output: str = option(
        "-o --output OUT", "Its ending gives the format; - is PLY on stdout.", "-"
    ),
    iso: float | None = option(
        "--iso V", "The value at the surface.  [default: 0 in a level set, else half way up]"
    ),
    channel: list[str] | None = option(
        "--channel NAME", "Put this on the vertices, besides any colours. Repeatable."
    ),
    recenter: bool = flag("--recenter", "Move the middle of the grid to 0,0,0."),
    up: str = option("--up y|z", "y turns x,y,z to x,z,-y, as viewers of GLB have it.", "z"),
    format: str | None = option("--format ply|obj|stl|glb", "The format."),
    as_json: bool = options.JSON,
    grid: str | None = options.GRID_NAME,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Write the surface of a level set, of fog or of the active voxels as triangles.

    \b
    vdbtool build samples/knot.ply --type level-set -o - | vdbtool mesh - -o knot.glb
    """
    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.jobs.mesh import MeshOptions, mesh_format, write_mesh
    from vdbtool.kernels.device import select

    chosen = MeshOptions(mesh_format(output, format), iso, channel or (), recenter, up)
    select(device, small=True)  # a wrong device is refused before any input is awaited
    console.check_binary_output(output, [path])
    report = write_mesh(read_grid(path, grid), output, chosen, device)
    if as_json:
        console.print_json(report, sys.stderr if is_stdout(output) else sys.stdout)
    elif not is_stdout(output):
        where = "of the active voxels" if report["iso"] is None else f"at {report['iso']:g}"
        sizes = f"{report['vertices']:,} vertices and {report['triangles']:,} triangles"
        console.log.info("%s", f"{output}: the surface {where}; {sizes}")
