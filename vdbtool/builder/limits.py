"""The limits of a build, each said with what was found and what to do."""

from collections.abc import Iterable, Sequence

import numpy as np

from vdbtool.arrays import Array
from vdbtool.builder.channel_specs import POSITION
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.crs import is_in_degrees
from vdbtool.formats.las.notes import LasNotes
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, MAX_LEAF_POINTS
from vdbtool.grid.transform import Transform, VoxelSize, edges, nearest_voxel
from vdbtool.kernels.backend import Backend, VoxelRangeError
from vdbtool.wording import counted

_AXES = {POSITION: (0, 1, 2), "x": (0,), "y": (1,), "z": (2,)}


class LeafOverflowError(VdbtoolError):
    """More points in one leaf than a point grid can hold."""


def check_leaf_points(points: int) -> None:
    if points > MAX_LEAF_POINTS:
        raise LeafOverflowError(
            f"one leaf of 8³ voxels has {points:,} points, and a point grid holds at most "
            f"{MAX_LEAF_POINTS:,}",
            "use a smaller voxel size, or `type='index'`",
        )


def finite_bounds(xyz: Array, backend: Backend) -> np.ndarray | None:
    """The (2, 3) float64 box of the finite points, or None if there are none."""
    box = backend.measure.ranges(xyz, finite=True).astype(np.float64)
    return box if box[0, 0] <= box[1, 0] else None


def join_bounds(boxes: Iterable[np.ndarray | None]) -> np.ndarray | None:
    found = np.array([box for box in boxes if box is not None], np.float64)
    return np.stack([found[:, 0].min(axis=0), found[:, 1].max(axis=0)]) if len(found) else None


def out_of_range(xyz: Array, transform: Transform, backend: Backend) -> VdbtoolError:
    bounds = finite_bounds(xyz, backend)
    assert bounds is not None
    with np.errstate(over="ignore"):
        voxels = nearest_voxel(transform.to_index(bounds))
    excess = np.maximum(INT32_MIN - voxels, voxels - INT32_MAX)
    worst = np.unravel_index(excess.argmax(), excess.shape)
    return VoxelRangeError(
        f"at voxel size {transform.voxel_size[worst[1]]:g}, {'xyz'[worst[1]]} = "
        f"{bounds[worst]:.10g} has voxel index {voxels[worst]:.3g}, beyond the 32-bit range "
        "(±2.1e+09)",
        "use a larger voxel size, or build with an `origin=` near the points",
    )


def warn_of_points(name: str, kept: int, dropped: int, filtered: int = 0) -> None:
    prefix = f"{name}: " if name else ""
    if dropped:
        points = "point" if dropped == 1 else "points"
        warn(f"{prefix}dropped {dropped:,} {points} with a coordinate that is not finite")
    if not kept:
        none = f"none of {counted(filtered, 'point')} is chosen" if filtered else "no points"
        warn(f"{prefix}{none}, so the grid is empty")


def warn_of_degrees(
    name: str, points: int, box: np.ndarray, crs: str | None, las: LasNotes, size: VoxelSize = 1.0
) -> None:
    """``box`` is only near the points. Where there is no system, a reader may have noted them."""
    if edges(size)[0] < edges(size)[2]:  # the voxels make up for it
        return
    if not points or np.abs(box[:, :2]).min(axis=0).max() > 720:
        return
    if is_in_degrees(crs) if crs else "degrees" in las:
        warn(
            f"{name}: " * bool(name) + f"x and y of {counted(points, 'point')} "
            f"{'are' if crs else 'seem to be'} degrees and z is not, so a voxel is far wider than "
            "it is tall; reproject first, as with pdal translate, "
            "or build with a size for each axis"
        )


def warn_of_float32(name: str, world_box: np.ndarray, voxel_size: VoxelSize) -> None:
    """Float32 positions this far out cannot tell neighbouring voxels apart."""
    if coarse := _too_coarse(world_box, voxel_size):
        warn(f"{name}: positions are float32, {coarse}; save them as double, or use larger voxels")


def warn_of_narrowing(options: BuildOptions, world_box: np.ndarray, voxel_size: VoxelSize) -> None:
    """The same for doubles that the grid stores as float32."""
    if options.grid_type == "points" and options.encoding in ("world32", "grid32"):
        box = world_box - options.origin if options.encoding == "grid32" else world_box
        if coarse := _too_coarse(box, voxel_size):
            warn(f"{options.encoding} stores float32, {coarse}; use voxel32 or world64")
    for name, source, reduce, dtype in options.channels:
        parts = [] if reduce == "std" else source.lower().split(",")
        axes = [axis for part in parts for axis in _AXES.get(part.strip(), ())]
        narrow = options.grid_type == "float" or (dtype is not None and dtype == np.float32)
        if axes and narrow and (coarse := _too_coarse(world_box, voxel_size, axes)):
            warn(f"channel {name!r} stores float32, {coarse}; use float64 in an index grid")


def _too_coarse(
    box: np.ndarray, voxel_size: VoxelSize, axes: Sequence[int] = (0, 1, 2)
) -> str | None:
    """How float32 fails the voxels along the furthest-reaching axis on which it does."""
    reaches = [(float(np.abs(box[:, axis]).max()), edges(voxel_size)[axis]) for axis in axes]
    for reach, edge in sorted(reaches, reverse=True):
        if (step := float(np.spacing(np.float32(min(reach, 3e38))))) > edge:
            steps = f"whose steps of {step:g} near {reach:.6g}"
            return f"{steps} are coarser than the voxel size {edge:g}"
    return None
