"""Planes, as cells, as pictures and as text."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.render.scenes import block, grid_of, reference_grids
from vdbtool.errors import UsageError, VdbtoolError, VdbtoolWarning
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.ops.sphere import make_sphere
from vdbtool.render.blocks import colored_lines, plain_lines
from vdbtool.render.canvas import THEMES
from vdbtool.render.slices import SliceOptions, cut, draw_plane, plane_room

ROOM = (400, 400)


def plane_of(grid, room=ROOM, device="cpu", **options):
    return cut(grid, SliceOptions(**options), room, device)


def shown_voxels(plane):
    rows, columns = np.nonzero(plane.shown)
    return sorted(zip(plane.across[columns].tolist(), plane.up[rows].tolist(), strict=True))


def test_the_fog_sphere_is_a_shell_of_leaves_around_tiles(device):
    plane = plane_of(make_sphere(40, fog=True), device=device, color="level", at=0)
    names = dict(zip(map(tuple, plane.palette.colors.tolist()), plane.palette.names, strict=True))
    outward = [names[tuple(rgb)] for rgb in plane.rgb[plane.up == 0][0, plane.across >= 0].tolist()]
    assert outward == ["lower tile"] * 32 + ["leaf"] * 9 + ["leaf, inactive"] * 7


@pytest.mark.parametrize(
    ("axis", "at", "expected"),
    [("x", 1, [(-2, 3), (5, 3)]), ("y", -2, [(1, 3), (9, 4)]), ("z", 3, [(1, -2), (1, 5)])],
)
def test_a_plane_shows_its_own_voxels(device, axis, at, expected):
    plane = plane_of(grid_of([(1, -2, 3), (1, 5, 3), (9, -2, 4)]), device=device, axis=axis, at=at)
    assert shown_voxels(plane) == expected
    assert plane.up[0] > plane.up[-1]


def test_a_world_position_picks_its_voxel():
    grid = grid_of([(0, 0, 10), (1, 0, 10.5), (2, 0, 11)], 0.5)
    assert shown_voxels(plane_of(grid, at=10.25, world=True)) == [(2, 0)]
    assert shown_voxels(plane_of(grid)) == [(2, 0)]


def test_a_shrunken_plane_loses_no_lone_voxel():
    voxels = np.random.default_rng(1).integers(-3000, 3000, (5, 3)) * (1, 1, 0)
    plane = plane_of(grid_of(voxels, type="index"), (60, 40))
    assert plane.shown.shape[0] <= 40
    assert plane.shown.shape[1] <= 60
    assert plane.shown.sum() == 5


def test_a_level_set_shows_both_sides():
    plane = plane_of(make_sphere(10, fog=False))
    assert (plane.palette.low, plane.palette.high) == (-3, 3)
    assert plane.rgb[16, 16].argmax() == 2
    assert plane.rgb[0, 0].argmax() == 0


def test_an_index_grid_shows_its_channel():
    grid = grid_of(block(4, 1, 1), attributes={"heat": np.arange(4.0) + 7}, channels="heat")
    ramp = plane_of(grid).palette
    assert (ramp.title, ramp.low, ramp.high) == ("heat", 7, 10)


def test_a_plane_beside_the_grid_is_empty():
    with pytest.warns(VdbtoolWarning, match="z = 50 misses the voxels at 0 to 1"):
        plane = plane_of(grid_of(block(2, 2, 2)), at=50)
    assert not plane.shown.any()
    assert next(plain_lines(plane)).startswith("z = 50")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"at": 0.5}, "world=True"), ({"at": 2.0**31}, "outside"), ({"axis": "xy"}, "unknown axis")],
)
def test_bad_planes_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        plane_of(grid_of(block(2, 2, 2)), **options)


def test_a_rotated_grid_has_no_plane_at_a_world_position(shared):
    with pytest.raises(VdbtoolError, match="rotated"):
        plane_of(read_grid(shared / "grids" / "float_rotated.nvdb"), at=0, world=True)


def test_the_picture_enlarges_cells_evenly():
    size, grid = (100, 100), grid_of([(0, 0, 0), (7, 7, 0), (6, 7, 0)])
    plane = plane_of(grid, plane_room(size, False))
    solid = np.array(draw_plane(plane, size, THEMES["none"], False))[..., 3] == 255
    assert_array_equal(solid[6:94, 6:94], np.kron(plane.shown, np.ones((11, 11))))
    assert solid.sum() == 3 * 11 * 11


def test_text_has_square_cells():
    plane = plane_of(grid_of([(0, 7, 0), (2, 6, 0), (3, 6, 0), (3, 7, 0), (3, 7, 0)]))
    assert list(plain_lines(plane))[:2] == ["..    @@", "    ...."]
    first = next(colored_lines(plane, true_color=True))
    assert (
        re.sub("\x1b.*?m", "", first)
        == "\N{UPPER HALF BLOCK} \N{LOWER HALF BLOCK}\N{UPPER HALF BLOCK}"
    )
    assert "38;2;253;231;37;48;2;68;1;84m" in first
    assert ";2;" not in "".join(colored_lines(plane, true_color=False))


def test_a_name_cannot_drive_the_terminal():
    name = "\x1b]0;title\x07"
    plane = plane_of(grid_of(block(2, 1, 1), attributes={name: np.arange(2.0)}), color=name)
    for lines in (plain_lines(plane), colored_lines(plane, true_color=True)):
        assert list(lines)[-1].startswith(r"\x1b]0;title\x07: 0 ")


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::vdbtool.errors.VdbtoolWarning")
@pytest.mark.parametrize("color", ["auto", "level"])
def test_every_reference_grid_is_sliced(shared, color):
    for grid in reference_grids(shared):
        plane = plane_of(grid, (40, 30), color=color)
        assert draw_plane(plane, (320, 200), THEMES["dark"], True).size == (320, 200)
        assert plane.caption in plain_lines(plane)
        assert plane.caption in colored_lines(plane, true_color=True)


@pytest.mark.parametrize("rows", [8, 24, 40])
def test_a_picture_at_a_fractional_scale_shows_its_last_cells(rows):
    plane = plane_of(grid_of([(0, 0, 0), (63, rows - 1, 0)]), color="none")
    for width in range(73, 218):
        picture = np.asarray(draw_plane(plane, (width, 200), THEMES["none"], legend=False))
        up, across = np.nonzero(picture[..., 3] == 255)
        assert np.ptp(across) + 1 == plane_room((width, 200), legend=False)[0]
        assert abs(np.ptp(up) + 1 - (np.ptp(across) + 1) * rows / 64) <= 0.5


@pytest.mark.parametrize("sizes", [(0.5, 1, 4), (4, 1, 0.02)])
def test_a_picture_has_the_proportions_of_the_world(sizes):
    square = block(round(32 / sizes[0]), 1, round(32 / sizes[2])) * sizes
    plane = plane_of(grid_of(square, sizes, type="index"), plane_room((200, 200), False), axis="y")
    opaque = np.array(draw_plane(plane, (200, 200), THEMES["none"], False))[..., 3] == 255
    assert opaque.any(axis=0).sum() == pytest.approx(opaque.any(axis=1).sum(), abs=2)
    assert opaque.any(axis=0).sum() > 150


def test_a_wide_channel_is_passed_over_unless_a_component_is_named():
    grid = grid_of(block(2, 2, 1), attributes={"f": np.eye(4, 9)}, channels=["f", "count"])
    assert [plane_of(grid, color=c).palette.title for c in ("auto", "f_3")] == ["count", "f_3"]
