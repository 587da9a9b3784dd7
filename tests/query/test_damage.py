"""Whatever is done to a grid's bytes, every reader answers or raises ``VdbtoolError``."""

import io
import json
import tracemalloc
import warnings
from contextlib import suppress

import numpy as np
import pytest

from tests.grids import copied, grid_stats, own, placed, points_of, probe, references, walk_of
from vdbtool.cli.app import run
from vdbtool.cli.report import grid_report
from vdbtool.errors import VdbtoolError
from vdbtool.formats.nvdb.reader import parse_grids
from vdbtool.formats.nvdb.writer import write_grid
from vdbtool.grid.access import LEVELS, Depth, SlotKind
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import BLIND_RECORD, HEADER, TREE_TYPES, Codec, offset_of
from vdbtool.grid.values import places_of, slot_offsets
from vdbtool.kernels.device import CPU
from vdbtool.query.listing import list_active_tiles, list_nodes
from vdbtool.query.nearest import NearestFinder
from vdbtool.query.probe import Prober
from vdbtool.query.raycast import Raycaster
from vdbtool.query.validate import validate

KINDS = ["points", "index", "float", "fog"]


def child_slots(walk, depth):
    """Where the offsets of a level's nodes are kept."""
    return slot_offsets(walk.grid, places_of(walk.slots(Depth(depth + 1), SlotKind.CHILD)))


def sore_spots(grid):
    """Groups of byte offsets, of the words that say where things are and how many."""
    walk, records = walk_of(grid), int(grid.header["blind_offset"])
    leaves, lowers = (walk.nodes(depth).offsets for depth in (Depth.LEAF, Depth.LOWER))
    spots = [
        np.r_[16:40:4, 296 : HEADER.itemsize : 4],
        np.arange(offset_of(HEADER, "grid_class"), HEADER.itemsize, 4),
        np.arange(grid.start("root"), grid.start("upper"), 4),
        *(child_slots(walk, depth) for depth in (Depth.LOWER, Depth.LEAF)),
        np.add.outer(leaves, np.r_[12:20:4, 80:104:4]).ravel(),
        np.add.outer(lowers, np.arange(0, 1056, 8)).ravel(),
    ]
    for number, array in enumerate(grid.records):
        spots.append(np.r_[records + number * BLIND_RECORD.itemsize + np.r_[0:36:4], array.offset])
    return spots


def damaged(grid, count):
    random, spots = np.random.default_rng(9), sore_spots(grid)
    for _ in range(count):
        data = grid.data.copy()
        for _ in range(random.integers(1, 3)):
            at = min(random.choice(spots[random.integers(len(spots))]), len(data) - 8)
            word = data[at : at + 8].view("<u8")
            choices = [0, 2**64 - 1, 2**63, 2**31, len(data), int(random.integers(2**63))]
            choices += [int(word[0]) ^ 1 << int(bit) for bit in random.integers(0, 34, 8)]
            word[0] = choices[random.integers(len(choices))]
        yield data


def positions_in(grid):
    walk = walk_of(grid)
    return np.concatenate([walk.nodes(depth).origins[:40] + 3 for depth in LEVELS])


def stats_and_report(grid):
    stats = grid_stats(grid)
    return json.dumps(stats), grid_report(stats | {"codec": "none"}, bars=True)


HOST_READERS = (
    stats_and_report,
    validate,
    lambda grid: [*list_nodes(walk_of(grid), Depth.ROOT), *list_active_tiles(walk_of(grid))],
    points_of,
)


def refusals(readers, make_grid):
    """How many of the readers raise our error. Any other exception, or a warning, escapes."""
    answered = 0
    with warnings.catch_warnings(action="error"):
        for reader in readers:
            with suppress(VdbtoolError):
                reader(make_grid())
                answered += 1
    return len(readers) - answered


def probers(backend, ijk):
    return (
        lambda grid: Prober(grid, backend, cache="all", world=True).answer(ijk, CPU),
        lambda grid: Prober(grid, backend, sample="linear", border="clamp").answer(ijk + 0.3, CPU),
        lambda grid: Raycaster(grid, backend).cast(ijk + 9.3, [-1, -1, -1], CPU),
        lambda grid: NearestFinder(grid, backend).answer(ijk + 9.3, CPU),
    )


@pytest.mark.parametrize("kind", KINDS)
def test_reading_on_the_host_takes_little_memory(kind):
    tracemalloc.start()
    try:
        refused = [
            refusals(HOST_READERS, lambda d=d: GridBuffer(d)) for d in damaged(own(kind), 60)
        ]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6
    assert max(refused) == len(HOST_READERS) > min(refused)


