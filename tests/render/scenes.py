"""Small grids to draw, and the steps of a frame."""

import numpy as np

import vdbtool
from tests.grids import list_grids
from vdbtool.arrays import to_host
from vdbtool.kernels.device import select
from vdbtool.kernels.pixels import Hits
from vdbtool.render.frame import Frame, RenderOptions
from vdbtool.render.picture import render
from vdbtool.render.scene import Scene


def grid_of(xyz, voxel_size=1, **options):
    return vdbtool.build(np.asarray(xyz, float), voxel_size, device="cpu", **options)._buffer


def block(*sides):
    return np.indices(sides).reshape(3, -1).T


def shell(radius, count):
    """Points spread evenly over a sphere."""
    z, turn = np.linspace(-1, 1, count), np.arange(count) * 2.399963
    ring = np.sqrt(1 - z * z)
    return radius * np.stack([ring * np.cos(turn), ring * np.sin(turn), z], axis=1)


def reference_grids(shared):
    for path in sorted((shared / "grids").glob("*.nvdb*")):
        yield from (stored.open() for stored in list_grids(path))


def march(grid, device="cpu", **options):
    """The camera, and on the host what its rays hit."""
    frame = Frame(grid, Scene(grid), RenderOptions(**options), select(device))
    return frame.camera, Hits(*map(to_host, frame.march()))


def draw(grid, device="cpu", **options):
    return np.array(render(grid, RenderOptions(**{"background": "none", **options}), device))
