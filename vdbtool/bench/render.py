"""Time one frame of ``render``, stage by stage, once its picture has been checked."""

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.bench.timing import Row, expect, expect_rows, median_ms
from vdbtool.errors import VdbtoolError
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.kernels.pixels import FAR, Hits
from vdbtool.render.frame import Frame, RenderOptions
from vdbtool.render.picture import render
from vdbtool.render.scene import Scene


def measure(grid: GridBuffer, options: RenderOptions, backend: Backend) -> Row:
    """Milliseconds until the device is idle, with the grid on it and the palette fitted.

    ``picture`` is all of ``render`` instead: the framing, the copies and the legend as well.
    """
    scene = Scene(grid)
    if not len(scene.boxes):
        raise VdbtoolError(f"{grid.source}: no voxel is active, so there is no frame to time")
    frame = Frame(grid, scene, options, backend)
    hits, pixels = _first_frame(frame)
    covered = _check_hits(scene.walk.grid, hits)
    if backend.is_gpu:
        expect_rows("pixels", pixels, _first_frame(Frame(grid, scene, options, CPU))[1])
    samples = frame.paint(hits, frame.look_up(hits))

    def whole() -> Array:
        found = frame.march()
        return frame.surface.draw(frame.paint(found, frame.look_up(found)))

    stages = {
        "march": frame.march,
        "paint": lambda: frame.paint(hits, frame.look_up(hits)),
        "shade": lambda: frame.surface.draw(samples),
        "frame": whole,
        "picture": lambda: render(grid, options, backend.name),
    }
    return {
        "hardware": backend.describe()["name"],
        "size": list(options.size),
        "rays": hits.depth.size,
        "hits": covered,
        "ms": {name: median_ms(work, backend) for name, work in stages.items()},
    }


def _first_frame(frame: Frame) -> tuple[Hits, np.ndarray]:
    hits = frame.march()
    values = frame.look_up(hits)
    frame.fit_palette(hits, values)
    return hits, to_host(frame.surface.draw(frame.paint(hits, values)))


def _check_hits(grid: GridBuffer, hits: Hits) -> int:
    """Rays that hit nothing, or stop anywhere, would be quick. Gives how many hit."""
    ijk = to_host(hits.ijk)[to_host(hits.depth) < FAR]
    if not len(ijk):
        raise VdbtoolError(f"{grid.source}: no ray hit the grid, so its time would mean nothing")
    expect("hits that are not active", np.count_nonzero(~CPU.lookup.lookup(grid, ijk).active), 0)
    return len(ijk)
