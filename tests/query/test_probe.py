"""Lookups and samples, on both back ends."""

from itertools import product

import numpy as np
import pytest

from tests.grids import (
    LEVELS,
    build,
    cloud,
    copied,
    own,
    placed,
    probe,
    references,
    save,
    with_channels,
)
from vdbtool.arrays import on_gpu, to_host
from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, GridType
from vdbtool.kernels.device import CPU
from vdbtool.ops.sphere import make_sphere
from vdbtool.query.probe import Probe, Prober

BORDERS = ("background", "clamp", "active")


def as_bytes(found):
    arrays = (found.ijk, found.active, found.level, found.value, *found.channels.values())
    return [(a.dtype, a.shape, a.tobytes()) for a in arrays]


def line(values, dtype):
    """An index grid whose voxel i,0,0 holds values[i] in the channel v."""
    ijk = np.arange(len(values))[:, None] * [1.0, 0, 0]
    return with_channels(build(ijk, type="index"), v=np.array(values, dtype))


@pytest.mark.parametrize("cache", ["none", "leaf", "lower", "all"])
def test_lookups_match_nanovdb(shared, backend, cache):
    assert Probe.LEVELS == LEVELS
    for grid, truth in references(shared):
        probes = truth["probes"]
        found = Prober(grid, backend, cache=cache).answer([p["ijk"] for p in probes], CPU)
        assert found.value.tolist() == [p["value"] for p in probes], grid.source
        assert found.active.tolist() == [p["active"] for p in probes], grid.source
        assert [LEVELS[n] for n in found.level] == [p["level"] for p in probes], grid.source
        assert len(found.channels) == len(probes[0].get("channels", ()))
        for number, rows in enumerate(found.channels.values()):
            assert rows.tolist() == [p["channels"][number] for p in probes], grid.source


@pytest.mark.parametrize("space", ["index", "world"])
def test_linear_matches_nanovdb(shared, backend, space):
    cases = [(grid, t["trilinear"]) for grid, t in references(shared) if t.get("trilinear")]
    assert len(cases) > 15
    for grid, samples in cases:
        positions, expected = [s[space] for s in samples], [s["value"] for s in samples]
        found = probe(placed(grid, backend), positions, world=space == "world", sample="linear")
        np.testing.assert_allclose(found.value, expected, 1e-5, 1e-5, err_msg=grid.source)


def test_linear_at_a_whole_coordinate_is_the_lookup_for_every_type(shared, backend):
    for (grid, truth), border in product(references(shared), ("background", "active")):
        grid, ijk = placed(grid, backend), [p["ijk"] for p in truth["probes"]]
        stored, sampled = probe(grid, ijk), probe(grid, ijk, sample="linear", border=border)
        for a, b in zip(*([p.value, *p.channels.values()] for p in (stored, sampled)), strict=True):
            assert a.astype(b.dtype).tobytes() == b.tobytes(), grid.source


@pytest.mark.gpu
@pytest.mark.parametrize("border", BORDERS)
def test_the_gpu_samples_numpys_bytes(shared, border):
    from vdbtool.kernels.device import select

    random = np.random.default_rng(1)
    for grid, truth in references(shared):
        near = np.array([p["ijk"] for p in truth["probes"]]).clip(INT32_MIN + 2, INT32_MAX - 2)
        positions = near + random.uniform(-1, 1, near.shape) * (random.random(near.shape) < 0.8)
        on_each = (
            probe(g, positions, sample="linear", border=border)
            for g in (grid, placed(grid, select("cuda")))
        )
        assert as_bytes(next(on_each)) == as_bytes(next(on_each)), grid.source


def test_every_uint8_reads_back_at_its_own_coordinate(backend):
    grid, ijk = placed(line(range(256), np.uint8), backend), np.arange(256)[:, None] * [1, 0, 0]
    stored = probe(grid, ijk).channels["v"]
    assert stored.dtype == np.uint8
    for sample in (None, "nearest", "linear"):
        assert probe(grid, ijk, sample=sample).channels["v"].tolist() == list(range(256))
    between = probe(grid, ijk[:-1] + np.array([0.5, 0, 0]), sample="linear").channels["v"]
    assert between.dtype == np.float64
    assert between.tolist() == [n + 0.5 for n in range(255)]


