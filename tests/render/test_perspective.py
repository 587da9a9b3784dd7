"""Pictures in perspective, against ``Grid.raycast`` and a pinhole model that is written here."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vdbtool
from tests.render.scenes import block, draw, grid_of, march, shell
from vdbtool.errors import UsageError, VdbtoolWarning
from vdbtool.grid.transform import Transform
from vdbtool.kernels.pixels import FAR
from vdbtool.ops.sphere import make_sphere
from vdbtool.render.frame import RenderOptions
from vdbtool.render.legend import legend_width

pytestmark = pytest.mark.filterwarnings("error")

ABOVE = np.array([0, 0, 1.0])
SURVEY = np.array([512_345.0, 5_412_345, 300])


def room(sides=(41, 31, 13)):
    cells = block(*sides)
    return cells[((cells == 0) | (cells == np.subtract(sides, 1))).any(axis=1)]


def pinhole_axes(eye, look_at):
    forward = np.subtract(look_at, eye) / np.linalg.norm(np.subtract(look_at, eye))
    right = np.cross(forward, ABOVE) / np.linalg.norm(np.cross(forward, ABOVE))
    return right, np.cross(right, forward), forward


def pinhole_rays(eye, look_at, size, fov):
    """A direction for each pixel, row by row from the top, that goes forward by 1."""
    right, up, forward = pinhole_axes(eye, look_at)
    pitch = 2 * np.tan(np.radians(fov) / 2) / max(size)
    across, down = ((np.arange(n) - (n - 1) / 2) * pitch for n in size)
    return (forward + across[:, None] * right - down[:, None, None] * up).reshape(-1, 3)


def pinhole_pixels(points, eye, look_at, size, fov):
    """Each point's column and row, and whether it is in front of the eye and in the picture."""
    x, y, z = pinhole_axes(eye, look_at) @ (points - np.asarray(eye)).T
    pitch = 2 * np.tan(np.radians(fov) / 2) / max(size)
    pixels = np.floor(np.divide(size, 2) + np.transpose([x / z, -y / z]) / pitch).astype(int)
    return pixels, (z > 0) & ((pixels >= 0) & (pixels < size)).all(axis=1)


def assert_pixels_are_raycasts(grid, device, **lens):
    _, hits = march(grid, device, up="z", **lens)
    directions = pinhole_rays(**lens)
    cast = vdbtool.Grid(grid).raycast(np.tile(lens["eye"], (len(directions), 1)), directions)
    seen = hits.depth.ravel() < FAR
    assert seen.sum() > 100
    assert_array_equal(seen, cast.hit)
    assert_array_equal(hits.ijk.reshape(-1, 3)[seen], cast.ijk[seen])
    ahead = cast.distance[seen] / np.linalg.norm(directions[seen], axis=1)
    depth = hits.depth.ravel()[seen]
    assert_allclose(depth / depth.max(), ahead / ahead.max(), rtol=1e-5)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("place", ["plain", "turned", "survey"])
def test_pixels_are_the_voxels_that_raycast_finds(device, place, seed):
    """The eye is among the voxels, or for odd seeds outside them. None is so far as to be a dot."""
    random = np.random.default_rng(seed)
    grid = grid_of(random.integers(-12, 12, (400, 3)), type="index")
    if place == "turned":
        matrix = np.array([[0.6, -1.6, 0], [0.8, 1.2, 0.1], [0, 0, -0.7]])
        grid.transform = Transform(matrix, np.linalg.inv(matrix), np.array([5.0, 6, 7]))
    elif place == "survey":
        grid.transform = Transform.aligned(0.05, SURVEY)
    places = random.uniform(-4, 4, (2, 3))
    places[0] += seed % 2 * 20
    eye, look_at = grid.transform.to_world(places)
    size, fov = tuple(random.integers(80, 110, 2).tolist()), random.uniform(30, 80)
    lens = dict(eye=tuple(eye), look_at=tuple(look_at), size=size, fov=fov)
    assert_pixels_are_raycasts(grid, device, **lens)


@pytest.mark.parametrize("eye", [(30.1, -9.2, 7.3), (2.1, 1.2, 0.3), (13.6, 0.2, 0.3)])
def test_a_level_set_is_seen_from_outside_inside_and_its_band(device, eye):
    lens = dict(eye=eye, look_at=(0.3, 5.1, 0.2), size=(45, 38), fov=100)
    assert_pixels_are_raycasts(make_sphere(12, fog=False), device, **lens)


def test_an_eye_sees_its_room_in_a_grid_as_wide_as_index_space(device):
    grid = grid_of([*room(), (2**31 - 1,) * 3, (-(2**31),) * 3], type="index")
    lens = dict(eye=(5.1, 6.2, 7.3), look_at=(40, 20, 5), size=(50, 40), fov=70)
    assert_pixels_are_raycasts(grid, device, **lens)
    plain = draw(grid_of(room()), up="z", color="none", **lens).astype(int)
    assert abs(draw(grid, device, up="z", color="none", **lens) - plain).mean() < 0.5


