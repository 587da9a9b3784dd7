"""``vdbtool bench build``"""

from collections.abc import Iterator

from vdbtool.cli import options
from vdbtool.cli.options import argument, flag, option
from vdbtool.cli.table import Headings, Row, print_rows
from vdbtool.errors import UsageError

_HEADINGS: Headings = {
    "workload": "<13",
    "case": "<16",
    "ms": ">8.2f",
    "Mpoints/s": (">9,.0f", lambda row: row["points_per_second"] / 1e6),
    "floor": (">6.2f", lambda row: row["floor_ms"]),
    "unique": (">7.2f", lambda row: row["unique_ms"]),
    "NanoVDB*": (">8.2f", lambda row: row["nanovdb_ms"]),
    "peak MB": (">7,.0f", lambda row: row["peak_bytes"] / 1e6),
    "B/point": (">7.1f", lambda row: row["scratch_bytes_per_point"]),
    "ms by stage": ("<1", lambda r: " ".join(f"{s} {t:.2f}" for s, t in r["stages_ms"].items())),
}


def command(
    clouds: list[str] | None = argument("[CLOUD]...", "Your own point files."),
    dragon: str | None = options.DRAGON,
    voxel_size: float | None = option("-s --voxel-size S", "For your own files."),
    workload: list[str] | None = options.WORKLOADS,
    case: list[str] | None = option(
        "--case NAME",
        "index[-shuffled|-scanned|-sorted], points, top, or count, channels or features[-crowded].",
    ),
    scaling: bool = flag("--scaling", "10 M, 100 M and 1 billion points instead."),
    device: str | None = options.DEVICE,
    json: bool = options.JSON,
    quiet: bool = options.QUIET,
) -> None:
    """Check and time builds of the standard workloads, or of your own clouds.

    \b
    vdbtool bench build samples/terrain.ply -s 0.5
    vdbtool bench build --dragon dragon_recon
    """
    from vdbtool.bench.build import BuildBench
    from vdbtool.bench.shapes import SHAPES
    from vdbtool.bench.workloads import RECORDED_CARD, WORKLOADS
    from vdbtool.kernels.device import select

    if not (dragon or ((clouds or workload) and not scaling)):
        raise UsageError("give a point file, or the Stanford dragon's folder with --dragon")
    backend = select(device)

    def rows() -> Iterator[Row]:
        for path in clouds or ():
            yield from bench.file(path, voxel_size)
        for name in workload or (() if clouds or scaling else (*WORKLOADS, *SHAPES)):
            yield from bench.workload(name, dragon)
        if scaling and dragon:
            yield from bench.scaling(dragon)

    with backend.active():
        bench = BuildBench(backend, case or ())
        title = (
            f"{bench.hardware}. Times in ms. unique: of packed keys, with no tree.\n"
            f"floor: input and output at the {bench.bandwidth / 1e9:,.0f} GB/s of a copy.\n"
            f"B/point: peak memory beyond input and output. *Recorded on an {RECORDED_CARD}."
        )
        print_rows(rows(), _HEADINGS, json, title)
