"""What ``build`` and ``merge`` say of their work."""

import sys
from typing import TYPE_CHECKING, Any

from vdbtool.cli import console
from vdbtool.output import is_stdout
from vdbtool.wording import byte_size, counted

if TYPE_CHECKING:
    from vdbtool.jobs.each import Outcome
    from vdbtool.jobs.report import BuildReport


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


def print_outcome(outcome: "Outcome", device: str, *, json: bool, summary: bool) -> None:
    """Of one file among many."""
    if outcome.fault:
        console.log.error("%s", outcome.fault)
    if json:
        line: dict[str, Any] = {"input": outcome.input, "output": outcome.output}
        if outcome.report:
            line |= _as_json(outcome.report, device, outcome.seconds or {})
        else:
            line |= {"output": None, "error": console.with_flags(outcome.fault or "")}
        console.print_json(line)
        sys.stdout.flush()
    elif summary and outcome.report:
        console.log.info("%s", _summary(outcome.report, outcome.output))


def _summary(report: "BuildReport", path: str) -> str:
    from vdbtool.grid.transform import size_text

    nodes, voxels, known = report.totals.nodes, report.totals.voxels, report.totals.known_points
    points = "" if known is None else f"{counted(known, 'point')} in "
    losses = {
        "filtered": report.filtered,
        "thinned": report.totals.thinned,
        "left": report.unusable,
    }
    left_out = "".join(f"; {counted(n, 'point')} {how} out" for how, n in losses.items() if n)
    left_out += f"; {counted(report.cut, 'ray')} cut" if report.cut else ""
    return (
        f"{path}: {report.grid_type.name.lower()} grid, {byte_size(report.grid_bytes)}; "
        f"{points}{voxels:,} voxels of size {size_text(report.voxel_size)}; "
        f"{nodes.upper:,} / {nodes.lower:,} / {nodes.leaf:,} nodes{left_out}"
    )


def _as_json(report: "BuildReport", device: str, seconds: dict[str, float]) -> dict[str, Any]:
    return {
        "type": report.grid_type.name.lower(),
        "points": report.totals.known_points,
        "dropped": report.dropped + report.unusable,
        "filtered": report.filtered,
        "thinned": report.totals.thinned,
        "cut": report.cut,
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