@pytest.mark.parametrize("kind", [*KINDS, "fpn", "vec3f"])
def test_probing(request, backend, kind):
    if kind in KINDS:
        grid = own(kind)
    else:
        grids = references(request.getfixturevalue("shared"))
        grid = next(g for g, _ in grids if g.source.endswith(f"{kind}.nvdb"))
    readers = probers(backend, positions_in(grid))
    refused = [refusals(readers, lambda d=d: GridBuffer(d)) for d in damaged(grid, 60)]
    assert {0, len(readers)} <= set(refused)


@pytest.mark.parametrize("kind", KINDS)
def test_what_validate_passes_can_be_read(kind):
    readers = (
        *HOST_READERS[: None if kind == "points" else -1],
        *probers(CPU, positions_in(own(kind))),
    )
    passed = [
        d for d in damaged(own(kind), 120) if not refusals([validate], lambda d=d: GridBuffer(d))
    ]
    assert 0 < len(passed) < 60
    assert not any(refusals(readers, lambda d=d: GridBuffer(d)) for d in passed)


@pytest.mark.parametrize("kind", KINDS)
def test_every_command_answers_or_exits_with_1(kind, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VDBTOOL_DEVICE", "cpu")
    commands = (
        "stats a.nvdb",
        "validate a.nvdb",
        "probe a.nvdb 40,48,56 60,60,60 --sample linear",
        "export a.nvdb -o a.npz",
        "render a.nvdb -o a.png --size 64x48",
        "slice a.nvdb -o a.png",
        "bench access a.nvdb --lookups 50 --pattern random --cache all",
    )
    codes = set()
    for data in (own(kind).data, *damaged(own(kind), 3)):
        data.tofile("a.nvdb")
        codes |= {run(command.split()) for command in commands}
    assert codes == {0, 1}
    assert all(line.startswith("vdbtool: ") for line in capsys.readouterr().err.splitlines())


def test_a_grid_that_claims_another_type(backend):
    readers = (*probers(backend, positions_in(own("index"))), *HOST_READERS)
    for grid_type in TREE_TYPES:
        grid = copied(own("index"))
        grid.header["grid_type"] = grid_type
        refused = refusals(readers, lambda grid=grid: GridBuffer(grid.data))
        assert refused > (grid_type != own("index").grid_type)  # it holds no points in any case


@pytest.mark.parametrize("depth", [Depth.LOWER, Depth.LEAF])
@pytest.mark.parametrize("change", [8, -(2**40), 2**40, 2**63])
@pytest.mark.parametrize("sample", [None, "linear"])
def test_a_stray_child_is_an_error_and_never_followed(backend, depth, change, sample):
    grid = copied(own("index"))
    walk = walk_of(grid)
    at, ijk = child_slots(walk, depth)[0], walk.nodes(depth).origins[:1]
    grid.data[at : at + 8].view("<u8")[:] += np.uint64(change % 2**64)
    with pytest.raises(VdbtoolError, match="a child's offset does not lead to a node"):
        probe(placed(grid, backend), ijk, sample=sample)


@pytest.mark.parametrize("sample", [None, "linear"])
def test_an_index_past_a_channel_is_an_error(backend, sample):
    grid = copied(own("index"))
    ijk = next(walk_of(grid).voxels()).ijk[:1]
    grid.nodes("leaf")["first"][0] = grid.channels[0].length
    with pytest.raises(VdbtoolError, match=r"refers past the \d+ rows of 'count'"):
        probe(placed(grid, backend), ijk, sample=sample)


@pytest.mark.parametrize("codec", Codec)
def test_a_damaged_or_truncated_file(codec):
    file, random = io.BytesIO(), np.random.default_rng(10)
    write_grid(file, own("index"), codec=codec, checksum=True)
    whole = np.frombuffer(file.getvalue(), np.uint8)
    readers = [lambda content: [validate(grid.open()) for grid in parse_grids(content, "a.nvdb")]]
    assert refusals(readers, lambda: whole) == 0
    for length in (*range(0, 260, 13), *random.integers(260, len(whole), 10)):
        assert refusals(readers, lambda n=length: whole[:n]) == 1
    refused = []
    for at in (
        *range(32),
        *range(150, 156),
        *range(192, 230),
        *random.integers(230, len(whole), 10),
    ):
        content = whole.copy()
        content[at] ^= 1 << int(random.integers(8))
        refused.append(refusals(readers, lambda c=content: c))
    assert sum(refused) > len(refused) / 2
