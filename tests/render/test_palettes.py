"""Colour maps, classes and the legend's ticks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from vdbtool.arrays import to_host
from vdbtool.kernels.pixels import SAMPLE, Measure, Reading, Swatches
from vdbtool.render import palettes
from vdbtool.render.legend import draw_legend, ticks


def painted(backend, palette, values, measure=None):
    swatches = Swatches(*map(backend.asarray, palette.swatches()))
    depth = backend.asarray(np.ones((1, len(values)), np.float32))
    samples = backend.paint.paint(backend.asarray(values), measure or Measure(), swatches, depth)
    return to_host(samples).view(SAMPLE)["rgb"][0, :, :3]


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f2", "f4", "f8"])
def test_a_ramp_gives_each_step_its_colour(backend, dtype):
    ramp = palettes.fit_ramp("", np.arange(256.0), "viridis", None)
    assert_array_equal(painted(backend, ramp, np.arange(256).astype(dtype)), ramp.colors)


def test_values_off_the_ramp(backend):
    values = np.array([-np.inf, -5, 0, 1, 7, np.inf, np.nan])
    ramp = palettes.fit_ramp("", values, "gray", (0, 1))
    assert painted(backend, ramp, values)[:, 0].tolist() == [48] * 3 + [248] * 3 + [128]


def test_a_vector_is_measured_by_its_length(backend):
    ramp = palettes.fit_ramp("", np.zeros(1), "magma", (0, 255))
    colors = painted(backend, ramp, np.array([[3, -4, 0, 12]], "f4"), Measure(Reading.LENGTH))
    assert_array_equal(colors, ramp.colors[[13]])


def test_a_class_keeps_its_colour_in_any_company(backend):
    few, many = (palettes.fit_classes("", np.array(v, float), {}) for v in ([7], [-1, 3, 7, 20]))
    assert many.names == ["-1", "3", "7", "20"]
    assert_array_equal(painted(backend, many, np.array([20, 7, -1])), many.colors[[3, 2, 0]])
    assert_array_equal(few.colors[0], many.colors[2])


def test_a_wild_value_does_not_take_the_ramp():
    values = np.linspace(0, 1, 1000)
    assert palettes.fit_ramp("", values, "gray", None).high == 1
    assert palettes.fit_ramp("", np.append(values, 1e9), "gray", None).high <= 1


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0, 1.0], ["0", "1"]),
        ([-0.25, 0.25], ["-0.2", "-0.1", "0.0", "0.1", "0.2"]),
        ([0.052, 0.198], ["0.075", "0.100", "0.125", "0.150", "0.175"]),
        ([5_412_300, 5_412_420], [f"5,412,{n}" for n in range(300, 421, 20)]),
        ([4, 4], ["4"]),
    ],
)
def test_ticks_are_round(values, labels):
    ramp = palettes.fit_ramp("", np.array(values, float), "gray", None)
    assert [label for _, label in ticks(ramp)] == labels


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=50)
@given(st.lists(st.floats(), max_size=30), st.text(max_size=60), st.booleans())
def test_any_values_and_title_get_a_legend(values, title, as_classes):
    values, picture = np.array(values), Image.new("RGBA", (320, 200))
    if as_classes:
        palette = palettes.fit_classes(f"A{title}", values, {})
    else:
        palette = palettes.fit_ramp(title, values, "viridis", None)
        labels = [label for _, label in ticks(palette)]
        assert 0 < len(set(labels)) == len(labels) < 9
    draw_legend(picture, palette, (255, 255, 255))
    assert picture.getbbox()[0] > 200
