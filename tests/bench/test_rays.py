"""That ``bench rays`` checks before it times. No time is asserted."""

import importlib.util
import json
from dataclasses import replace

import numpy as np
import pytest

import vdbtool
from vdbtool.bench import free_space, nearest, rays, workloads


@pytest.fixture
def bench(cli_here, monkeypatch):
    floor = np.argwhere(np.ones((120, 120, 1))).astype(np.float32)
    monkeypatch.setattr(workloads, "make", lambda *_: (floor, 1.0))
    monkeypatch.setattr(rays, "_CPU_RAYS", 60)
    monkeypatch.setattr(nearest, "_CPU_POSITIONS", 60)
    monkeypatch.setattr(free_space, "_RAYS", 640)
    for module in (rays, nearest, free_space):
        monkeypatch.setattr(module, "median_ms", lambda work, _: work() and 1.0)
    return lambda name="corridor-50m": cli_here("bench", "rays", "--json", "--workload", name)


def test_a_row(bench):
    row = json.loads(bench().stdout)
    assert (row["case"], row["count"], row["nanovdb_ms"]) == ("raycast", 60, None)


@pytest.mark.parametrize("wrong", [lambda ijk: ijk + 1, lambda ijk: np.where(ijk < 0, 5, ijk)])
def test_a_wrong_hit_or_miss_is_not_timed(bench, monkeypatch, wrong):
    right = vdbtool.Grid.raycast
    monkeypatch.setattr(
        vdbtool.Grid, "raycast", lambda *a: replace(right(*a), ijk=wrong(right(*a).ijk))
    )
    assert b"a wrong result is not timed" in bench().stderr


@pytest.mark.parametrize(("name", "count"), [("surface-10m", 3), ("sweep-120k", 2)])
def test_nearest_voxels_and_free_space(bench, monkeypatch, name, count):
    assert len(bench(name).stdout.splitlines()) == count
    ask, build = vdbtool.Grid.nearest, vdbtool.build
    monkeypatch.setattr(vdbtool.Grid, "nearest", lambda grid, at: ask(grid, at - 1))
    monkeypatch.setattr(vdbtool, "build", lambda xyz, *a, **k: build(xyz * 0.99, *a, **k))
    assert b"a wrong result is not timed" in bench(name).stderr


def test_the_rays_are_those_that_nanovdb_was_timed_on(shared):
    spec = importlib.util.spec_from_file_location("recorded", shared / "workloads.py")
    spec.loader.exec_module(recorded := importlib.util.module_from_spec(spec))
    points = workloads.corridor(1000, np)
    assert np.array_equal(workloads.rays(99, points, 0.1, np), recorded.rays(99, points, 0.1))
