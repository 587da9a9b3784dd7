"""The benchmark clouds, generated bit for bit the same by NumPy and CuPy, and their right answers.

Six of the seven come from the Stanford dragon, whose folder the caller names.
"""

from functools import cache
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, Pair, to_host
from vdbtool.errors import UsageError, VdbtoolError, check_choice
from vdbtool.formats.stream import open_stream
from vdbtool.formats.text.lines import Lines
from vdbtool.output import StrPath
from vdbtool.threads import blocks

DRAGON, SMALL_DRAGON = "dragon_vrip.ply.gz", "dragon_vrip_res2.ply.gz"

#: NanoVDB 32.9.2's PointsToGrid (nvcc 13.0, -O3, sm_90) was timed on this, by our method.
RECORDED_CARD = "NVIDIA H100 80GB HBM3"


class Workload(NamedTuple):
    points: int
    voxel_size: float
    counts: tuple[int, int, int, int]  #: upper nodes, lower nodes, leaves, voxels
    nanovdb_ms: tuple[float, float]  #: for an index grid and for a point grid


WORKLOADS = {
    # Launch overhead, then two where nearly all the time goes into writing nodes.
    "dragon-4t": Workload(100_250, 1e-3, (4, 7, 1_527, 68_547), (0.69, 0.71)),
    "dragon-200t": Workload(437_645, 5e-6, (206, 167_720, 407_197, 432_240), (3.32, 4.74)),
    "dragon-6000t": Workload(437_645, 1e-6, (5932, 376_144, 429_263, 434_856), (7.66, 9.13)),
    # A dense scan in random order; the same with 64 stray returns; a 20 km road in scan order.
    "surface-10m": Workload(10**7, 2e-4, (4, 120, 40_575, 1_966_369), (2.57, 3.15)),
    "surface-100m": Workload(10**8, 1e-4, (4, 542, 164_749, 9_057_851), (18.4, 23.4)),
    "outliers-10m": Workload(10**7, 2e-4, (68, 184, 40_639, 1_966_431), (38.8, 39.4)),
    "corridor-50m": Workload(5 * 10**7, 0.1, (49, 10_819, 2_086_161, 39_792_948), (19, 27.8)),
}

_ROWS_AT_ONCE = 1 << 23


def make(name: str, dragon_dir: StrPath | None, xp: ModuleType = np) -> tuple[Array, float]:
    """A workload's (n, 3) float32 points, and its voxel size."""
    check_choice("workload", name, WORKLOADS)
    n, voxel_size = WORKLOADS[name][:2]
    if name == "corridor-50m":
        return corridor(n, xp), voxel_size
    if dragon_dir is None:
        raise UsageError(f"{name} is made from the Stanford dragon", "give --dragon its folder")
    if name.startswith("dragon"):
        file = SMALL_DRAGON if name == "dragon-4t" else DRAGON
        return xp.asarray(read_mesh(dragon_file(dragon_dir, file))[0]), voxel_size
    points = surface(n, read_mesh(dragon_file(dragon_dir)), xp)
    if name == "outliers-10m":
        strays = (uniform(64 * 3, 8, xp).reshape(64, 3) - 0.5) * 100
        points[:: n // 64] = strays.astype(np.float32)
    return points, voxel_size


def dragon_file(folder: StrPath, name: str = DRAGON) -> Path:
    """One of the dragon's files, gzipped or as it comes out of Stanford's archive."""
    for path in (Path(folder, name), Path(folder, name.removesuffix(".gz"))):
        if path.is_file():
            return path
    raise VdbtoolError(f"{folder}: has no {name.removesuffix('.gz')}", "name the dragon's folder")


@cache
def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and triangles of one of the dragon's ASCII files."""
    try:
        with open_stream(str(path)) as stream:
            text = Lines(stream.decompressed()).take()
            lines = (line for block in text for _, line in block.numbered())
            header = list(iter(lambda: next(lines).strip(), "end_header"))
            n, m = (int(line.split()[2]) for line in header if line.startswith("element"))
            vertices = np.loadtxt(islice(lines, n), np.float32)
            return vertices, np.loadtxt(islice(lines, m), np.int32)[:, 1:]
    except (ValueError, IndexError):
        raise VdbtoolError(f"{path}: is not the Stanford dragon as it is distributed") from None


def uniform(n: int, stream: int, xp: ModuleType, first: int = 0) -> Array:
    """``n`` float64 in [0, 1), from place ``first`` of a stream: SplitMix64 of a counter."""
    u = np.uint64
    z = (xp.arange(n, dtype=u) + u((stream << 40) + first)) * u(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u(30))) * u(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u(27))) * u(0x94D049BB133111EB)
    return ((z ^ (z >> u(31))) >> u(11)).astype(np.float64) * 2.0**-53