def test_an_eye_sees_strays():
    grid = grid_of([*shell(200, 20_000), (1e7, 0, 0)], type="index")
    picture = draw(grid, size=(21, 21), eye=(1e7, 0, 5), view="top", up="z")
    assert picture[10, 10, 3] == 255


@pytest.mark.parametrize("view", [None, "top", (-1, 0.2, 0.1)], ids=str)
@pytest.mark.parametrize(("size", "fov"), [((120, 50), None), ((50, 120), 110), ((80, 80), 2)])
def test_perspective_frames_the_whole_grid(view, size, fov):
    grid = grid_of(block(19, 9, 5) * 0.5 + SURVEY, 0.5)
    seen = draw(grid, size=size, view=view, perspective=True, fov=fov)[..., 3] > 127
    ends = np.array([(used.min(), used.max() + 1) for used in np.nonzero(seen.T)])
    shares = ends / np.array(size)[:, None]
    assert shares.min() > 0.03
    assert shares.max() < 0.97
    assert np.ptp(shares, axis=1).max() > 0.85


def test_perspective_draws_what_is_farther_smaller():
    picture = draw(
        grid_of(block(9, 40, 1)), size=(90, 90), view=(0, -1, 1), up="z", perspective=True
    )
    widths = (picture[..., 3] > 127).sum(axis=1)
    far, *_, near = widths[widths > 0][2:-2]
    assert near > 1.5 * far


@pytest.mark.parametrize(
    ("given", "same"),
    [
        (dict(eye=(60, -20, 30)), dict(look_at=(20, 15, 6))),
        (dict(eye=(5, 6, 10)), dict(look_at=(20, 15, 10))),
        (dict(eye=(20, 15, 6)), dict(look_at=(20, 30, 6))),
        (dict(eye=(20.1, 15, 3)), dict(view="front")),
        (dict(eye=(5, 6, 4), view="left"), dict(view=None, look_at=(9, 6, 4))),
        (dict(eye=(5, 6, 4), look_at=(5, 6, 0)), dict(look_at=None, view="top")),
        (dict(eye=(5, 6, 4), look_at=(5, 6, 9)), dict(look_at=None, view="bottom")),
        (dict(eye=(5, 6, 4), fov=90, zoom=3**0.5), dict(fov=None, zoom=1)),
    ],
    ids=str,
)
def test_ways_to_give_one_view(given, same):
    grid, options = grid_of(room()), dict(size=(41, 31), up="z", **given)
    assert_array_equal(march(grid, **options)[1].ijk, march(grid, **options | same)[1].ijk)


@pytest.mark.parametrize("look_at", [(1, 0, -1), (1, 1, -3), (0, 0, -1)])
def test_a_floor_has_one_shade_up_to_the_pictures_border(device, look_at):
    """Its normal is the same at every pixel, however the rays lean and however far they go."""
    options = dict(size=(64, 48), view=tuple(-np.array(look_at)), up="z", color="none")
    floor = grid_of(block(120, 120, 1) - (60, 60, 0), type="index")
    parallel = draw(floor, **options, style="cubes")[24, 32]
    picture = draw(floor, device, **options, style="cubes", eye=(0, 0, 5), fov=70)
    assert_allclose(picture, np.broadcast_to(parallel, picture.shape), atol=6)


@pytest.mark.parametrize("style", ["cubes", "smooth"])
def test_shading_does_not_depend_on_how_far_the_grid_goes_on(device, style):
    options = dict(size=(90, 70), eye=(70, 10, 30), look_at=(0, 0, 0), color="none", up="z")
    near, both = (
        draw(grid_of([*shell(30, 5000), *more], type="index"), device, **options, style=style)
        for more in ([], [(3000, 0, 0)])
    )
    assert abs(near.astype(int) - both).mean() < 1


def test_far_voxels_are_not_lost_between_the_rays(device):
    voxels = np.random.default_rng(2).integers(-(2**17), 2**17, (60, 3))
    lens = dict(eye=(5, 6, 7), look_at=(9, 7, 6), size=(190, 170), fov=120)
    _, hits = march(grid_of(voxels, type="index"), device, up="z", **lens)
    pixels, in_view = pinhole_pixels(voxels, **lens)
    assert 5 < in_view.sum() == (hits.depth < FAR).sum()
    assert_array_equal(hits.ijk[pixels[in_view, 1], pixels[in_view, 0]], voxels[in_view])


