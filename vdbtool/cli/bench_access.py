"""``vdbtool bench access``."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Literal, get_args

from vdbtool.cli import console, options
from vdbtool.cli.options import argument, flag, option
from vdbtool.cli.report import columns, share
from vdbtool.cli.table import Row
from vdbtool.errors import UsageError, VdbtoolError, warn

Pattern = StrEnum("Pattern", {n: n for n in "Sequential LeafJump NodeJump Random Stencil".split()})  # type: ignore[misc]
CacheName = StrEnum("CacheName", {mode.upper(): mode for mode in get_args(options.CacheMode)})  # type: ignore[misc]


def command(
    path: str | None = argument("[GRID]", "A .nvdb or .vdb file, or - for stdin."),
    patterns: list[Pattern] | None = option(
        "--pattern", "Only this one. Repeatable.", case_sensitive=False
    ),
    caches: list[CacheName] | None = option("--cache", "Only this mode. Repeatable."),
    miss: Literal["fall-through", "restart"] | None = option(
        "--miss", "Only this way to go on from a leaf miss."
    ),
    lookups: int = option("--lookups", "In each pattern.", 1 << 20, min=1, max=1 << 27),
    per_thread: int = option("--per-thread", "Lookups that share an accessor.", 32, min=1),
    domain: int | None = option(
        "--domain N", "Visit the cube 0..N, not leaf voxels.", min=0, max=2**31 - 2
    ),
    require_leaves: bool = flag("--require-leaves", "Exit 1 if few lookups reach a leaf."),
    dragon: str | None = options.DRAGON,
    workloads: list[str] | None = options.WORKLOADS,
    as_json: bool = options.JSON,
    name: str | None = options.GRID_NAME,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Time the accessor by pattern and cache mode, and show where its lookups ended.

    \b
    vdbtool make sphere --radius 500 -o fog.nvdb && vdbtool bench access fog.nvdb
    """
    from vdbtool.bench import access
    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.kernels.device import select

    if path is None and dragon is None:
        raise UsageError("name a grid, or the dragon's folder with --dragon")
    if workloads and (dragon is None or not set(workloads) <= set(access.RECORDED)):
        raise UsageError(f"--workload needs --dragon, and is one of {', '.join(access.RECORDED)}")
    backend, at_patterns, at_points = select(device), [], []
    with backend.active():
        if path is not None:
            rows = access.measure_patterns(
                read_grid(path, name),
                backend,
                lookups=lookups,
                run=per_thread,
                cube=domain,
                patterns=list(map(str, patterns or Pattern)),
                modes=_modes(caches, miss),
            )
            at_patterns = list(rows)
        if dragon is not None:
            for workload in workloads or access.RECORDED:
                at_points += access.measure_workload(workload, dragon, backend)
    shallow, hardware = access.shallow_patterns(at_patterns), backend.describe()["name"]
    if as_json:
        found = {"patterns": at_patterns, "few_leaves": shallow, "workloads": at_points}
        console.print_json({"device": backend.name, "hardware": hardware, **found})
    else:
        print(f"{backend.name}: {hardware}")
        print(*_pattern_lines(at_patterns, backend.is_gpu), *_point_lines(at_points), sep="\n")
    if shallow:
        cause = (
            f"FEW LOOKUPS REACH A LEAF (under {access.FEW_LEAVES:.0%}) in {', '.join(shallow)}: "
            "those times are of tiles, not of the accessor; leave out --domain to visit leaf voxels"
        )
        if require_leaves:
            raise VdbtoolError(cause)
        warn(cause)


def _modes(caches: list[CacheName] | None, miss: str | None) -> list[Any]:
    """With a leaf cache or none, the two ways to go on are one, and shown once unless asked for."""
    from vdbtool.bench.access import MODES
    from vdbtool.grid.access import Cache

    modes = [(cache, miss == "fall-through") for cache in Cache] if miss else MODES
    return [mode for mode in modes if mode[0].name.lower() in (caches or list(CacheName))]


def _pattern_lines(rows: Sequence[Row], is_gpu: bool) -> list[str]:
    if not rows:
        return []
    ends = [f"at {level}" for level in rows[0]["levels"]]
    table = [["pattern", "cache", "miss", "ms", "ns each", *ends, "hits: leaf", "lower", "upper"]]
    for row in rows:
        shares = (share(part, 1) for key in ("levels", "hit_rates") for part in row[key].values())
        times = f"{row['ms']:.4f}", f"{row['ms'] * 1e6 / row['lookups']:.3f}"
        table.append([row["pattern"], row["cache"], row["miss"], *times, *shares])
    note = "" if is_gpu else "; NumPy keeps no cache, so a pattern has one time for all modes"
    return [f"{rows[0]['lookups']:,} lookups a pattern{note}", *columns(table, text=range(3))]


def _point_lines(rows: Sequence[Row]) -> list[str]:
    from vdbtool.bench.workloads import RECORDED_CARD

    table = [["workload", "case", "points", "ms", "NanoVDB", "target"]]
    for row in rows:
        times = f"{row['ms']:.3f}", f"{row['nanovdb_ms']:g}", f"{row['target_ms']:g}"
        table.append([row["workload"], row["case"], f"{row['points']:,}", *times])
    title = f"a thread for each point; NanoVDB's times and the targets are for an {RECORDED_CARD}"
    return [title, *columns(table, text=range(2))] if rows else []
