"""The radii and normals of a cloud, checked and made into the kernels' balls."""

import math
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array
from vdbtool.builder.channels import source_rows
from vdbtool.builder.cloud import PointCloud, attribute_dtypes
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.surface_options import DEFAULT_HALF_WIDTH, DEFAULT_RADIUS, surface_sources
from vdbtool.errors import VdbtoolError, warn
from vdbtool.grid.transform import Transform
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.balls import Balls, Shape
from vdbtool.ops.convert import widened
from vdbtool.wording import counted

_VISIBLE = math.sqrt(3) / 2  # voxels: a larger ball holds a voxel's centre wherever it is
_LEAST, _MOST = 1e-6, 5e8  # voxels: between these radii, no float32 in the kernels overflows


class Particles(NamedTuple):
    """Points in their own order. Lengths other than positions are in voxels."""

    shape: Shape
    xyz: Array
    radii: Array | None  #: float64, if each has its own
    normals: Array | None  #: float64, of length 1
    smallest: float
    largest: float
    half_width: float

    @property
    def reach(self) -> float:
        """How far from a point a voxel can depend on it."""
        if self.shape == Shape.SHEET:
            return math.hypot(self.largest, self.largest, self.half_width)
        return self.largest + self.half_width


def usable_particles(
    cloud: PointCloud, options: BuildOptions, transform: Transform, backend: Backend
) -> Particles:
    """Warns of the points that it leaves out, and of radii that are too small to show."""
    size, (xyz, radii, normals) = float(transform.matrix[0, 0]), _usable(cloud, options, backend)
    given = options.radius
    ends = [given / size if isinstance(given, float | int) else DEFAULT_RADIUS] * 2
    if radii is not None:
        with np.errstate(over="ignore"):
            radii = radii / size
        if (found := backend.measure.ranges(radii).tolist())[0] <= found[1]:
            ends = found
        radii = radii.clip(_LEAST, _MOST)
    if ends[0] < _VISIBLE and len(xyz):
        warn(
            f"a radius of {ends[0] * size:.3g} is {ends[0]:.2g} voxels, so a point can fall "
            f"between voxels and not show; use a `radius=` of at least {size:g}, or smaller voxels"
        )
    smallest, largest = (min(max(end, _LEAST), _MOST) for end in ends)
    if options.type == "fog":
        return Particles(Shape.FOG, xyz, radii, None, smallest, largest, 0.0)
    shape = Shape.SHEET if options.from_normals else Shape.SKIN
    half_width = options.half_width or DEFAULT_HALF_WIDTH
    return Particles(shape, xyz, radii, normals, smallest, largest, half_width)


def as_balls(particles: Particles, order: Array, transform: Transform, backend: Backend) -> Balls:
    """Those of the particles that ``order`` lists."""
    centers = backend.xp.empty((len(order), 3), np.float64)
    backend.rows.encode(particles.xyz, order, transform, False, centers)

    def in_order(rows: Array | None) -> Array | None:
        if rows is None:
            return None
        out = backend.xp.empty((len(order), *rows.shape[1:]), np.float32)
        return backend.rows.gather(backend.asarray(rows), order, out)

    return Balls(
        particles.shape,
        centers,
        radii=in_order(particles.radii),
        normals=in_order(particles.normals),
        largest=np.float32(particles.largest),
        half_width=np.float32(particles.half_width),
        voxel_size=np.float32(transform.matrix[0, 0]),
    )


def _usable(
    cloud: PointCloud, options: BuildOptions, backend: Backend
) -> tuple[Array, Array | None, Array | None]:
    """The positions, and the float64 radii and unit normals if the build needs them."""
    xyz = cloud.xyz
    radii, normals = (
        _as_doubles(source_rows(cloud, parts, backend), backend) if parts else None
        for parts in surface_sources(options, attribute_dtypes(cloud))
    )
    if radii is not None:
        _check_radii(radii, str(options.radius), backend)
        kept = _rows_with(radii > 0, xyz, "a radius of 0 or NaN", backend)
        xyz, radii, normals = xyz[kept], radii[kept], None if normals is None else normals[kept]
    if normals is not None:
        with np.errstate(all="ignore"):
            x, y, z = (normals * normals).T
            lengths = backend.xp.sqrt(x + y + z)
            normals = normals / lengths[:, None]
        is_usable = (lengths > 0) & (lengths < math.inf)
        kept = _rows_with(is_usable, xyz, "a normal that is zero or not finite", backend)
        xyz, radii, normals = xyz[kept], None if radii is None else radii[kept], normals[kept]
    return xyz, radii, normals


def _as_doubles(rows: Array, backend: Backend) -> Array:
    is_float = rows.dtype.kind == "f"
    return widened(rows, np.dtype(np.float64), backend) if is_float else rows.astype(np.float64)


def _check_radii(radii: Array, name: str, backend: Backend) -> None:
    least, greatest = backend.measure.ranges(radii).tolist()
    if least < 0 or greatest == math.inf:
        cause = f"a radius cannot be {least if least < 0 else greatest:g}, as one in {name!r} is"
        raise VdbtoolError(cause, "leave such points out with `where=`, or name another attribute")


def _rows_with(is_usable: Array, xyz: Array, fault: str, backend: Backend) -> Array | slice:
    """The points that are usable or have no position, or all the points if all are usable."""
    if not len(xyz) or backend.measure.all_true(is_usable):
        return slice(None)
    x, y, z = backend.xp.isfinite(xyz).T
    is_lost = ~(x & y & z)  # these are counted as dropped or as filtered
    rows = backend.xp.flatnonzero(is_usable | is_lost)
    if len(rows) < len(xyz):
        if backend.measure.all_true(is_lost | ~is_usable):
            raise VdbtoolError(f"every point has {fault}")
        warn(f"left out {counted(len(xyz) - len(rows), 'point')} with {fault}")
    return rows