def test_outlines_lie_on_a_leafs_edges_even_from_inside_it():
    """Four of the edges pass behind the eye. The only voxel is out of the way."""
    lens = dict(eye=(57.2, 59.1, 60.3), look_at=(64, 60, 59), size=(120, 100), fov=130)
    with pytest.warns(VdbtoolWarning, match="nothing is in view"):
        picture = draw(grid_of([(56, 59, 60)]), up="z", nodes=True, **lens).astype(int)
    amber = np.argwhere((picture[..., 0] > picture[..., 2] + 100) & (picture[..., 3] > 30))[:, ::-1]
    ends = 55.5, 63.5
    flat = [(t, a, b) for t in np.linspace(*ends, 600) for a in ends for b in ends]
    pixels, in_view = pinhole_pixels(np.vstack([np.roll(flat, n, 1) for n in range(3)]), **lens)
    apart = abs(amber[:, None] - np.unique(pixels[in_view], axis=0)).max(axis=2)
    assert apart.min(axis=1).max() <= 2
    assert np.mean(apart.min(axis=0) <= 1) > 0.95


def test_a_wall_shows_its_own_outlines_and_hides_those_behind_it():
    wall, options = block(1, 16, 16), dict(size=(60, 60), eye=(-9, 6, 9), look_at=(0, 8, 8), up="z")
    outlined = draw(grid_of(wall), nodes=True, **options)
    assert (outlined != draw(grid_of(wall), **options))[30, 30].any()
    assert_allclose(draw(grid_of([*wall, (20, 8, 8)]), nodes=True, **options), outlined, atol=1)


def test_the_view_is_centred_beside_the_legend():
    size, eye = (400, 240), (5, 15, 6)
    _, hits = march(grid_of(room()), size=size, eye=eye, up="z")
    opacity = draw(grid_of(room()), size=size, eye=eye, up="z")[0, :, 3]
    assert np.count_nonzero(opacity) == hits.depth.shape[1] < size[0] - legend_width(size)
    assert hits.ijk[120, hits.depth.shape[1] // 2].tolist() == [40, 15, 6]


def test_an_eye_in_a_voxel_sees_only_that(device):
    with pytest.warns(VdbtoolWarning, match="the eye is in an active voxel"):
        picture = draw(grid_of(room()), device, size=(30, 20), eye=(0, 5, 5))
    assert (picture == picture[0, 0]).all()
    assert picture[0, 0, 3] == 255


def test_an_eye_that_faces_away_is_told():
    with pytest.warns(VdbtoolWarning, match="nothing is in view"):
        picture = draw(grid_of(room()), size=(400, 240), eye=(50, 5, 5), view="left")
    assert not picture[:, : -legend_width((400, 240)), 3].any()


@pytest.mark.parametrize("size", [(1, 1), (300, 1), (9, 40)])
@pytest.mark.parametrize(("fov", "zoom"), [(1, 1000), (170, 0.01)])
def test_the_widest_and_narrowest_views_show_the_room(device, size, fov, zoom):
    picture = draw(grid_of(room()), device, size=size, eye=(5, 6, 7), fov=fov, zoom=zoom)
    assert picture[..., 3].all()
    assert picture[..., :3].any(axis=2).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(eye=(0, np.nan, 0)), "three finite numbers"),
        (dict(eye=(0, 0, 0), look_at=(np.inf, 0, 0)), "three finite numbers"),
        (dict(eye=(1, 2, 3), look_at=(1, 2, 3)), "the same point"),
        (dict(look_at=(1, 2, 3)), "a place to look from"),
        (dict(eye=(0, 0, 0), look_at=(1, 2, 3), view="top"), "use one of them"),
        *[(dict(fov=fov), "from 1 to 170") for fov in (0, 180, np.nan)],
    ],
)
def test_bad_cameras_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        RenderOptions(**options)


def test_a_far_eye_sees_a_speck_and_one_too_far_is_refused():
    assert draw(grid_of(room()), size=(21, 21), eye=(6e10, 0, 0))[10, 10, 3]
    with pytest.raises(UsageError, match="move it nearer"):
        draw(grid_of(room(), 0.01), eye=(1e308, 0, 0))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options",
    [
        dict(perspective=True),
        dict(perspective=True, style="cubes", size=(31, 17)),
        dict(eye=(3, 4, 5), fov=120, style="smooth"),
        dict(eye=(40, 4, 5), nodes=True, supersample=2),
        dict(eye=(300, 4, 5), fov=100),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::vdbtool.errors.VdbtoolWarning")
def test_gpu_draws_numpys_pixels(options):
    options = {"size": (97, 75), **options}
    for grid in (grid_of(shell(30, 5000)), make_sphere(30, fog=False)):
        assert_array_equal(draw(grid, "cuda", **options), draw(grid, "cpu", **options))
