"""Vectors of any attributes, wide channels, deviations and percentiles."""

import warnings

import numpy as np
import pytest

import vdbtool
from tests.helpers import assert_same_bytes, build, column, scattered, voxel_runs
from vdbtool import VdbtoolError
from vdbtool.grid.buffer import GridBuffer
from vdbtool.ops.reductions import REDUCTIONS
from vdbtool.query.validate import validate

XYZ = scattered(300)
XYZ[11] = np.nan
RUNS = list(voxel_runs(XYZ, 16).values())


def each_column(reduce):
    def present(values):
        return values[values == values]

    return lambda rows: [reduce(present(c)) if len(present(c)) else np.nan for c in rows.T]


def commonest(values):
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()]


PLAIN = {
    "mean": lambda rows: np.nanmean(rows, axis=0),
    "sum": lambda rows: np.nansum(rows, axis=0),
    "min": each_column(min),
    "max": each_column(max),
    "first": each_column(lambda values: values[0]),
    "last": each_column(lambda values: values[-1]),
    "median": each_column(np.median),
    "mode": each_column(commonest),
    "std": lambda rows: np.nanstd(rows, axis=0),
    "p30": each_column(lambda values: np.percentile(values, 30)),
}


def plainly(reduce, rows):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.array([reduce(rows[run].astype(np.float64)) for run in RUNS])


def features(width, dtype):
    rng = np.random.default_rng(width)
    rows = rng.integers(0 if dtype[0] == "u" else -9, 9, (len(XYZ), width)).astype(dtype)
    if dtype[0] == "f":
        rows[rng.random(rows.shape) < 0.3] = np.nan
    return rows


@pytest.mark.parametrize(("width", "dtype"), [(2, "u2"), (4, "f4"), (5, "i1"), (8, "f8")])
def test_every_reduction_of_any_width_is_numpys(device, width, dtype):
    rows, channels = features(width, dtype), [f"{how}=f:{how}" for how in (*REDUCTIONS, "p30")]
    grid = build(XYZ, 16, attributes={"f": rows}, channels=channels, device=device)
    validate(grid)
    for how, reduce in PLAIN.items():
        found = column(grid, how)
        assert not found[0].any()
        tolerance = 1e-14 if found.dtype == np.float64 else 1e-7
        np.testing.assert_allclose(found[1:], plainly(reduce, rows), tolerance, err_msg=how)


@pytest.mark.parametrize("percent", [0, 2.5, 50, 95, 99.5, 100])
def test_a_percentile_is_exactly_numpys(device, percent):
    values = np.random.default_rng(0).normal(size=(len(XYZ), 1))
    grid = build(XYZ, 16, attributes={"a": values}, channels=f"a:p{percent}", device=device)
    expected = plainly(lambda rows: np.percentile(rows, percent), values)
    assert column(grid, "a")[1:].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("values", "channel", "expected"),
    [
        ([1e9 + 1, 1e9 + 3], "a:std", 1),
        ([1, np.inf], "a:std", np.nan),
        ([1, np.inf], "a:p75", np.inf),
        ([-np.inf, 1], "a:p25", -np.inf),
        ([-1e308, 1e308], "a:p50", 0),
        (np.array([0, 255], np.uint8), "a:p50", 127.5),
        (np.array([0, 5], np.uint8), "a:std:uint8", 2),
    ],
)
def test_awkward_deviations_and_percentiles(device, values, channel, expected):
    attributes = {"a": np.asarray(values)}
    grid = build(np.zeros((2, 3)), 1, attributes=attributes, channels=channel, device=device)
    np.testing.assert_equal(column(grid, "a")[1], expected)


def test_a_vector_of_any_sources(device):
    wide, small = features(5, "f4"), features(2, "i2")
    attributes = {"f": wide, "a": small[:, 0], "b": small[:, 1], "a,b": wide[:, 0]}
    channels = ["ba=b, a:max", "mixed=a,z,f_4:sum", "all=position,f:last", "a,b:min"]
    grid = build(XYZ, 16, attributes=attributes, channels=channels, device=device)
    expected = {
        "ba": ("max", small[:, ::-1], "i2"),
        "mixed": ("sum", np.c_[small[:, 0], XYZ[:, 2], wide[:, 4]], "f8"),
        "all": ("last", np.c_[XYZ, wide], "f4"),
        "a,b": ("min", wide[:, :1], "f4"),
    }
    for name, (how, rows, dtype) in expected.items():
        assert column(grid, name).dtype == dtype
        np.testing.assert_allclose(column(grid, name)[1:], plainly(PLAIN[how], rows).squeeze())


