"""Sound grids pass, and each check is seen to fire."""

import io
from contextlib import nullcontext
from operator import setitem

import numpy as np
import pytest

from tests.grids import build, cloud, copied, own, references
from vdbtool.errors import VdbtoolError
from vdbtool.formats.nvdb.reader import parse_grids, read_grid
from vdbtool.formats.nvdb.writer import write_grid
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.encodings import ENCODINGS
from vdbtool.grid.layout import BLIND_RECORD, GridClass
from vdbtool.query.validate import validate


def test_nanovdbs_grids_are_valid(shared):
    for grid, truth in references(shared):
        assert validate(grid) == truth["checksum_mode"].replace("disabled", "none"), grid.source
    built_on_a_gpu = list((shared / "grids").glob("gpu_*"))
    assert [validate(read_grid(path)) for path in built_on_a_gpu] == ["none"] * 7


@pytest.mark.parametrize(
    "options",
    [{"type": "float"}, {"channels": ["count", "position"]}, *({"encoding": e} for e in ENCODINGS)],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::vdbtool.VdbtoolWarning")
def test_our_grids_are_valid(options):
    extremes = [[-(2.0**31), 0, 0], [2.0**31 - 1, 0, 0]]
    for xyz, size in ((cloud()[0], 0.37), (np.empty((0, 3)), 1e-30), (extremes, 1)):
        assert validate(build(xyz, size, **options)) == "none"


def add(array, key, amount=1):
    array[key] += np.array(amount).astype(np.asarray(array[key]).dtype)


def records(grid):
    return grid.read("records", int(grid.header["blind_offset"]), BLIND_RECORD, len(grid.records))


def swap_leaves(grid):
    children = grid.nodes("lower")["table"]["child"][0]
    slots = np.flatnonzero(children)[:2]
    children[slots] = children[slots[::-1]]


FAULTS = {
    "grid index": ("float", lambda g: add(g.header, "grid_index")),
    "name has no end": ("float", lambda g: setitem(g.header, "name", b"n" * 256)),
    "class 99 is unknown": ("float", lambda g: setitem(g.header, "grid_class", 99)),
    "cannot hold float": ("float", lambda g: setitem(g.header, "grid_class", GridClass.TOPOLOGY)),
    "inverse does not undo": ("float", lambda g: add(g.header, "inverse")),
    "float32 translation": ("float", lambda g: add(g.header, "translation32")),
    "key is not that of any tile": ("float", lambda g: add(g.root_table["key"], 1, 2**20)),
    "key is repeated": ("float", lambda g: setitem(g.root_table["key"], 0, 0)),
    "does not hold the 2 upper": ("float", lambda g: setitem(g.root_table["child"], 0, 0)),
    r"does not hold the \d+ leaf": ("index", lambda g: add(g.header["node_counts"], 0, -1)),
    "not at the offset where it belongs": ("float", swap_leaves),
    "marks a child as an active tile": (
        "fog",
        lambda g: setitem(g.nodes("lower"), "tile_mask", g.nodes("lower")["child_mask"]),
    ),
    "array 'color' lies within": ("index", lambda g: add(records(g)["offset"], 1, -64)),
    "array 'intensity' is not aligned": ("index", lambda g: add(records(g)["offset"], 2, 4)),
    "counts 33,402 active voxels and has 33,401": ("fog", lambda g: add(g.header, "active_voxels")),
    "active tiles in lower nodes": ("fog", lambda g: add(g.header["tile_counts"], 0)),
    "leaf node at .* box that starts outside": (
        "float",
        lambda g: add(g.nodes("leaf"), "box_min", 8),
    ),
    "leaf node at .* box that is not": ("float", lambda g: add(g.nodes("leaf")["box_extent"], 3)),
    "lower node at .* box that is not": ("fog", lambda g: add(g.nodes("lower")["box"], (0, 1))),
    "upper node at .* box that is not": ("fog", lambda g: add(g.nodes("upper")["box"], (0, 1))),
    "its index box": ("fog", lambda g: add(g.root, "box")),
    "its world box": ("fog", lambda g: add(g.header, "world_box")),
    "said to span": ("fog", lambda g: add(g.root, "max")),
    "prefix sums": ("index", lambda g: add(g.nodes("leaf")["counts"], 2, 1 << 27)),
    "already taken": ("index", lambda g: add(g.nodes("leaf")["first"], 2, -1)),
    "beyond the grid's value count": ("index", lambda g: add(g.header, "value_count", -1)),
    "lower node at .* has a tile": (
        "index",
        lambda g: add(g.nodes("lower")["table"]["value"], (0, 1)),
    ),
    "upper node at .* has a tile": (
        "points",
        lambda g: add(g.nodes("upper")["table"]["value"], (0, 1)),
    ),
    "encoding that is not supported": ("points", lambda g: add(records(g)["semantic"], 0, 20)),
    "background or a root tile": ("index", lambda g: add(g.root, "background")),
    r"'count' has \d+ rows": ("index", lambda g: add(records(g)["count"], 0, -1)),
    "running totals": ("points", lambda g: add(g.nodes("leaf")["totals"], (1, 300))),
    "do not follow the last leaf's": ("points", lambda g: add(g.nodes("leaf")["first"], 2)),
    "counts 601 points": ("points", lambda g: add(g.header, "value_count")),
    "'color' has 599 rows": ("points", lambda g: add(records(g)["count"], 1, -1)),
    "array cannot be read": ("points", lambda g: add(g.data, g.records[-1].offset)),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_each_fault_is_named(cause):
    kind, damage = FAULTS[cause]
    assert validate(own(kind)) == "none"
    grid = copied(own(kind))
    damage(grid)
    with pytest.raises(VdbtoolError, match=cause):
        validate(GridBuffer(grid.data))


def assert_checksum_guards(grid):
    """A name's letter and an inactive value are damage that only a checksum can see."""
    assert validate(grid) == "full"
    for cause, at in (("header", 40), ("nodes and arrays", grid.start("lower") - 8)):
        changed = copied(grid)
        changed.data[at] ^= 1
        with pytest.raises(VdbtoolError, match=f"checksum of its {cause} does not match"):
            validate(changed)


def test_our_checksum():
    file = io.BytesIO()
    write_grid(file, own("fog"), checksum=True)
    assert_checksum_guards(parse_grids(np.frombuffer(file.getvalue(), np.uint8), "a")[0].open())


@pytest.mark.parametrize("name", ["double", "old_float_v32_4_full_checksum"])
def test_both_of_nanovdbs_checksum_rules(shared, name):
    assert_checksum_guards(read_grid(shared / "grids" / f"{name}.nvdb"))


def test_an_index_grid_s_world_box_may_end_at_the_last_centre():
    for kind in ("index", "fog"):
        grid = copied(own(kind))
        grid.header["world_box"] = grid.transform.world_box(*grid.root["box"])
        with nullcontext() if kind == "index" else pytest.raises(VdbtoolError, match="world box"):
            assert validate(GridBuffer(grid.data)) == "none"