def surface(n: int, mesh: tuple[np.ndarray, np.ndarray], xp: ModuleType) -> Array:
    """Random points on a mesh's triangles."""
    vertices, faces = mesh
    corners = xp.asarray(np.ascontiguousarray(vertices.astype(np.float64)[faces].T))
    points = xp.empty((n, 3), np.float32)
    for span in blocks(n, _ROWS_AT_ONCE):
        pick, s, t = (uniform(span.stop - span.start, k, xp, span.start) for k in (1, 2, 3))
        face, outside = (pick * len(faces)).astype(np.int64), s + t > 1
        s, t = xp.where(outside, 1 - s, s), xp.where(outside, 1 - t, t)
        for axis in range(3):
            a, b, c = (corners[axis, corner][face] for corner in range(3))
            points[span, axis] = a + s * (b - a) + t * (c - a)
    return points


def corridor(n: int, xp: ModuleType) -> Array:
    """A road survey 20 km long and 50 m wide."""
    points = xp.empty((n, 3), np.float32)
    for span in blocks(len(points), _ROWS_AT_ONCE):
        count, start = span.stop - span.start, span.start
        jitter, across, tree, height = (uniform(count, k, xp, start) for k in (4, 5, 6, 7))
        x = (xp.arange(count, dtype=np.float64) + start) * (20_000 / n) + jitter
        ground = xp.abs(xp.fmod(x, 800) - 400) * 0.05 + 10
        points[span, 0] = x
        points[span, 1] = across * 50 + 100
        points[span, 2] = ground + xp.where(tree < 0.01, height * 4, 0)
    return points


def rays(n: int, points: Array, voxel_size: float, xp: ModuleType) -> Pair:
    """float32 origins and unit directions, of which neighbours have nothing in common.

    A ray starts 500 voxels from one of the points, and aims within 50 of it on each axis.
    """

    def centred(stream: int) -> Array:
        return uniform(3 * n, stream, xp).reshape(n, 3) - 0.5

    def lengths(rows: Array) -> Array:
        return xp.sqrt((rows * rows).sum(axis=1))[:, None]

    targets = points[(uniform(n, 9, xp) * len(points)).astype(np.int64)].astype(np.float64)
    outward = centred(10)
    origins = targets + outward * (500 * voxel_size / lengths(outward))
    inward = targets + centred(11) * (100 * voxel_size) - origins
    return origins.astype(np.float32), (inward / lengths(inward)).astype(np.float32)


def ply_header(encoding: str, count: int, colors: tuple[str, ...] = ()) -> bytes:
    lines = ["ply", f"format {encoding} 1.0", f"element vertex {count}"]
    lines += [f"property float {axis}" for axis in "xyz"]
    lines += [f"property uchar {name}" for name in colors]
    return "\n".join([*lines, "end_header", ""]).encode()


def write_ply(path: Path, xyz: Array) -> Path:
    """Binary PLY of float32 positions."""
    with path.open("wb") as file:
        file.write(ply_header("binary_little_endian", len(xyz)))
        file.writelines(to_host(xyz[span]).data for span in blocks(len(xyz), 1 << 22))
    return path


def tiled(n: int, tiles: int, skewed: bool, xp: ModuleType) -> Array:
    """Points for voxel size 1, in a 100-voxel cube in each tile: evenly, or all but one per tile in
    the first."""
    tile = xp.arange(n)
    tile = xp.where(tile < tiles, tile, 0) if skewed else tile % tiles
    cells = tile % 20, tile // 20 % 20, tile // 400
    axes = [cell * 4096 + uniform(n, 9 + axis, xp) * 100 for axis, cell in enumerate(cells)]
    return xp.stack(axes, axis=1).astype(np.float32)
