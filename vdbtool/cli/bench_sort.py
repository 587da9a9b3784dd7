"""``vdbtool bench sort``"""

from vdbtool.cli import options
from vdbtool.cli.options import option
from vdbtool.cli.table import Headings, print_rows

_HEADINGS: Headings = {
    "points": ">10,",
    "spread": "<6",
    "tiles": ">5,",
    "per-tile": (">9.3f", lambda row: row["ms"]["per-tile"]),
    "segmented": (">9.3f", lambda row: row["ms"]["segmented"]),
    "auto": (">9.3f", lambda row: row["ms"]["auto"]),
    "auto/best": (">9.2f", lambda row: row["auto_over_best"]),
    "auto chose": ("<1", lambda row: row["auto"]),
}


def command(
    points: list[int] | None = option("--points N", "Repeatable.  [default: 100 k and 10 M]"),
    tiles: list[int] | None = option("--tiles N", "Repeatable.  [default: 1 to 6,000]"),
    device: str | None = options.DEVICE,
    json: bool = options.JSON,
    quiet: bool = options.QUIET,
) -> None:
    """Time the per-tile, segmented and automatic sorts as tiles multiply."""
    from vdbtool.bench.sort import POINTS, TILES, measure_sorts
    from vdbtool.kernels.device import select

    backend = select(device)
    with backend.active():
        rows = measure_sorts(backend, points or POINTS, tiles or TILES)
        print_rows(rows, _HEADINGS, json, f"{backend.describe()['name']}. The sort alone, in ms.")
