"""What a new grid holds besides its tree: its class, its blind arrays and our notes."""

from typing import Any, NamedTuple, Self

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.builder.channel_specs import POSITION, Channel
from vdbtool.builder.options import DEFAULT_NAMES, BuildOptions
from vdbtool.formats.las.notes import LasNotes, no_data_of, notes_for
from vdbtool.grid.blind import BlindArray, new_array
from vdbtool.grid.encodings import Encoding
from vdbtool.grid.layout import BlindClass, GridClass, GridType, Semantic
from vdbtool.grid.plan import GridPlan, NodeCounts
from vdbtool.grid.transform import INDEX_SPACE, Transform
from vdbtool.grid.volume import GridInfo
from vdbtool.ops.sources import Source


class Totals(NamedTuple):
    nodes: NodeCounts
    voxels: int
    points: int
    thinned: int = 0  #: the points that ``thin`` has left out, which ``points`` does not count

    def with_one_point_a_voxel(self) -> "Totals":
        return self._replace(points=self.voxels, thinned=self.points - self.voxels)

    @property
    def known_points(self) -> int | None:
        """None after a merge of grids from a writer that does not note their number."""
        return None if self.voxels and not self.points else self.points


class Contents(NamedTuple):
    """All that is known of a grid before its points are counted."""

    info: GridInfo
    arrays: tuple[BlindArray, ...]  #: with no rows yet
    channels: tuple[Channel, ...] = ()  #: an index grid's, or the one that a float grid holds
    encoding: Encoding | None = None  #: a point grid's

    @property
    def has_ids(self) -> bool:
        return self.encoding is not None and self.encoding.is_id

    @property
    def thin(self) -> str | None:
        """How a point grid chooses the one point of each voxel, if it keeps only one."""
        return (self.info.notes or {}).get("thin") if self.encoding else None

    @property
    def sources(self) -> list[tuple[Source, ...]]:
        """The distinct values that the channels are reduced from."""
        return list({channel.parts: None for channel in self.channels if channel.parts})

    @property
    def needs_counts(self) -> bool:
        return bool(self.encoding or self.channels)

    @property
    def needs_order(self) -> bool:
        return bool(self.encoding or (self.channels and self.sources))

    def placed(self, transform: Transform) -> Self:
        return self._replace(info=self.info._replace(transform=transform))

    def counted(self, totals: Totals) -> "Contents":
        """With the arrays' lengths, and a note of the number of points."""
        length = totals.points if self.encoding else totals.voxels + 1
        notes = {**(self.info.notes or {}), "points": totals.points}
        if totals.known_points is None:
            del notes["points"]
        info = self.info._replace(notes=notes)
        arrays = tuple([array.placed(length) for array in self.arrays])
        return Contents(info, arrays, self.channels, self.encoding)

    def plan(self, totals: Totals) -> GridPlan:
        info, arrays, *_ = self.counted(totals)
        value_count = totals.points if self.encoding else None
        return GridPlan(info, totals.nodes, arrays, [totals.voxels], value_count)


def contents_of(
    options: BuildOptions,
    position_dtype: np.dtype,
    attributes: DTypes,
    crs: str | None,
    las: LasNotes | None = None,
) -> Contents:
    """What a build with these options makes of such a cloud. It has yet to be ``placed``."""
    name = DEFAULT_NAMES[options.grid_type] if options.name is None else options.name
    whole = {name for name, how in no_data_of(las).items() if how.is_whole} if las else ()
    channels = tuple(options.resolve_channels(position_dtype, attributes, whole))
    notes: dict[str, Any] = {"crs": crs} if crs else {}
    encoding, arrays = None, []
    if options.grid_type == "points":
        encoding = options.resolve_encoding(position_dtype)
        grid_class, first = encoding.grid_class, "id" if encoding.is_id else POSITION
        arrays = [new_array(first, encoding.dtype, 0, encoding.blind_class, encoding.space)]
        arrays += [new_array(*column, 0, BlindClass.ATTRIBUTE) for column in attributes.items()]
        if options.thin:
            notes["thin"] = options.thin
    elif options.grid_type == "index":
        grid_class = GridClass.INDEX_GRID
        for c in channels:
            how = {"source": c.source, "reduce": c.reduce}
            semantic = Semantic.UNKNOWN if c.reduce == "std" else None
            arrays.append(new_array(c.name, c.dtype, 0, BlindClass.CHANNEL, semantic, **how))
    else:
        grid_class, [c] = GridClass.FOG_VOLUME, channels
        notes["value"] = dict(name=c.name, source=c.source, reduce=c.reduce, dtype=c.dtype.name)
    if las and (kept := _las_notes(las, attributes, channels, encoding)):
        notes["las"] = kept
    grid_type = GridType[options.grid_type.upper()]
    has_ranges = grid_type == GridType.FLOAT
    info = GridInfo(grid_type, grid_class, name, INDEX_SPACE, notes=notes, has_ranges=has_ranges)
    return Contents(info, tuple(arrays), channels, encoding)


def _las_notes(
    las: LasNotes, attributes: DTypes, channels: tuple[Channel, ...], encoding: Encoding | None
) -> LasNotes:
    if encoding:
        return notes_for(las, attributes, positions=encoding.name == "world64")
    picks = any(c.source == POSITION and c.reduce in ("first", "last") for c in channels)
    return notes_for(las, [name for c in channels for name in c.attributes], positions=picks)
