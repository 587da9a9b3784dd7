"""What to build, checked before any work starts."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.builder.channel_specs import COUNT, Channel, ChannelSpec, resolve_channel
from vdbtool.builder.surface_options import SURFACE_TYPES, check_surface_options, surface_sources
from vdbtool.errors import UsageError, check_choice
from vdbtool.grid.blind import encode_name
from vdbtool.grid.encodings import ENCODINGS, Encoding
from vdbtool.grid.transform import VoxelSize, edges

TYPES = ("auto", "points", "index", "float", *SURFACE_TYPES)
SORTS = ("auto", "per-tile", "segmented")
THINNINGS = ("first", "nearest")
_ENCODINGS = ("auto", *ENCODINGS)
DEFAULT_NAMES = {
    "points": "points",
    "index": "index",
    "float": "density",
    "level-set": "surface",
    "fog": "density",
}
COUNT_CHANNEL = ChannelSpec(COUNT, COUNT)

#: A grid stores its transform in float32 too, which must hold these and their inverses.
SMALLEST, LARGEST = 1e-30, 1e30


@dataclass(frozen=True)
class BuildOptions:
    """The options of ``vdbtool build``, under the same names."""

    voxel_size: VoxelSize | None = None
    resolution: int | None = None
    points_per_voxel: int | None = None
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    type: str = "auto"
    encoding: str = "auto"
    channels: tuple[ChannelSpec, ...] = ()
    sort: str = "auto"
    sort_threshold: int | None = None
    name: str | None = None
    thin: str | None = None
    radius: float | str | None = None
    half_width: float | None = None
    from_normals: bool = False
    free_space: bool = False
    max_range: float | None = None

    def __post_init__(self) -> None:
        check_choice("type", self.type, TYPES)
        check_choice("sort", self.sort, SORTS)
        check_choice("encoding", self.encoding, _ENCODINGS)
        self._check_lattice()
        self._check_free_space()
        check_surface_options(self)
        if self.sort_threshold is not None and (self.sort != "auto" or self.sort_threshold < 1):
            raise UsageError("`sort_threshold=` is a count of tiles, at least 1, for `sort='auto'`")
        if self.channels and self.type == "points":
            raise UsageError("a point grid keeps attributes, not channels", "use `type='index'`")
        if self.type == "float" and len(self.channels) > 1:
            raise UsageError("a float grid holds one channel", "use `type='index'` for several")
        if self.encoding != "auto" and self.grid_type != "points":
            raise UsageError("`encoding=` is for point grids", "omit it, or use `type='points'`")
        if self.thin is not None:
            check_choice("thinning", self.thin, THINNINGS)
            if self.grid_type != "points":
                remedy = "omit `channels=` and `type=`, or reduce a channel with :first"
                raise UsageError("`thin=` makes a point grid, with all the attributes", remedy)
        if self.name is not None:
            encode_name(self.name)

    def _check_free_space(self) -> None:
        if self.max_range is not None and not self.free_space:
            raise UsageError("`max_range=` is for `free_space=True`", "add that, or use `where=`")
        if self.max_range is not None and not self.max_range > 0:
            raise UsageError(f"`max_range=` must be more than 0, not {self.max_range:g}")
        if not self.free_space:
            return
        others = {
            f"type={self.type!r}": self.type not in ("auto", "index"),
            "channels=": self.channels,
            "encoding=": self.encoding != "auto",
            "thin=": self.thin is not None,
        }
        for option in filter(others.get, others):
            cause = "`free_space=True` builds an index grid with the channels count and passes"
            raise UsageError(cause, f"omit `{option}`")

    def _check_lattice(self) -> None:
        size = self.voxel_size
        if (size, self.resolution, self.points_per_voxel).count(None) < 2:
            raise UsageError("give only one of `voxel_size=`, `resolution=`, `points_per_voxel=`")
        if isinstance(size, tuple) and len(size) != 3:
            raise UsageError(f"the voxel size must be one number or three, not {len(size)}")
        for edge in () if size is None else edges(size):
            if not SMALLEST <= edge <= LARGEST:
                wanted = f"a positive number from {SMALLEST:g} to {LARGEST:g}"
                raise UsageError(f"the voxel size must be {wanted}, not {edge:g}")
        if self.resolution is not None and not 2 <= self.resolution <= 2**31:
            raise UsageError(f"`resolution=` must be from 2 to 2^31, not {self.resolution}")
        if self.points_per_voxel is not None and self.points_per_voxel < 1:
            raise UsageError(f"`points_per_voxel=` must be at least 1, not {self.points_per_voxel}")
        if len(self.origin) != 3 or not all(math.fabs(c) <= LARGEST for c in self.origin):
            raise UsageError(f"the origin must be three numbers within ±{LARGEST:g}")

    @property
    def grid_type(self) -> str:
        """``type``, with ``auto`` read as what it tries first."""
        if self.type != "auto":
            return self.type
        return "index" if self.channels or self.free_space else "points"

    @property
    def is_surface(self) -> bool:
        """Whether this is a level set or fog, whose voxels lie around the points."""
        return self.type in SURFACE_TYPES

    def resolve_encoding(self, position_dtype: np.dtype) -> Encoding:
        lossless = "world64" if position_dtype == np.float64 else "world32"
        return ENCODINGS[lossless if self.encoding == "auto" else self.encoding]

    def resolve_channels(
        self, position_dtype: np.dtype, attributes: DTypes, whole: Collection[str] = ()
    ) -> list[Channel]:
        if self.type != "float":
            return [
                resolve_channel(spec, position_dtype, attributes, whole) for spec in self.channels
            ]
        [spec] = self.channels or [COUNT_CHANNEL]
        spec = spec._replace(dtype=spec.dtype or np.dtype(np.float32))
        channel = resolve_channel(spec, position_dtype, attributes, whole)
        if shape := channel.dtype.shape:
            width = "three" if shape == (3,) else f"{shape[0]:,}"
            cause = f"a float grid holds one number for each voxel, and {spec.source} has {width}"
            raise UsageError(cause, "name one of them, or use `type='index'`")
        return [channel]

    def wanted(self, position_dtype: np.dtype, attributes: DTypes) -> set[str]:
        """The attributes that the build reads."""
        if self.grid_type == "points":
            return set(attributes)
        if self.is_surface:
            sources = surface_sources(self, attributes)
            return {name for parts in sources for name, _ in parts if name is not None}
        channels = self.resolve_channels(position_dtype, attributes)
        return {name for channel in channels for name in channel.attributes}
