"""Inspection gives the same answers on both back ends, for sound grids and for damaged ones."""

import json
from functools import partial

import numpy as np
import pytest

import vdbtool
from tests.grids import own, references, save
from tests.query.test_damage import KINDS, damaged
from vdbtool.arrays import to_host
from vdbtool.errors import VdbtoolError
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.device import CPU, select
from vdbtool.kernels.walk import Walk
from vdbtool.ops.pack import pack
from vdbtool.ops.unpack import unpack
from vdbtool.query.listing import list_active_tiles, list_nodes
from vdbtool.query.stats import grid_stats


def listed(rows, walk):
    return [{name: column.tobytes() for name, column in batch.items()} for batch in rows(walk)]


QUESTIONS = (
    lambda walk: json.dumps(grid_stats(walk)),
    lambda walk: to_host(walk.coordinates()).tobytes(),
    partial(listed, list_active_tiles),
    *(partial(listed, partial(list_nodes, depth=d)) for d in (Depth.LEAF, Depth.LOWER, Depth.ROOT)),
)


def answer(question, data, backend):
    try:
        return question(Walk(GridBuffer(data), backend))
    except VdbtoolError:
        return "refused"


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [*KINDS, "NanoVDB's"])
def test_sound_grids(kind, request):
    theirs = kind not in KINDS and references(request.getfixturevalue("shared"))
    for grid in [grid for grid, _ in theirs] if theirs else [own(kind)]:
        for question in QUESTIONS:
            found = answer(question, grid.data, select("cuda"))
            assert found == answer(question, grid.data, CPU) != "refused", grid.source


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_damaged_grids(kind):
    for number, data in enumerate(damaged(own(kind), 60)):
        for question in QUESTIONS:
            assert answer(question, data, select("cuda")) == answer(question, data, CPU), number


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_grid_is_unpacked_and_packed_or_refused(kind, backend):
    def again(walk):
        return pack(unpack(walk.grid, backend), backend).counts

    with np.errstate(all="ignore"):
        found = [answer(again, data, backend) for data in damaged(own(kind), 60)]
    assert "refused" in found and own(kind).counts in found


def test_the_command_prints_the_same_and_starts_cuda_only_if_asked(cli, tmp_path, device):
    path = save(own("index"), tmp_path / "grid.nvdb")
    env = {"PYTHONPROFILEIMPORTTIME": "1", "VDBTOOL_DEVICE": "auto"}
    auto, asked = (
        cli("stats", path, "--json", *more, env=env) for more in ([], ["--device", device])
    )
    assert json.loads(asked.stdout)["grids"] == [vdbtool.load(path).stats() | {"codec": "none"}]
    assert auto.stdout == asked.stdout
    assert (b"cupy" in auto.stderr, b"cupy" in asked.stderr) == (False, device == "cuda")
