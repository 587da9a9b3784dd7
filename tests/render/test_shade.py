"""The filters, on images whose right answer is plain."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from vdbtool.arrays import to_host
from vdbtool.kernels.pixels import FAR, SAMPLE
from vdbtool.render.camera import Camera
from vdbtool.render.surface import Finish, Surface

Y, X = np.indices((45, 67))


def samples_of(depth, gray=200):
    samples = np.zeros(depth.shape, SAMPLE)
    samples["depth"], samples["rgb"][..., :3] = depth, np.asarray(gray)[..., None]
    return samples.view(np.uint64)


def lit(backend, depth, gray=200, **finish):
    camera = Camera(*depth.shape[::-1], np.eye(3), np.zeros(3), np.array([0, -1, 0]))
    samples = backend.asarray(samples_of(depth, gray))
    return to_host(Surface(backend, camera, Finish(**finish)).draw(samples)).astype(int)


def test_closing_fills_gaps_and_keeps_the_outline(backend):
    inside = (abs(X - 30) <= 18) & (abs(Y - 21) <= 12)
    dots = np.where(inside & (X % 3 == 0) & (Y % 3 == 0), 50, FAR)
    assert_array_equal(lit(backend, dots, close=2), lit(backend, np.where(inside, 50, FAR)))


def test_a_pit_is_plugged_and_a_slot_is_not(backend):
    wall = np.full(X.shape, 50)
    pit = np.where((abs(X - 30) <= 4) & (abs(Y - 20) <= 4), 90, wall)
    slot = np.where(abs(X - 30) <= 4, 90, wall)
    assert_array_equal(lit(backend, pit, close=2), lit(backend, wall))
    assert_array_equal(lit(backend, slot, close=2), lit(backend, slot))


def test_smoothing_turns_stairs_into_a_slope(backend):
    middle = np.s_[15:-15, 20:-20]
    slope, stairs = 50 + X / 2, 50 + X // 4 * 2
    assert np.ptp(lit(backend, stairs)[middle][..., 0]) > 15
    assert_allclose(lit(backend, stairs, smooth=6)[middle], lit(backend, slope)[middle], atol=2)


def test_smoothing_keeps_surfaces_apart(backend):
    depth, gray = np.where(X < 30, 50, 200), np.where(X < 30, 250, 90)
    assert_array_equal(lit(backend, depth, gray, smooth=5), lit(backend, depth, gray))


def test_light_comes_from_the_upper_left(backend):
    inside = 400 - (X - 33) ** 2 - (Y - 22) ** 2
    ball = lit(backend, np.where(inside > 0, 50 - np.sqrt(abs(inside)), FAR))
    assert ball[14, 25, 0] > ball[22, 33, 0] > ball[33, 44, 0] + 30
    assert_array_equal(ball[..., 3], (inside > 0) * 255)


def test_a_ledge_shades_the_wall_beside_it(backend):
    wall = lit(backend, np.where(X < 20, 46, 50))[22, :, 0]
    assert wall[21] < wall[60] - 20
    assert wall[10] == wall[60]
