"""The options of a level set or of fog, checked before any work starts."""

import math
from typing import TYPE_CHECKING

from vdbtool.arrays import DTypes
from vdbtool.errors import UsageError
from vdbtool.grid.transform import simplest
from vdbtool.ops.sources import Source, scalar_sources
from vdbtool.wording import some_of

if TYPE_CHECKING:
    from vdbtool.builder.options import BuildOptions

SURFACE_TYPES = ("level-set", "fog")
DEFAULT_RADIUS, DEFAULT_HALF_WIDTH = 2.0, 3.0  #: in voxels
_WIDEST = 1e6  # voxels of half-width, whose background fits a float32 at any voxel size


def parse_radius(text: str | None) -> float | str | None:
    """A number, or else an attribute's name."""
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def check_surface_options(options: "BuildOptions") -> None:
    radius, half_width, kind = options.radius, options.half_width, f"`type={options.type!r}`"
    if options.type != "level-set" and (half_width is not None or options.from_normals):
        option = "`from_normals=True`" if options.from_normals else "`half_width=`"
        raise UsageError(f"{option} is for level sets", "omit it, or use `type='level-set'`")
    if options.type not in SURFACE_TYPES:
        if radius is not None:
            remedy = "omit it, or use `type='level-set'` or `type='fog'`"
            raise UsageError("`radius=` is for level sets and fog", remedy)
        return
    if options.channels:
        raise UsageError(f"{kind} has no channels", "omit `channels=`, or use `type='index'`")
    if options.thin is not None:
        raise UsageError(f"`thin=` does not apply to {kind}", "omit it, or thin the cloud first")
    if options.voxel_size is not None and isinstance(simplest(options.voxel_size), tuple):
        raise UsageError(f"{kind} needs voxels that are cubes", "give one voxel size")
    if isinstance(radius, float | int) and not 0 < radius < math.inf:
        raise UsageError(f"`radius=` must be a positive number or an attribute, not {radius:g}")
    if half_width is not None and not 1 <= half_width <= _WIDEST:
        raise UsageError(f"`half_width=` must be from 1 to {_WIDEST:g} voxels, not {half_width:g}")


def surface_sources(options: "BuildOptions", attributes: DTypes) -> tuple[list[Source], ...]:
    """Where the points' radii are, and their normals. Either list is empty if it is not needed."""
    radii, normals = [], []
    if isinstance(name := options.radius, str):
        if name not in (known := scalar_sources(attributes)):
            cause = (
                f"`radius=` is {name!r}, which is neither a number nor an attribute of one number"
            )
            raise UsageError(cause, f"the points have {some_of([*known], 16)}")
        radii = [Source(*known[name])]
    if options.from_normals:
        if "normal" not in attributes or attributes["normal"].shape != (3,):
            cause = "`from_normals=True` needs normals (nx, ny, nz), and the points have none"
            raise UsageError(cause, "omit it for a skin around the points")
        normals = [Source("normal")]
    return radii, normals
