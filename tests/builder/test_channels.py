import math
from collections import Counter

import numpy as np
import pytest

import vdbtool
from tests.helpers import assert_same_bytes, build, column, scattered, voxel_runs
from vdbtool import VdbtoolError
from vdbtool.arrays import unpack_bits
from vdbtool.builder.channel_specs import parse_channels, resolve_channel
from vdbtool.grid.layout import GridFlag
from vdbtool.ops.reductions import DTYPES, REDUCTIONS

PLAIN = {
    "mean": lambda v: math.fsum(v) / len(v),
    "sum": math.fsum,
    "min": min,
    "max": max,
    "first": lambda v: v[0],
    "last": lambda v: v[-1],
    "median": np.median,
    "mode": lambda v: min(Counter(v).items(), key=lambda item: (-item[1], item[0]))[0],
}


def in_one_voxel(values, channel, device):
    values = np.asarray(values)
    grid = build(
        np.zeros((len(values), 3)), 1, attributes={"a": values}, channels=channel, device=device
    )
    return column(grid, "a")[1].tolist()


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u4", "i8", "u8", "f4", "f8"])
def test_every_reduction_gives_the_plain_answer(device, dtype):
    xyz, rng = scattered(1200), np.random.default_rng(2)
    xyz[11] = np.nan
    values = rng.integers(0 if dtype[0] == "u" else -4, 5, len(xyz)).astype(dtype)
    if dtype[0] == "f":
        values[rng.random(len(xyz)) < 0.3] = np.nan
    channels = [f"{reduce}=a:{reduce}:float64" for reduce in REDUCTIONS]
    grid = build(xyz, 2, attributes={"a": values}, channels=[*channels, "count"], device=device)

    runs = list(voxel_runs(xyz, 2).values())
    present = [[v for v in values[rows].tolist() if v == v] for rows in runs]
    assert column(grid, "count").tolist() == [0, *map(len, runs)]
    for reduce, plain in PLAIN.items():
        expected = [plain(v) if v or reduce == "sum" else np.nan for v in present]
        np.testing.assert_array_equal(column(grid, reduce), [0, *expected], reduce)


def test_vectors_and_their_components(device):
    xyz = np.array([[0.1, 0, 0], [0.3, 0.2, 0], [5, 5, 5], [5, 5, 5]])
    color = np.array([[255, 0, 10], [255, 3, 11], [1, 2, 3], [1, 2, 3]], np.uint8)
    normal = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, -1]], np.float32)
    channels = ["position", "color", "normal", "green:max", "top=y:max", "total=color:sum"]
    attributes = {"color": color, "normal": normal}
    grid = build(xyz, 1, attributes=attributes, channels=channels, device=device)
    assert column(grid, "position")[1:].tolist() == [[0.2, 0.1, 0], [5, 5, 5]]
    assert column(grid, "color")[1:].tolist() == [[255, 2, 10], [1, 2, 3]]
    np.testing.assert_allclose(column(grid, "normal")[1:], [[0.5**0.5] * 2 + [0], [0] * 3], 1e-7)
    assert column(grid, "green")[1:].tolist() == [3, 2]
    assert column(grid, "top")[1:].tolist() == [0.2, 5]
    assert column(grid, "total")[1].tolist() == [510, 3, 21]


@pytest.mark.parametrize(
    ("text", "source", "reduce", "dtype"),
    [
        ("classification", "u1", "mode", "u1"),
        ("scalar_Classification", "f4", "mode", "f4"),
        ("anything", "i4", "mode", "i4"),
        ("intensity", "u2", "mean", "f4"),
        ("gps_time", "f8", "mean", "f8"),
        ("color", "3u1", "mean", "3u1"),
        ("color", "3u2", "mean", "3u2"),
        ("anything:sum", "u1", "sum", "i8"),
        ("anything:min", "i1", "min", "i2"),
        ("label:median", "u1", "median", "u1"),
        ("intensity:uint16", "u2", "mean", "u2"),
    ],
)
def test_defaults_suit_the_source(text, source, reduce, dtype):
    [spec] = parse_channels([text])
    channel = resolve_channel(spec, np.dtype("f4"), {spec.source: np.dtype(source)})
    assert (channel.reduce, channel.dtype) == (reduce, np.dtype(dtype))


def test_the_median_of_labels_is_one_of_them(device):
    labels = {"label": np.array([2, 6], np.uint8)}
    grid = build(np.zeros((2, 3)), 1, attributes=labels, channels="label:median", device=device)
    assert column(grid, "label").tolist() == [0, 2]


@pytest.mark.parametrize("dtype", [name for name in DTYPES if "int" in name])
def test_a_type_holds_its_ends_and_refuses_what_lies_beyond(device, dtype):
    info = np.iinfo(dtype)
    for value in (info.min, info.max):
        assert in_one_voxel([value], f"a:max:{dtype}", device) == value
    beyond = [np.uint64(info.max + 1), float(info.max + 1), info.min * 1.0001 - 1, np.inf]
    for value in beyond:
        with pytest.raises(VdbtoolError, match=f"channel 'a': .* does not fit in {dtype}"):
            in_one_voxel([value], f"a:max:{dtype}", device)


@pytest.mark.parametrize(
    ("values", "channel", "message"),
    [
        (np.array([200, 100], np.uint8), "a:sum:uint8", "300 does not fit in uint8"),
        ([2**62, 2**62], "a:sum", "a sum exceeds int64"),
        ([1e300], "a:mean:float32", "1e\\+300 does not fit in float32"),
        ([np.nan], "a:mean:int32", "no value but NaN"),
    ],
)
def test_nothing_wraps_around(device, values, channel, message):
    with pytest.raises(VdbtoolError, match=message):
        in_one_voxel(values, channel, device)


