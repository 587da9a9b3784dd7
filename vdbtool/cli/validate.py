"""``vdbtool validate``."""

from vdbtool.cli import console, options
from vdbtool.wording import printable


def command(
    path: str = options.GRID,
    name: str | None = options.GRID_NAME,
    as_json: bool = options.JSON,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Check a grid's structure, counts, boxes and checksum. Exit 1 names the first fault.

    \b
    vdbtool validate knot.nvdb
    """
    from vdbtool.formats.nvdb.reader import open_grids
    from vdbtool.kernels.device import select
    from vdbtool.query.validate import validate

    select(device, small=True)  # the work is on the host, but a wrong device is still an error
    stored = open_grids(path).pick(name)
    for entry in stored:
        grid = entry.open()
        if len(stored) > 1:
            grid.source += f": {entry.name}"
        checksum = validate(grid)
        if as_json:
            console.print_json({"name": grid.name, "valid": True, "checksum": checksum})
        elif not quiet:
            print(f"{printable(grid.name)}: valid (checksum: {checksum})")
