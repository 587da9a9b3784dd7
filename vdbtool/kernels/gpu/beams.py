"""Launchers for ``cuda/beams.cu``."""

from collections.abc import Iterator

import numpy as np

from vdbtool.grid.transform import Transform
from vdbtool.kernels.beams import MapCheck, Sweep, Traffic
from vdbtool.kernels.gpu.launch import addresses, by_value, launch, read_back, struct, zeros
from vdbtool.kernels.gpu.search import LEVELS, POINTS, DevicePoints, Search, device_points

SENSOR = struct(place="3f8", max_range="f8")
COUNTING = struct(points=POINTS, tree=LEVELS, masks="u8", starts="u8", counts="u8", reached="u8")


class _BeamSearch(Search):
    def __init__(self, points: DevicePoints, sensor: np.ndarray) -> None:
        self._last_arguments = (sensor,)
        super().__init__(points)

    def _choose_kernel(self) -> tuple[int, int, int]:
        self._kernel, self._threads = "beams.find_tree", self._points.length
        return 2**62, 0, 0


def follow(
    sweep: Sweep, transform: Transform, max_range: float, check: MapCheck
) -> Iterator[Traffic]:
    points, sensor = device_points(sweep.xyz, transform), by_value(SENSOR, *sweep.sensor, max_range)
    search = _BeamSearch(points, sensor)
    check(search.find_lowers(lambda nodes: check(nodes, 0)), 0)
    check(search.find_leaves(), 0)
    leaves = search.find_voxels()
    check(search.counts, leaves.voxel_count)
    counts, reached = zeros((1 + leaves.voxel_count, 2), np.uint32), zeros(1, np.uint32)
    arrays = addresses(leaves.masks, leaves.starts, counts, reached)
    job = by_value(COUNTING, *points.fields, *search.levels(), *arrays)
    launch("beams.count", points.length, job, sensor, **points.defines)
    [total] = read_back(reached, 1)
    return iter([Traffic(leaves, counts, total, search.dropped)])
