"""Time whole commands, process start included, with warm file and kernel caches.

Each command is first run once to warm them, and what that run gives is checked.
"""

import json
import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from vdbtool.arrays import Array, to_host
from vdbtool.bench import workloads
from vdbtool.bench.processes import VDBTOOL, Runner
from vdbtool.bench.road import RoadSurvey
from vdbtool.bench.timing import Row, expect, expect_rows, median_ms
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU, select
from vdbtool.kernels.walk import Walk
from vdbtool.render.frame import RenderOptions
from vdbtool.render.picture import render
from vdbtool.threads import blocks
from vdbtool.wording import byte_size

Baseline = tuple[str, float] | None  #: what a time is held against, and its seconds
_SMALL_POINTS, _THINNED_POINTS = 100_000, 10**7
_SURVEY_VOXEL, _THINNING_VOXEL = 0.1, 0.5


def measure_commands(
    backend: Backend, points: int, folder: Path, dragon_dir: str | None, runs: int = 5
) -> Iterator[Row]:
    """Rows of case, points, seconds, baseline and baseline_seconds. Files go in ``folder``.

    Where ``backend`` is the GPU that ``auto`` takes, each command is left to choose for itself.
    """
    device = "auto" if backend.is_gpu and backend is select("auto") else backend.name
    runner, grid = Runner(runs, {"VDBTOOL_DEVICE": device}), folder / "grid.nvdb"
    yield from _measure_ply_builds(runner, backend, points, grid, dragon_dir)
    yield from _measure_starts(runner, grid)
    survey = RoadSurvey(points * 3 // 10, points // 2, backend)
    yield from _measure_las_builds(runner, survey, grid)
    yield from _measure_grid_commands(runner, survey, grid)
    thinned = min(points, _THINNED_POINTS)
    yield _measure_thinning(runner, RoadSurvey(thinned, 5 * thinned, backend), folder)


def timed_row(case: str, points: int | None, seconds: float, baseline: Baseline = None) -> Row:
    """A row of ``bench io``."""
    name, against = baseline or (None, None)
    row = {"case": case, "points": points, "seconds": seconds}
    return row | {"baseline": name, "baseline_seconds": against}


def _measure_ply_builds(
    runner: Runner, backend: Backend, points: int, grid: Path, dragon_dir: str | None
) -> Iterator[Row]:
    if dragon_dir:
        mesh = workloads.read_mesh(workloads.dragon_file(dragon_dir))
        xyz = workloads.surface(points, mesh, backend.xp)
        voxel_size = 2e-4 if points < 10**8 else 1e-4
        few, few_size = workloads.make("dragon-4t", dragon_dir)
    else:
        xyz, voxel_size = workloads.corridor(points, backend.xp), 0.5
        few, few_size = workloads.corridor(min(points, _SMALL_POINTS), np), voxel_size
    cloud = workloads.write_ply(grid.with_name("cloud.ply"), xyz)
    sort = partial(_bare_sort, xyz, voxel_size, backend)
    voxels, what = _count_distinct(sort()), "NumPy quantize, pack, sort"
    bare = None if backend.is_gpu else (what, median_ms(sort, CPU, 3) / 1000)
    del xyz, sort
    backend.release_memory()
    for kind in ("points", "index"):
        seconds, stages = _time_build(runner, cloud, grid, voxel_size, voxels, kind)
        yield timed_row(f"binary PLY to {kind} grid", points, seconds, bare) | stages
    if backend.is_gpu:
        cold = {name: str(grid.with_name(name)) for name in ("VDBTOOL_CACHE_DIR", "CUPY_CACHE_DIR")}
        first = Runner(1, {**runner.environment, **cold, "CUDA_CACHE_DISABLE": "1"})
        seconds, _ = first.once(_build(cloud, grid, voxel_size, "index"), output=grid)
        yield timed_row("the same, compiling its kernels", points, seconds)
    voxels = _count_distinct(_bare_sort(few, few_size, CPU))
    seconds, stages = _time_build(runner, workloads.write_ply(cloud, few), grid, few_size, voxels)
    yield timed_row("small binary PLY to index grid", len(few), seconds) | stages
    if dragon_dir:
        seconds, stages = _time_build(
            runner, workloads.dragon_file(dragon_dir), grid, 1e-4, 380_751
        )
        yield timed_row("ASCII dragon to index grid", len(mesh[0]), seconds) | stages


def _measure_starts(runner: Runner, grid: Path) -> Iterator[Row]:
    """Each run of a command follows one of the baseline, so that both meet the same noise."""
    for arguments in (["--help"], ["stats", grid], ["probe", grid, "0,0,0"]):
        both = ["-c", "import numpy, typer"], [*VDBTOOL, *arguments]
        pairs = [[runner.once(command).seconds for command in both] for _ in range(2 * runner.runs)]
        python, seconds = map(statistics.median, zip(*pairs, strict=True))
        yield timed_row(f"vdbtool {arguments[0]}", None, seconds, ("import numpy, typer", python))


def _measure_las_builds(runner: Runner, survey: RoadSurvey, grid: Path) -> Iterator[Row]:
    voxels = len(survey.voxel_keys(_SURVEY_VOXEL))
    for kind in ("LAS", "LAZ"):
        cloud = survey.write(grid.with_name(f"survey.{kind.lower()}"))
        seconds, stages = _time_build(runner, cloud, grid, _SURVEY_VOXEL, voxels)
        cloud.unlink()
        yield timed_row(f"survey as {kind} to index grid", survey.count, seconds) | stages


def _measure_grid_commands(runner: Runner, survey: RoadSurvey, path: Path) -> Iterator[Row]:
    """``stats``, ``render`` and ``export`` of the survey's grid with three channels."""
    built = survey.grid(_SURVEY_VOXEL)
    built.save(path)
    grid, described = read_grid(path), [built.stats() | {"codec": "none"}]
    stats = [*VDBTOOL, "stats", path, "--json"]
    expect("statistics", json.loads(runner.once(stats).stdout)["grids"], described)
    seconds, _ = runner.median(stats)
    yield timed_row(f"stats of a grid of {byte_size(path.stat().st_size)}", survey.count, seconds)

    def check_picture(output: Path) -> None:
        wanted = render(grid, RenderOptions(), "cpu").convert("RGB")
        expect_rows("pixels", np.asarray(Image.open(output)), np.asarray(wanted))

    def check_grid(output: Path) -> None:
        expect_rows("bytes", read_grid(output).data, grid.data)

    def check_volumes(output: Path) -> None:
        leaves = Walk(grid, CPU).leaves
        for name, rows in {"density": None, **built.channels}.items():
            volume = Walk(read_grid(output, name), CPU)
            expect_rows("leaves", volume.leaves.origins, leaves.origins)
            expect_rows("masks", volume.leaves.masks, leaves.masks)
            values = np.concatenate([cells.value for cells in volume.voxels()])
            wanted = np.ones_like(values) if rows is None else to_host(rows).astype(np.float32)
            expect_rows(name, values, wanted)

    check_rows = partial(survey.check_export, voxel_size=_SURVEY_VOXEL)
    for case, name, check, command in (
        ("render it", "out.png", check_picture, ["render"]),
        ("export it to PLY", "out.ply", check_rows, ["export"]),
        ("export it to LAZ", "out.laz", check_rows, ["export"]),
        ("export it to .vdb", "out.vdb", check_volumes, ["export"]),
        ("export it to .nvdb with zip", "out.nvdb", check_grid, ["export", "--codec", "zip"]),
    ):
        output = path.with_name(name)
        arguments = [*VDBTOOL, *command, path, "-o", output]
        runner.once(arguments)
        check(output)
        seconds, size = runner.median(arguments, output=output).seconds, output.stat().st_size
        output.unlink()
        baseline = None
        if output.suffix == ".ply":
            times = [_write_plainly(output, size) for _ in range(runner.runs)]
            baseline = f"a plain write of {byte_size(size)}", statistics.median(times)
        yield timed_row(case, survey.count, seconds, baseline)


def _measure_thinning(runner: Runner, survey: RoadSurvey, folder: Path) -> Row:
    """LAZ to a point for each voxel, as LAZ. Its memory is that of both commands together."""
    cloud, output = survey.write(folder / "dense.laz"), folder / "thin.laz"
    build = [*VDBTOOL, "build", cloud, "-s", _THINNING_VOXEL, "--channel", "position", "-o", "-"]
    pipeline = build, [*VDBTOOL, "export", "-", "-o", output]
    memory = runner.peak_bytes(*pipeline)
    survey.check_export(output, _THINNING_VOXEL)
    seconds, _ = runner.median(*pipeline, output=output)
    return timed_row("thin LAZ: build | export", survey.count, seconds) | {"host_bytes": memory}


def _build(cloud: Path, grid: Path, voxel_size: float, kind: str) -> list[object]:
    return [*VDBTOOL, "build", cloud, "-o", grid, "-s", voxel_size, "--type", kind, "--json"]


def _time_build(
    runner: Runner, cloud: Path, grid: Path, voxel_size: float, voxels: int, kind: str = "index"
) -> tuple[float, Row]:
    """The median run's seconds, and its ``stages``."""
    command = _build(cloud, grid, voxel_size, kind)
    expect("voxels", json.loads(runner.once(command, output=grid).stdout)["active_voxels"], voxels)
    seconds, report = runner.median(command, output=grid)
    return seconds, {"stages": json.loads(report)["seconds"]}


def _bare_sort(xyz: Array, voxel_size: float, backend: Backend) -> Array:
    ijk = backend.xp.floor(xyz.astype(np.float64) * (1 / voxel_size) + 0.5).astype(np.int64)
    ijk += 1 << 20
    return backend.xp.sort(ijk[:, 0] << 42 | ijk[:, 1] << 21 | ijk[:, 2])


def _count_distinct(ascending: Array) -> int:
    return 1 + int((ascending[1:] != ascending[:-1]).sum())


def _write_plainly(path: Path, size: int) -> float:
    """The seconds that one thread takes to fill a new file from one buffer."""
    buffer = memoryview(bytes(range(256)) * (1 << 15))
    start = time.perf_counter()
    with path.open("wb") as file:
        file.writelines(buffer[: span.stop - span.start] for span in blocks(size, len(buffer)))
    seconds = time.perf_counter() - start
    path.unlink()
    return seconds