@pytest.mark.parametrize("dtype", ["i1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"])
def test_a_channel_keeps_its_type_and_its_extremes(backend, dtype):
    info = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
    small = [info.smallest_subnormal, -0.0, np.inf, 1, np.nan, 2] if dtype[0] == "f" else [1]
    values = np.array([info.min, info.max, *small], dtype)
    grid, ijk = placed(line(values, dtype), backend), np.arange(len(values))[:, None] * [1, 0, 0]
    stored = probe(grid, ijk).channels["v"]
    assert (stored.dtype, stored.tobytes()) == (values.dtype, values.tobytes())
    sampled = probe(grid, ijk, sample="linear").channels["v"]
    assert sampled.tobytes() == values.astype(sampled.dtype).tobytes()


@pytest.mark.parametrize(
    ("border", "expected"),
    [
        ("background", [7.5, 15, 10, 5, 0, 7.5]),
        ("clamp", [10, 15, 20, 20, 20, 15]),
        ("active", [10, 15, 20, 20, 0, 15]),
    ],
)
def test_borders(backend, border, expected):
    positions = [[-0.25, 0, 0], [0.5, 0, 0], [1.5, 0, 0], [1.75, 0, 0], [9.5, 0, 0], [0.5, 0.5, 0]]
    found = probe(placed(line([10, 20], "u1"), backend), positions, sample="linear", border=border)
    assert found.channels["v"].tolist() == expected
    assert found.value.tolist() == [1, 2, 0, 0, 0, 0]


def test_a_constant_field_is_sampled_exactly(backend):
    grid = build(list(product([0.0, 1.0], repeat=3)), type="index")
    grid = placed(with_channels(grid, v=np.full(8, 255, np.uint8)), backend)
    positions = np.random.default_rng(2).random((300, 3))
    assert set(probe(grid, positions, sample="linear").channels["v"]) == {255}


def test_corners_beyond_int32_are_background(backend):
    ends = np.array([[INT32_MAX, 0, 0], [INT32_MIN, 0, 0]], float)
    grid = placed(build(ends, type="float"), backend)
    found = probe(grid, ends + np.array([[0.25, 0, 0], [-0.5, 0, 0]]), sample="linear")
    assert found.value.tolist() == [0.75, 0.5]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1.0, 0.1, 1 / 3])
def test_every_point_is_found_in_its_own_voxel_even_on_a_face(backend, dtype, size):
    origin = (0.3, -0.7, 0.0)
    faces = np.random.default_rng(3).integers(-9, 9, (300, 3)) + 0.5
    xyz = (faces * size + origin).astype(dtype)
    grid = build(xyz, size, origin=origin, channels=["count"])
    found = probe(placed(grid, backend), xyz, world=True)
    assert found.active.all()
    assert np.array_equal(
        found.channels["count"], np.bincount(found.value.astype(int))[found.value]
    )


def test_halves_go_up(backend):
    found = probe(placed(own("fog"), backend), [[-0.5, -1.5, 2.5]], sample="nearest")
    assert found.ijk.tolist() == [[0, -1, 3]]


def test_a_point_grid_gives_its_counts(backend):
    xyz, _ = cloud()
    found = probe(placed(own("points"), backend), xyz, world=True)
    _, voxel, counts = np.unique(found.ijk, axis=0, return_inverse=True, return_counts=True)
    assert counts.max() > 1
    assert found.value.tolist() == counts[voxel.ravel()].tolist()


@pytest.mark.parametrize(
    ("grid_type", "dtype"), [(GridType.INT16, "<i2"), (GridType.HALF, "<f2")], ids=["int16", "half"]
)
def test_types_that_no_reference_file_has(backend, grid_type, dtype):
    """A point leaf is as large as these, and keeps its totals where they keep their values."""
    grid = copied(build([[0.0, 0, 0]], type="points"))
    values = np.array([-3, 0.5, 6e-8, np.inf] if dtype == "<f2" else [-32768, -1, 7, 32767], dtype)
    grid.nodes("leaf")["totals"][0, :4] = values.view("<u2")
    root, entry = grid.start("root"), grid.root_table.tobytes()
    grid.data[root + 64 : root + 96] = np.frombuffer(entry, np.uint8)
    grid.header["grid_type"] = grid_type
    grid, ijk = placed(grid, backend), [[0, 0, k] for k in range(4)]
    assert probe(grid, ijk).value.tobytes() == values.tobytes()
    assert probe(grid, ijk, sample="linear").value.tolist() == values.tolist()