def test_a_float_grid_holds_any_scalar_channel(device):
    xyz = [[0, 0, 0.1], [0, 0, 0.4]]
    grid = build(xyz, 1, type="float", channels="z:max", device=device)
    assert grid.nodes("leaf")["values"][0, 0] == np.float32(0.4)
    rounded = build(np.add(xyz, 2), 9, type="float", channels="z:max:uint8", device=device)
    assert rounded.nodes("leaf")["values"][0, 0] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": "nope"}, "no attribute 'nope'.*count, x, y, z, position, color, red, green"),
        ({"channels": ["x", "x:max"]}, "two channels are named 'x'"),
        ({"channels": "x:average"}, "unknown reduction 'average'; use mean"),
        ({"channels": "x:max:half"}, "unknown type 'half'"),
        ({"channels": "count:mean"}, "a count has no mean"),
        ({"channels": "vdbtool=x"}, "cannot be named 'vdbtool'"),
        ({"channels": "x", "type": "points"}, "use `type='index'`"),
        ({"channels": "color", "type": "float"}, "color has three"),
        ({"channels": ["x", "y"], "type": "float"}, "holds one channel"),
    ],
)
def test_bad_channels_are_explained(options, message):
    with pytest.raises(VdbtoolError, match=message):
        vdbtool.build(np.zeros((1, 3)), 1, attributes={"color": np.zeros((1, 3))}, **options)


@pytest.mark.parametrize("n", [700, 2048, 2049, 20_000, 300_000])
def test_float_sums_follow_their_stated_order(device, n):
    values = np.random.default_rng(3).normal(size=n) * 10.0 ** (np.arange(n) % 13)
    subtotals = values.tolist()
    while len(subtotals) > 1:
        subtotals = [np.cumsum(subtotals[i : i + 128])[-1] for i in range(0, len(subtotals), 128)]
    assert in_one_voxel(values, "a:sum", device) == subtotals[0] != np.cumsum(values)[-1]


@pytest.mark.gpu
@pytest.mark.parametrize("sort", ["per-tile", "segmented"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [0, 1, 5000])
def test_both_back_ends_give_the_same_bytes(n, dtype, sort):
    xyz, rng = scattered(n, dtype=dtype), np.random.default_rng(4)
    awkward = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, -1e-42, 0.1, 1e30]
    attributes = {
        "a": rng.choice(awkward, n).astype(dtype),
        "normal": rng.normal(size=(n, 3)).astype(dtype),
        "color": rng.integers(0, 256, (n, 3), np.uint8),
    }
    channels = [f"{s}-{r}={s}:{r}" for s in ("a", "color") for r in REDUCTIONS]
    channels += ["normal", "position", "count", "narrow=a:max:float32"]
    options = {"attributes": attributes, "channels": channels, "sort": sort}
    assert_same_bytes(*(build(xyz, 4, device=device, **options) for device in ("cuda", "cpu")))


def test_an_attribute_named_count_can_be_reached():
    options = {"attributes": {"count": np.array([5, 7])}, "channels": ["count", "n=COUNT:sum"]}
    with pytest.warns(vdbtool.VdbtoolWarning, match="write COUNT"):
        found = vdbtool.build(np.zeros((2, 3)), 1, **options).probe([[0, 0, 0]]).channels
    assert (found["count"][0], found["n"][0]) == (2, 12)


def test_fractional_colours_in_a_whole_type_are_warned_of():
    color = np.array([(0.2, 0.4, 0.9)])
    with pytest.warns(vdbtool.VdbtoolWarning, match="not rescaled"):
        vdbtool.build(np.zeros((1, 3)), 1, attributes={"color": color}, channels="color:uint8")


@pytest.mark.parametrize(
    ("name", "reduce"),
    [
        *((name, "mode") for name in ("treeID", "PointSourceId", "OBJECTID", "tree id", "ID_tree")),
        *((name, "mean") for name in ("fluid", "SOLID", "centroid", "humidity")),
    ],
)
def test_ids_are_not_averaged(name, reduce):
    grid = build(np.ones((3, 3)), 1, attributes={name: np.array([1.0, 1, 4])}, channels=name)
    assert column(grid, name)[1] == {"mode": 1, "mean": 2}[reduce]


@pytest.mark.parametrize(("name", "coordinate"), [("y", "Y"), ("position", "POSITION")])
def test_an_attribute_is_not_replaced_by_the_coordinate_of_its_name(name, coordinate):
    with pytest.warns(vdbtool.VdbtoolWarning, match=f"for the coordinate, write {coordinate}"):
        grid = vdbtool.build(
            [[2.0, 2, 2]], 1, attributes={name: [7.0]}, channels=[name, coordinate]
        )
    found = grid.probe([2, 2, 2]).channels
    assert (found[name][0], found[coordinate].max()) == (7, 2)


def test_a_float_grid_states_the_true_range_of_every_node(device):
    xyz = np.random.default_rng(2).normal(size=(3000, 3)) * 60
    grid = build(xyz, 1, type="float", channels="z:max", device=device)
    leaves = grid.nodes("leaf")
    values = np.ma.array(leaves["values"], mask=~unpack_bits(leaves["mask"].copy()))
    assert (leaves["min"] == values.min(axis=1)).all() and (
        leaves["max"] == values.max(axis=1)
    ).all()
    for level, span in (("lower", 128), ("upper", 4096)):
        for node in grid.nodes(level):
            own = values[(leaves["box_min"] // span == node["box"][0] // span).all(axis=1)]
            assert (node["min"], node["max"]) == (own.min(), own.max())
    assert (grid.root["min"], grid.root["max"]) == (values.min(), values.max())
    assert grid.header["flags"] & GridFlag.MIN_MAX
