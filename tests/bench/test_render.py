"""The render benchmark reports only frames that it has checked."""

import numpy as np
import pytest

from tests.helpers import stand_in
from vdbtool.bench import render as bench
from vdbtool.errors import VdbtoolError
from vdbtool.kernels.device import CPU, select
from vdbtool.kernels.pixels import FAR
from vdbtool.ops.sphere import make_sphere
from vdbtool.render.frame import RenderOptions

OPTIONS = RenderOptions(size=(32, 24))


@pytest.fixture
def grid():
    return make_sphere(6, fog=True, center=(20, 20, 20))


def test_every_stage_is_timed(grid, backend):
    result = bench.measure(grid, OPTIONS, backend)
    assert list(result["ms"]) == ["march", "paint", "shade", "frame", "picture"]
    assert result["rays"] == 32 * 24
    assert result["hits"] == pytest.approx(np.pi * 10**2, rel=0.25)


@pytest.mark.parametrize(
    ("part", "value", "message"), [("depth", FAR, "no ray hit"), ("ijk", 0, "not active")]
)
def test_wrong_hits_are_not_timed(grid, part, value, message):
    march = CPU.march.march

    def wrong(*arguments):
        hits = march(*arguments)
        getattr(hits, part)[...] = value
        return hits

    with pytest.raises(VdbtoolError, match=message):
        bench.measure(grid, OPTIONS, stand_in(CPU, "march", march=wrong))


@pytest.mark.gpu
def test_wrong_pixels_are_not_timed(grid):
    gpu = select("cuda")
    dim = stand_in(gpu, "shade", light=lambda *arguments: gpu.shade.light(*arguments) // 2)
    with pytest.raises(VdbtoolError, match="numbers of pixels that differ"):
        bench.measure(grid, OPTIONS, dim)
