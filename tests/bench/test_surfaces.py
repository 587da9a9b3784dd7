"""That ``bench surfaces`` checks before it times. No time is asserted."""

import json
import os

import numpy as np
import pytest

import vdbtool
from vdbtool.bench import surfaces, workloads
from vdbtool.bench.surfaces import SurfaceCase


@pytest.fixture
def bench(cli_here, monkeypatch):
    """Runs it on two points, each with 485 voxels within 5 of it."""
    monkeypatch.setattr(workloads, "make", lambda *_: (np.float32([[0, 0, 0], [20, 0, 0]]), 1))
    monkeypatch.setattr(surfaces, "median_ms", lambda *_: 1.0)

    def run(*options, voxels=970):
        monkeypatch.setattr(surfaces, "CASES", {"two": SurfaceCase("", 1.0, 2, voxels, True)})
        return cli_here("bench", "surfaces", "--json", *options)

    return run


def test_commands_are_timed_beside_vdb_tool(bench, tmp_path, monkeypatch):
    (tmp_path / "vdb_tool").write_text(f'#!/bin/sh\necho "$3" >> {tmp_path}/asked\n')
    (tmp_path / "vdb_tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    level_set, mesh = map(json.loads, bench().stdout.splitlines())
    assert (level_set["count"], mesh["case"]) == (970, "mesh")
    assert mesh["seconds"] > 0 and mesh["openvdb_seconds"] > 0
    assert (tmp_path / "asked").read_text().split() == ["-points2ls", "-ls2mesh"]


def test_a_wrong_count_is_not_timed(bench):
    assert b"active voxels 970, not within 0.1% of 972" in bench("--runs", 0, voxels=972).stderr


def test_an_open_mesh_is_not_timed(bench, monkeypatch):
    whole = vdbtool.Grid.mesh
    monkeypatch.setattr(
        vdbtool.Grid, "mesh", lambda g: whole(g)._replace(triangles=whole(g).triangles[1:])
    )
    assert b"not timed: edges that lack a second triangle" in bench("--runs", 0).stderr
