"""That ``bench rays`` checks before it times. No time is asserted."""

import importlib.util
import json
from dataclasses import replace

import numpy as np
import pytest

import vdbtool
from vdbtool.bench import rays, workloads


@pytest.fixture
def bench(cli_here, monkeypatch):
    floor = np.argwhere(np.ones((120, 120, 1))).astype(np.float32)
    monkeypatch.setattr(workloads, "make", lambda *_: (floor, 1.0))
    monkeypatch.setattr(rays, "_CPU_RAYS", 60)
    monkeypatch.setattr(rays, "median_ms", lambda *_: 1.0)
    return lambda: cli_here("bench", "rays", "--json", "--workload", "corridor-50m")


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


def test_the_rays_are_those_that_nanovdb_was_timed_on(shared):
    spec = importlib.util.spec_from_file_location("recorded", shared / "workloads.py")
    spec.loader.exec_module(recorded := importlib.util.module_from_spec(spec))
    points = workloads.corridor(1000, np)
    assert np.array_equal(workloads.rays(99, points, 0.1, np), recorded.rays(99, points, 0.1))