def test_answers_are_where_the_positions_are(backend):
    xyz, _ = cloud()
    expected = as_bytes(probe(own("index"), xyz, world=True))
    for grid in (own("index"), placed(own("index"), backend)):
        found = probe(grid, backend.asarray(np.repeat(xyz, 2, axis=0))[::2], world=True)
        assert on_gpu(found.ijk) == on_gpu(found.channels["color"]) == backend.is_gpu
        channels = {name: to_host(rows) for name, rows in found.channels.items()}
        arrays = map(to_host, (found.ijk, found.active, found.level, found.value))
        assert as_bytes(Probe(*arrays, channels)) == expected


@pytest.mark.parametrize("sample", [None, "linear"])
def test_no_positions(backend, sample):
    found = probe(placed(own("index"), backend), [], sample=sample)
    assert (found.ijk.shape, found.channels["color"].shape) == ((0, 3), (0, 3))


@pytest.mark.parametrize(
    ("position", "options", "cause"),
    [
        ([0.5, 0, 0], {}, "row 1: 0.5,0,0 is not a whole voxel; give `world=True` .* `sample=`"),
        ([0, np.nan, 0], {"world": True, "excused": "none"}, "row 1: 0,nan,0 is not finite"),
        ([0, 0, 2**31], {}, "row 1: 0,0,2147483648 is outside"),
        ([0, 0, 2**31 - 0.5], {"sample": "linear"}, "outside"),
    ],
)
def test_a_position_with_no_voxel_is_named(backend, position, options, cause):
    with pytest.raises(VdbtoolError, match=cause):
        probe(placed(own("fog"), backend), [[0, 0, 0], position, position], **options)


@pytest.mark.parametrize(
    ("positions", "options", "cause"),
    [
        ([[1, 2]], {}, r"\(n, 3\) numbers"),
        ([["a", "b", "c"]], {}, r"\(n, 3\) numbers"),
        ([1, 2, 3], {"channels": ["colour"]}, "choose from count, color, intensity"),
        ([1, 2, 3], {"sample": "cubic"}, "nearest, linear"),
        ([1, 2, 3], {"border": "wrap"}, "background, clamp, active"),
    ],
)
def test_bad_arguments(positions, options, cause):
    with pytest.raises(UsageError, match=cause):
        probe(own("index"), positions, **options)


def test_linear_agrees_with_warp(warp, tmp_path):
    @warp.kernel
    def sample(volume: warp.uint64, at: warp.array(dtype=warp.vec3), out: warp.array(dtype=float)):
        out[warp.tid()] = warp.volume_sample_f(volume, at[warp.tid()], warp.Volume.LINEAR)

    grid = make_sphere(9, fog=False)
    volume = warp.Volume.load_from_nvdb(save(grid, tmp_path / "a.nvdb").read_bytes(), device="cpu")
    positions = np.random.default_rng(4).uniform(-14, 14, (2000, 3)).astype(np.float32)
    at, out = warp.array(positions, warp.vec3, device="cpu"), warp.zeros(2000, float, device="cpu")
    warp.launch(sample, 2000, [volume.id, at, out], device="cpu")
    assert len(set(out.numpy())) > 500
    np.testing.assert_allclose(
        probe(grid, positions, sample="linear").value, out.numpy(), atol=1e-5
    )


@pytest.mark.parametrize("kind", ["index", "points", "fog"])
@pytest.mark.parametrize(
    "options", [{}, {"world": True, "sample": "linear"}, {"sample": "linear", "border": "clamp"}]
)
def test_a_position_that_is_not_finite_is_inactive(backend, kind, options):
    grid, voxel = placed(own(kind), backend), np.rint(cloud()[0][-1])
    given = np.array([[np.nan, 0, 0], voxel, [0, 0, -np.inf]], np.float32)
    positions = backend.asarray(given.copy())
    found = probe(grid, positions, **options)
    alone, outside = probe(own(kind), [voxel], **options), probe(own(kind), [[10**6, 0, 0]])
    np.testing.assert_array_equal(to_host(positions), given)
    assert to_host(found.ijk).tolist() == [[INT32_MIN] * 3, voxel.tolist(), [INT32_MIN] * 3]
    columns = ([p.active, p.level, p.value, *p.channels.values()] for p in (found, alone, outside))
    for rows, finite, background in zip(*columns, strict=True):
        assert rows.dtype == finite.dtype
        assert np.array_equal(to_host(rows), np.concatenate([background, finite, background]))