def test_a_files_wide_array_is_one_source(cli_here, tmp_path):
    np.savez(tmp_path / "a.npz", xyz=XYZ, f=(rows := features(12, "f4")))
    cli_here("build", tmp_path / "a.npz", "-s", 16, "--channel", "f:max", "-o", tmp_path / "a.nvdb")
    cli_here("export", tmp_path / "a.nvdb", "-o", tmp_path / "b.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "b.npz")["f"], plainly(PLAIN["max"], rows))


def test_labels_side_by_side_are_not_averaged():
    attributes = {"class": np.array([1, 1, 7]), "instance": np.array([2, 5, 5])}
    attributes |= {"class_score_0": attributes["class"], "class_score_1": attributes["instance"]}
    channels = ["ids=class,instance", "class_score"]
    grid = build(np.zeros((3, 3)), 1, attributes=attributes, channels=channels)
    assert column(grid, "ids")[1].tolist() == [1, 5]
    assert column(grid, "class_score")[1].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": "x,nope"}, "no attribute 'nope'.*f, f_0 to f_1023"),
        ({"channels": "f_1024"}, "no attribute 'f_1024'"),
        ({"channels": "blue"}, "no attribute 'blue'.*color, red, green, big"),
        ({"channels": "x," * 200 + "x"}, "needs a short name; write NAME=SOURCE"),
        ({"channels": "x,count"}, "a count cannot be part"),
        ({"channels": "f,x"}, "1,025 components; use at most 1,024"),
        ({"channels": "x,big"}, "'big' has integers beyond 2\\^53"),
        ({"channels": "x,y", "type": "float"}, "x,y has 2"),
        ({"channels": "x:p100.5"}, "unknown reduction.*p0 to p100"),
        ({"channels": "f:max:uint8"}, "300.0 does not fit in uint8"),
        ({"attributes": {"f": np.zeros((1, 1025))}}, "from 1 to 1,024, not \\(1, 1025\\)"),
        ({"attributes": {"f": np.zeros((1, 2, 2))}}, "must have shape"),
    ],
)
def test_bad_vectors_are_explained(device, options, message):
    attributes = {"f": np.full((1, 1024), 300.0), "color": np.zeros((1, 2)), "big": [2**53 + 1]}
    with pytest.raises(VdbtoolError, match=message):
        vdbtool.build(np.zeros((1, 3)), 1, device=device, **{"attributes": attributes, **options})


@pytest.mark.parametrize(("width", "dtype"), [(2, "u1"), (6, "u2"), (12, "i1"), (1024, "f4")])
def test_a_point_grid_and_with_channel_keep_wide_rows(device, width, dtype):
    rows = features(width, dtype)
    points = build(XYZ, 16, attributes={"f": rows}, device=device)
    np.testing.assert_array_equal(column(points, "f"), rows[np.concatenate(RUNS)], strict=True)
    index = vdbtool.build(np.nan_to_num(XYZ), 16, type="index", device=device)
    own = rows[: index.active_voxels]
    added = index.with_channel("f", own).with_channel("g", own[:, 0]).to("cpu")
    np.testing.assert_array_equal(added.probe(added.voxels()).channels["f"], own, strict=True)
    assert validate(points) == validate(added._buffer)


@pytest.mark.parametrize("width", [b"7", b"0", b"x"])
def test_a_width_that_does_not_suit_its_array_is_damage(width):
    grid = build(XYZ, 16, attributes={"f": features(4, "f4")}, device="cpu")
    assert grid.notes["version"] == 2
    data = grid.data.tobytes().replace(b'"components": "4', b'"components": "' + width)
    with pytest.raises(VdbtoolError, match="damaged grid: array 'f' is not made of rows of"):
        validate(GridBuffer(np.frombuffer(data, np.uint8)))


@pytest.mark.parametrize("n", [700, 2049, 20_000])
def test_a_wide_sum_is_added_in_the_same_order_as_a_narrow_one(device, n):
    rows = np.random.default_rng(3).normal(size=(n, 4)) * 10.0 ** (np.arange(n) % 13)[:, None]
    channels = ["f:sum", "one=f_2:sum"]
    grid = build(np.zeros((n, 3)), 1, attributes={"f": rows}, channels=channels, device=device)
    assert column(grid, "f")[1, 2] == column(grid, "one")[1] != np.cumsum(rows[:, 2])[-1]


@pytest.mark.gpu
@pytest.mark.parametrize(("width", "dtype", "shift"), [(8, "f4", 0), (4, "f4", 1), (5, "f8", 0)])
@pytest.mark.parametrize("crowd", [0, 4000])
def test_both_back_ends_give_the_same_bytes(crowd, width, dtype, shift):
    """With a ``shift``, the rows start at an address that is not a multiple of 16."""
    import cupy

    xyz, rng = np.concatenate([XYZ, np.zeros((crowd, 3), "f4"), XYZ]), np.random.default_rng(4)
    rows = rng.normal(size=(len(xyz), width)).astype(dtype)
    rows[:, 0] = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, 1e30], len(xyz))
    rows[:, 1] = rng.choice([np.nan, 0.0, -0.0, 1e-42, -3e-42], len(xyz))
    on_gpu = cupy.asarray(np.append(rows.ravel()[:shift], rows))[shift:].reshape(rows.shape)
    channels = [f"{how}=f:{how}" for how in (*REDUCTIONS, "p30")] + ["f_1,x:max:float64", "z:std"]
    found = build(xyz, 16, attributes={"f": on_gpu}, channels=channels, device="cuda")
    assert_same_bytes(
        found, build(xyz, 16, attributes={"f": rows}, channels=channels, device="cpu")
    )


@pytest.mark.parametrize("ending", ["ply", "csv", "las"])
@pytest.mark.parametrize("channels", [(), "f:first"])
def test_an_export_has_every_column(device, tmp_path, ending, channels):
    rows = np.arange(3 * 40, dtype="f4").reshape(3, 40)
    grid = vdbtool.build(np.eye(3)[::-1], 1, attributes={"f": rows}, channels=channels)
    grid.to(device).export(path := tmp_path / f"a.{ending}")
    found = vdbtool.read_points(path).attributes
    assert [found[f"f_{column}"].tolist() for column in range(40)] == rows.T.tolist()
