"""That the benchmarks run, report what they should, and check first. No time is asserted."""

import json

import numpy as np
import pytest
from plyfile import PlyData

from tests.helpers import scattered, stand_in
from vdbtool import VdbtoolError
from vdbtool.arrays import to_host
from vdbtool.bench import build as bench
from vdbtool.bench import sort
from vdbtool.bench.processes import Runner
from vdbtool.bench.questions import measure_questions
from vdbtool.bench.road import RoadSurvey
from vdbtool.bench.shapes import ORDERS, SHAPES, reordered
from vdbtool.builder.build import build_grid
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.options import BuildOptions
from vdbtool.jobs.export import ExportOptions, export
from vdbtool.kernels.device import CPU


def rows(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_build_takes_a_cloud_of_the_user(cli, samples):
    cases = "--case", "points", "--case", "channels-crowded", "--case", "features"
    found = rows(cli("bench", "build", samples / "knot.ply", "-s", 0.02, *cases, "--json"))
    assert [(row["case"], row["points"]) for row in found] == [(c, 36_750) for c in cases[1::2]]
    assert {"ms", "floor_ms", "unique_ms", "peak_bytes", "hardware"} <= set(found[0])
    assert "sort" in found[0]["stages_ms"]


def test_build_shows_nanovdb_as_recorded(cli, shared):
    options = "--dragon", shared / "dragon", "--workload", "dragon-4t", "--case", "index"
    table = cli("bench", "build", *options).stdout.decode()
    assert "Recorded on an NVIDIA H100" in table and " 0.69 " in table.splitlines()[-1]


@pytest.mark.parametrize("name", SHAPES)
def test_each_order_has_the_same_points(backend, name):
    make, _, voxel_size = SHAPES[name]
    xyz = make(5000, backend.xp)
    orders = [to_host(reordered(xyz, order, 20 * voxel_size, backend)) for order in ORDERS]
    assert len({points.tobytes() for points in orders}) == len(ORDERS)
    assert len({np.unique(points, axis=0).tobytes() for points in [*orders, to_host(xyz)]}) == 1


def test_build_times_a_shape_in_another_order(cli):
    options = "--workload", "sweep-120k", "--case", "index-sorted", "--case", "top"
    ordered, top = rows(cli("bench", "build", *options, "--json"))
    assert ordered["active_voxels"] == top["active_voxels"] and top["points"] == 120_000


@pytest.mark.parametrize("fault", ["count", "voxel", "order", "position"])
def test_a_wrong_build_is_not_timed(fault):
    cloud = PointCloud(scattered(500))
    built = build_grid(cloud, BuildOptions(0.5), CPU)
    keys, counts = bench.packed_keys(cloud.xyz, 0.5, CPU), None
    bench.check_build(built, cloud, keys, CPU, counts)
    positions = built.grid.rows(built.grid.arrays[0])
    if fault == "count":
        counts = (8, 8, 8, 8)
    elif fault == "voxel":
        keys[3] = keys.max() + 1
    elif fault == "order":
        positions[:] = cloud.xyz
    else:
        positions[0] = np.nextafter(positions[0], 0)
    with pytest.raises(VdbtoolError, match="a wrong result"):
        bench.check_build(built, cloud, keys, CPU, counts)


def test_sort_compares_the_strategies(cli):
    found = rows(cli("bench", "sort", "--points", 500, "--tiles", 1, "--tiles", 3, "--json"))
    assert [(row["tiles"], row["auto"]) for row in found] == [(1, "per-tile"), (3, "segmented")] * 2


def test_a_wrong_sort_is_not_timed():
    idle = stand_in(CPU, "sort", sort_pairs=lambda keys, *_: (keys, np.arange(len(keys))))
    with pytest.raises(VdbtoolError, match="sort is wrong"):
        list(sort.measure_sorts(idle, [500], [1]))


def test_io_times_whole_commands(cli, tmp_path):
    options = "--points", 1000, "--runs", 1, "--folder", "."
    found = rows(cli("bench", "io", "--part", "commands", *options, "--json"))
    firsts = "binary binary small vdbtool vdbtool vdbtool survey survey stats render"
    assert [row["case"].split()[0] for row in found] == [*firsts.split(), *["export"] * 4, "thin"]
    assert all(row["baseline"] for row in found[:2] + found[3:6])
    assert found[10]["baseline"].startswith("a plain write") and "read" in found[7]["stages"]
    assert found[-1]["host_bytes"] > 2 * 10**7 and not [*tmp_path.iterdir()]


@pytest.mark.parametrize("field", ["i", "z", "count"])
def test_a_wrong_export_is_not_timed(backend, tmp_path, field):
    survey, path = RoadSurvey(300, 500, backend), tmp_path / "a.ply"
    export(survey.grid(0.1)._buffer, path, ExportOptions("ply"), backend, lambda _: None)
    survey.check_export(path, 0.1)
    ply = PlyData.read(path, mmap=False)
    ply["vertex"].data[field][7] += 1
    ply.write(path)
    with pytest.raises(VdbtoolError, match="a wrong result"):
        survey.check_export(path, 0.1)


def test_a_pipeline_that_fails_is_not_timed():
    endless, failing = ["-c", "while True: print('y' * 99)"], ["-c", "exit('no good')"]
    with pytest.raises(VdbtoolError, match="no good"):
        Runner(1, {}).median(endless, failing)


def test_io_builds_a_survey_in_parts(cli, tmp_path):
    options = "--points", 200_000, "--memory-limit", "8MB", "--folder", "."
    *baselines, index, points = rows(cli("bench", "io", "--part", "survey", *options, "--json"))
    assert [row["baseline"] for row in baselines] == [None] * 3
    assert index["runs"] > 1 and points["grid_bytes"] > index["grid_bytes"] + 200_000 * 12
    assert index["host_bytes"] > 10**7 and not [*tmp_path.iterdir()]


def test_questions_are_checked_and_timed(backend, shared):
    voxels, stats = measure_questions("dragon-4t", shared / "dragon", backend)
    assert (voxels["case"], stats["case"], stats["voxels"]) == ("voxels", "stats", 68_547)


def test_choose_checks_and_times_each_case(cli_here, monkeypatch):
    from vdbtool.bench import workloads

    monkeypatch.setitem(workloads.WORKLOADS, "corridor-50m", workloads.Workload(50, 20.0, (), ()))
    done = cli_here("bench", "choose", "--files", 0, "--json")
    cases = [json.loads(line)["case"] for line in done.stdout.splitlines()]
    assert cases == ["as it is", "where", "pose", "pose and where"]


def test_ops_checks_each_result_against_nanovdbs_counts(cli_here, shared, monkeypatch):
    from vdbtool.bench import operations

    monkeypatch.setattr(operations, "median_ms", lambda *_: 1.0)
    arguments = "bench", "ops", "--dragon", shared / "dragon", "--json"
    rows = [*map(json.loads, cli_here(*arguments).stdout.splitlines())]
    assert {row["case"] for row in rows} == {*operations.KNOWN["dragon-4t"], "erode 6", "label"}
    monkeypatch.setitem(operations.KNOWN["dragon-4t"], "dilate 6", operations.Known(1_761, 5))
    assert b"a wrong result is not timed" in cli_here(*arguments).stderr
