"""Choose a voxel size: from a resolution, from a limit on points, or from the points' spacing."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.builder.limits import finite_bounds
from vdbtool.builder.options import LARGEST, SMALLEST, BuildOptions
from vdbtool.builder.voxels import Voxels
from vdbtool.errors import TooLargeError, VdbtoolError
from vdbtool.grid.plan import NodeCheck
from vdbtool.grid.transform import Transform
from vdbtool.kernels.backend import Backend, VoxelRangeError
from vdbtool.ops.grouping import order_by_words

SAMPLE_POINTS = 1 << 15
_POINTS_PER_VOXEL = 4  # on average, which leaves few holes in a scanned surface


def choose_voxel_size(
    xyz: Array, options: BuildOptions, backend: Backend, check: NodeCheck
) -> float:
    """The edge of a cubic voxel, for ``options`` that give no size."""
    if options.resolution is not None:
        return size_for_resolution(finite_bounds(xyz, backend), options.resolution)
    if options.points_per_voxel is not None:
        return _size_for_points(xyz, options.points_per_voxel, options.origin, backend, check)
    sample = backend.rows.gather(xyz, backend.asarray(sample_rows(len(xyz)), np.uint32))
    return suggest_voxel_size(to_host(sample), len(xyz), options.origin)


def size_for_resolution(bounds: np.ndarray | None, resolution: int) -> float:
    return _storable(_longest_side(bounds) / (resolution - 1))


def sample_rows(count: int, most: int = SAMPLE_POINTS) -> np.ndarray:
    """Ascending rows, one from each of equal stretches, out of step with any scan pattern."""
    size = min(count, most)
    edges = np.arange(size + 1) * count // max(size, 1)
    jitter = np.arange(size, dtype=np.uint64) ** 2 * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)
    return edges[:-1] + jitter.astype(np.int64) % np.diff(edges)


def suggest_voxel_size(sample: np.ndarray, count: int, origin: Sequence[float]) -> float:
    """A round size at which ``count`` points like these would share each voxel with a few others.

    It rests on counts of occupied cells, to which a stray point adds one however far out it is.
    """
    thinning = count / max(len(sample), 1)
    finite = sample[np.isfinite(sample).all(axis=1)]
    if not len(finite):
        return 1.0
    reach = np.abs(np.quantile(finite.astype(np.float64), [0.01, 0.99], axis=0))
    finest = max(  # the positions must resolve a voxel, and its index must fit
        float(np.spacing(reach.max().astype(sample.dtype))),
        float(np.abs(np.quantile(finite - np.array(origin), [0.01, 0.99], axis=0)).max()) / 2**30,
    )
    points = finite[np.lexsort(finite.T)].astype(np.float64)
    points = points[np.append(True, (points[1:] != points[:-1]).any(axis=1))]
    if len(points) == 1:
        return _round_up(max(1.0, finest))
    if len(points) < len(finite) / 2:  # the sample has met most positions already
        thinning = 1
    points = points / 2 - np.median(points / 2, axis=0)  # halved, so that nothing overflows
    goal = max(len(points) / _POINTS_PER_VOXEL, min(len(points), 64))
    size = 2 * _bisect(lambda s: _cells(points, s) >= goal, np.abs(points).max())
    # Cells per doubling tell a line from a surface or a volume, and so how spacing scales.
    dimension = min(max(math.log2(_cells(points, size / 2) / _cells(points, size)) + 0.2, 1), 3)
    return _round_up(_storable(max(0.8 * size / thinning ** (1 / dimension), finest)))


def _bisect(fine_enough: Callable[[float], bool], start: float) -> float:
    """About the largest size below ``start`` that is fine enough."""
    low, high = math.log2(start) - 128, math.log2(start)
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (middle, high) if fine_enough(2**middle) else (low, middle)
    return 2**low


def _cells(points: np.ndarray, size: float) -> int:
    with np.errstate(all="ignore"):
        bits = (np.floor(points / size + 0.5) + 0.0).view(np.uint64)
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(29)
    mixed = np.sort(bits[:, 0] + bits[:, 1] * np.uint64(0xBF58476D1CE4E5B9) - 3 * bits[:, 2])
    return 1 + int(np.count_nonzero(np.diff(mixed)))


def _round_up(size: float) -> float:
    """The next of 1, 2, 5, 10, 20, ..."""
    exponent = math.floor(math.log10(size))
    return next(s for s in (float(f"{m}e{exponent}") for m in (1, 2, 5, 10, 20)) if s >= size)


def _size_for_points(
    xyz: Array, most: int, origin: Sequence[float], backend: Backend, check: NodeCheck
) -> float:
    points = distinct_positions(xyz, backend)

    def fullest(size: float) -> int:
        voxels = Voxels(points, Transform.aligned(size, origin), backend, check=check)
        return int(backend.measure.ranges(voxels.counts)[1])

    return size_for_limit(finite_bounds(xyz, backend), most, fullest)


def size_for_limit(bounds: np.ndarray | None, most: int, fullest: Callable[[float], int]) -> float:
    """A size with at most ``most`` distinct positions in any voxel, within 1% of one with more.

    ``fullest`` gives the most that any voxel of a size holds.
    """
    too_large = size = _storable(_longest_side(bounds))
    try:
        while (found := fullest(size)) > most:
            too_large, size = size, size / max(2, math.cbrt(found / most))
        while too_large > 1.01 * size:
            middle = math.sqrt(size * too_large)
            size, too_large = (middle, too_large) if fullest(middle) <= most else (size, middle)
    except (VoxelRangeError, TooLargeError) as error:
        raise (TooLargeError if isinstance(error, TooLargeError) else VdbtoolError)(
            f"no grid that fits has at most {most:,} distinct positions in each voxel: voxels "
            f"would be under {2 * size:.3g}",
            "allow more, or give `voxel_size=`",
        ) from None
    return size


def distinct_positions(xyz: Array, backend: Backend) -> Array:
    if not len(xyz):
        return xyz
    # Compared as bits, once -0.0 has become 0.0.
    bits = xyz.view(f"u{xyz.itemsize}")
    minus_zero, zero = bits.dtype.type(1 << 8 * xyz.itemsize - 1), bits.dtype.type(0)
    bits = backend.xp.where(bits == minus_zero, zero, bits)
    bits = backend.rows.gather(bits, order_by_words(bits, backend))
    heads = backend.xp.ones(len(bits), bool)
    heads[1:] = (bits[1:] != bits[:-1]).any(axis=1)
    return bits[heads].view(xyz.dtype)


def _longest_side(bounds: np.ndarray | None) -> float:
    return 0.0 if bounds is None else max(high - low for low, high in bounds.T.tolist())


def _storable(size: float) -> float:
    """Points that are all in one place fit a voxel of any size."""
    return min(max(size, SMALLEST), LARGEST) if size else 1.0
