"""Whole pictures: framing, colours, legends, outlines, and the same pixels on both back ends."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.grids import walk_of
from tests.render.scenes import block, draw, grid_of, march, reference_grids, shell
from vdbtool.errors import UsageError, VdbtoolError, VdbtoolWarning
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.device import CPU
from vdbtool.kernels.pixels import FAR
from vdbtool.ops.sphere import make_sphere
from vdbtool.render.coloring import choose
from vdbtool.render.frame import RenderOptions
from vdbtool.render.legend import legend_width
from vdbtool.render.scene import Scene

WALL = block(8, 8, 1)
LEFT = WALL[:, 0] < 4
SMALL = {"size": (64, 64), "view": "front", "up": "y"}


@pytest.mark.parametrize(
    ("count", "style", "says"),
    [(5000, "auto", True), (5000, "cubes", False), (60_000, "smooth", False)],
)
def test_filling_gaps_is_said(caplog, count, style, says):
    with caplog.at_level("INFO", "vdbtool"):
        draw(grid_of(shell(40, count)), size=(128, 128), style=style)
    assert ("filled the gaps between voxels" in caplog.text) == says


def halves(picture):
    """The colours in the middle of the left and the right half."""
    return picture[32, 18, :3].astype(int), picture[32, 46, :3].astype(int)


def hue(rgb):
    return "rgb"[rgb.argmax()]


@pytest.fixture(scope="module")
def ball():
    xyz = shell(30, 3000)
    attributes = {
        "color": (128 + 4 * xyz).astype(np.uint16) * 257,
        "normal": (xyz / 30).astype(np.float32),
        "intensity": np.where(xyz[:, 0] > 20, np.nan, xyz[:, 1]),
        "classification": (xyz[:, 2] > 0).astype(np.uint8) + 5,
    }
    return grid_of(xyz, attributes=attributes)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options",
    [{"color": name} for name in ("auto", "normal", "intensity", "classification", "height")]
    + [{"color": "level", "style": "cubes"}, {"color": "none", "size": (31, 17)}]
    + [{"color": "count", "supersample": 2, "nodes": True, "zoom": 1.5}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::vdbtool.errors.VdbtoolWarning")
def test_gpu_draws_numpys_pixels(ball, options):
    options = {"size": (97, 75), **options}
    assert_array_equal(draw(ball, "cuda", **options), draw(ball, "cpu", **options))


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::vdbtool.errors.VdbtoolWarning")
def test_every_reference_grid_is_drawn(shared, device):
    for grid in reference_grids(shared):
        options = {"size": (45, 38), "color": "value"}
        picture = draw(grid, device, **options)
        assert picture[..., 3].any() == bool(grid.header["active_voxels"]), grid.source
        if device != "cpu":
            assert_array_equal(picture, draw(grid, "cpu", **options), grid.source)


@pytest.mark.parametrize("name", ["gpu_points_id.nvdb.gz", "legacy_pointdata.nvdb"])
def test_first_points_follow_one_another(shared, backend, name):
    grid = read_grid(shared / "grids" / name)
    (voxels,) = walk_of(grid).voxels()
    local = GridBuffer(backend.asarray(grid.data))
    rows = backend.lookup.points_in(local, backend.asarray(voxels.ijk))[0].tolist()
    assert rows[0] == 0
    assert rows == sorted(set(rows))
    assert len(rows) <= rows[-1] + 1 <= grid.arrays[0].length


@pytest.mark.parametrize("size", [(120, 40), (40, 120)])
@pytest.mark.parametrize("voxel_size", [1e-6, 1e3])
def test_the_grid_is_centred_and_fills_the_picture(size, voxel_size):
    grid = grid_of((block(9, 5, 3) + 10**6) * voxel_size, voxel_size)
    ends = [
        np.array([used.min(), used.max() + 1])
        for used in np.nonzero(draw(grid, size=size)[..., 3].T > 127)
    ]
    assert np.allclose(np.mean(ends, axis=1), np.divide(size, 2), atol=1)
    assert 0.85 <= (np.ptp(ends, axis=1) / size).max() <= 0.95


@pytest.mark.parametrize(
    ("view", "up", "right", "above"),
    [
        ("front", "y", (1, 0, 0), (0, 1, 0)),
        ("front", "z", (1, 0, 0), (0, 0, 1)),
        ("top", "z", (1, 0, 0), (0, 1, 0)),
        ("right", "y", (0, 0, -1), (0, 1, 0)),
        ((0, 0, -5), "-y", (1, 0, 0), (0, -1, 0)),
    ],
)
def test_views_are_not_mirrored(view, up, right, above):
    _, hits = march(grid_of(block(2, 2, 2)), size=(20, 20), view=view, up=up)
    assert tuple(hits.ijk[5, 15] - hits.ijk[5, 5]) == right
    assert tuple(hits.ijk[5, 5] - hits.ijk[15, 5]) == above


@pytest.mark.parametrize(("sides", "axis"), [((20, 20, 2), 2), ((20, 15, 10), 1)])
def test_flat_clouds_have_z_up(sides, axis):
    camera, _ = march(grid_of(block(*sides)), size=(8, 8))
    assert camera.matrix[1].argmin() == axis
    assert camera.matrix[0, axis] == pytest.approx(0)


def test_stray_voxels_do_not_shrink_the_rest():
    points = shell(200, 20_000)
    with pytest.warns(VdbtoolWarning, match="1 stray"):
        strayed = draw(grid_of([*points, (1e7, 0, 0)], type="index"), size=(60, 60))
    assert_array_equal(strayed, draw(grid_of(points, type="index"), size=(60, 60)))


@pytest.mark.parametrize("count", [2000, 30_000])
def test_spacing_of_points_on_a_sphere(count):
    spacing = Scene(grid_of(shell(300, count), type="index")).spacing()
    assert spacing == pytest.approx(300 * np.sqrt(4 * np.pi / count), rel=0.35)


def test_a_sparse_cloud_is_drawn_as_a_surface():
    grid, middle = grid_of(shell(100, 8000)), np.s_[30:90, 30:90, 3]
    assert draw(grid, size=(120, 120))[middle].min() == 255
    assert draw(grid, size=(120, 120), style="cubes")[middle].min() < 255


@pytest.mark.parametrize("channels", [(), ["color"]], ids=["points", "index"])
@pytest.mark.parametrize(
    ("dtype", "top"),
    [("u1", 255), ("u2", 65_535), ("f4", 1), ("u2", 255), ("i8", 255), ("f4", 255), ("f8", 65_535)],
)
def test_colours_are_the_grids_own(device, channels, dtype, top):
    color = (np.where(LEFT[:, None], (0.8, 0.1, 0.1), (0.1, 0.1, 0.8)) * top).astype(dtype)
    grid = grid_of(WALL, attributes={"color": color}, channels=channels)
    left, right = halves(draw(grid, device, **SMALL))
    assert (hue(left), hue(right)) == ("r", "b")
    assert 150 < left[0] < 230
    assert left[1] < 60


def test_las_classes_have_their_usual_colours():
    grid = grid_of(WALL, attributes={"classification": np.where(LEFT, 9, 5).astype("u1")})
    assert tuple(map(hue, halves(draw(grid, **SMALL)))) == ("b", "g")


def test_blank_colours_and_classes_are_passed_over():
    blank = {"color": np.zeros((64, 3), "u2"), "classification": np.zeros(64, "u1")}
    assert_array_equal(draw(grid_of(WALL, attributes=blank), **SMALL), draw(grid_of(WALL), **SMALL))


def test_a_colour_map_runs_over_the_range():
    grid = grid_of(WALL, attributes={"heat": np.where(LEFT, 10.0, 20.0)})
    options = {**SMALL, "color": "heat", "colormap": "diverging"}
    assert tuple(map(hue, halves(draw(grid, **options, limits=(10, 20))))) == ("b", "r")
    assert tuple(map(hue, halves(draw(grid, **options, limits=(30, 40))))) == ("b", "b")


def test_height_follows_the_up_axis():
    picture = draw(grid_of(WALL), **SMALL, color="height")
    assert (hue(picture[6, 32, :3]), hue(picture[57, 32, :3])) == ("r", "b")


def test_level_tells_tiles_from_leaves():
    grid = make_sphere(30, fog=True)
    assert hue(draw(grid, **SMALL, color="level")[32, 32, :3]) == "r"
    grid.nodes("leaf")["mask"] = 0
    assert hue(draw(grid, **SMALL, color="level")[32, 32, :3]) == "g"


@pytest.mark.parametrize(
    ("color", "explained"), [("height", True), ("level", True), ("none", False)]
)
def test_the_legend_has_its_own_margin(color, explained):
    size, grid = (400, 240), grid_of(block(3, 9, 3))
    margin = draw(grid, size=size, color=color)[:, -legend_width(size) :, 3]
    assert margin.any() == explained
    assert not draw(grid, size=size, color=color, legend=False)[:, -legend_width(size) :, 3].any()


def test_a_zoomed_view_stays_out_of_the_legend():
    size = (400, 240)
    opacity = draw(grid_of(WALL), size=size, view="front", up="y", color="height", zoom=9)[0, :, 3]
    assert np.flatnonzero(opacity).tolist() == list(range(size[0] - legend_width(size)))


def test_nodes_are_outlined():
    """A wall two leaves wide shows three upright edges."""
    grid, options = (
        grid_of(block(16, 8, 1)),
        {**SMALL, "size": (101, 64), "color": "none", "zoom": 0.8},
    )
    camera, hits = march(grid, **options)
    changed = (draw(grid, **options, nodes=True) != draw(grid, **options)).any(axis=2)
    edges = camera.project(np.array([[x - 0.5, 4, 0] for x in (0, 8, 16)]))[:, 0]
    distance = abs(np.arange(101)[:, None] + 0.5 - edges)
    assert changed[32, distance.argmin(axis=0)].all()
    assert not changed[32, (distance.min(axis=1) > 2.5) & (hits.depth[32] < FAR)].any()


def test_outlines_that_would_smear_are_left_out():
    with pytest.warns(VdbtoolWarning, match="leaf nodes are too small"):
        draw(grid_of(shell(100, 500)), size=(60, 60), nodes=True)


def test_an_empty_grid_gives_the_background():
    with pytest.warns(VdbtoolWarning):
        grid = grid_of(np.empty((0, 3)))
    with pytest.warns(VdbtoolWarning, match="no voxel is active"):
        picture = draw(grid, size=(9, 5), background="light")
    assert picture.shape == (5, 9, 4)
    assert picture.min() > 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (0, 5)}, "from 1 to"),
        ({"size": (9000, 9000)}, "over the limit"),
        ({"view": (0, 0, 0)}, "no direction"),
        ({"view": "aslant"}, "front, right"),
        ({"up": "w"}, "unknown up axis"),
        ({"zoom": float("nan")}, "zoom"),
        ({"colormap": "jet"}, "viridis"),
        ({"limits": (2, 1)}, "ascending"),
        ({"style": "oil"}, "cubes"),
        ({"background": "red"}, "dark, light"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        RenderOptions(**options)


def test_an_unknown_colour_lists_the_known(ball):
    with pytest.raises(UsageError, match=r"'heat'; use one of .*level.*intensity"):
        draw(ball, **SMALL, color="heat")
    with pytest.raises(UsageError, match="a colour already"):
        draw(ball, **SMALL, colormap="gray")


@pytest.mark.parametrize("fog", [True, False])
def test_a_damaged_grid_is_drawn_or_refused(device, fog):
    sound, random, drawn = make_sphere(5, fog=fog, center=(20, 20, 20)), np.random.default_rng(4), 0
    words = np.flatnonzero(sound.data.view(np.uint32))
    for _ in range(40):
        data = sound.data.copy()
        chosen = [random.choice(words[:120]), random.choice(words[-2000:])]
        data.view(np.uint32)[chosen] = random.choice([0, 1, 2**31, 0x7F800000, 2**32 - 1], 2)
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("ignore", VdbtoolWarning)
            try:
                drawn += draw(GridBuffer(data), device, size=(20, 16), color="value").any()
            except VdbtoolError as error:
                assert str(error).startswith("grid: ")
    assert 10 < drawn < 40


def test_voxels_that_are_not_cubes_keep_their_shape(device):
    sizes = (1, 4, 0.5)
    seen = draw(grid_of(block(16, 4, 1) * sizes, sizes), device, **SMALL)[..., 3] > 127
    assert seen.any(axis=0).sum() == seen.any(axis=1).sum() == 58


def test_thin_rods_do_not_fall_between_the_rays(device):
    rods = grid_of(block(3, 3, 1) * 10, (0.01, 0.01, 5), type="index")
    seen = draw(rods, device, size=(63, 63), view="top", up="z")[..., 3] > 0
    assert seen.reshape(3, 21, 3, 21).any(axis=(1, 3)).all()


@pytest.mark.parametrize(
    "kind", [{}, {"channels": ["class_scores", "one"]}], ids=["points", "index"]
)
def test_a_wide_array_is_drawn_a_component_at_a_time(device, kind):
    scores = np.random.default_rng(0).random((len(WALL), 12), "f4")
    grid = grid_of(WALL, attributes={"class_scores": scores, "one": scores[:, 11]}, **kind)
    assert_array_equal(*(draw(grid, device, color=c, **SMALL) for c in ("class_scores_11", "one")))
    assert_array_equal(*(draw(grid, device, color=c, **SMALL) for c in ("auto", "height")))
    with pytest.raises(UsageError, match="class_scores_0 to class_scores_11"):
        draw(grid, device, color="class_scores", **SMALL)
    with pytest.raises(UsageError, match="cannot colour by 'class_scores_12'"):
        draw(grid, device, color="class_scores_12", **SMALL)


@pytest.mark.parametrize("channel", ["label:std", "label:p50", "normal:std"])
def test_a_spread_is_neither_a_class_nor_a_direction(channel):
    attributes = {"label": WALL[:, 0].astype("u1"), "normal": np.ones((len(WALL), 3))}
    grid = grid_of(WALL, 4, attributes=attributes, channels=[channel])
    assert choose(grid, CPU, channel.partition(":")[0], "height").colormap == "viridis"
