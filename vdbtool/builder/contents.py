"""What a new grid holds besides its tree: its class, its blind arrays and our notes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vdbtool.builder.channel_specs import POSITION, Channel
from vdbtool.builder.options import DEFAULT_NAMES, BuildOptions
from vdbtool.grid.blind import BlindArray, new_array
from vdbtool.grid.encodings import Encoding
from vdbtool.grid.layout import BlindClass, GridClass, GridType
from vdbtool.grid.plan import BlindPlan, NodeCounts, TreePlan, make_header, plan_tree
from vdbtool.grid.transform import Transform


class Totals(NamedTuple):
    nodes: NodeCounts
    voxels: int
    points: int


class Contents:
    """All that is known of a grid before its points are counted."""

    def __init__(
        self,
        options: BuildOptions,
        position_dtype: np.dtype,
        attributes: Mapping[str, np.dtype],
        crs: str | None,
    ) -> None:
        self.grid_type = GridType[options.grid_type.upper()]
        self.name = DEFAULT_NAMES[options.grid_type] if options.name is None else options.name
        self.channels: list[Channel] = options.resolve_channels(position_dtype, attributes)
        self.encoding: Encoding = options.resolve_encoding(position_dtype)
        self.attributes, self.crs = attributes, crs

    def plan(self, totals: Totals) -> tuple[TreePlan, BlindPlan]:
        notes: dict[str, Any] = {"points": totals.points}
        if self.crs:
            notes["crs"] = self.crs
        if self.grid_type == GridType.FLOAT:
            [(name, source, reduce, dtype, *_)] = self.channels
            notes["value"] = {"name": name, "source": source, "reduce": reduce, "dtype": dtype.name}
        tree = plan_tree(self.grid_type, totals.nodes)
        return tree, BlindPlan(tree.end, self._arrays(totals), notes)

    def header(
        self, tree: TreePlan, blind: BlindPlan, totals: Totals, transform: Transform
    ) -> bytes:
        """The grid's first bytes, but for the world box, which comes with the root."""
        grid_class, value_count = {
            GridType.POINTS: (self.encoding.grid_class, totals.points),
            GridType.INDEX: (GridClass.INDEX_GRID, totals.voxels + 1),
            GridType.FLOAT: (GridClass.FOG_VOLUME, 0),
        }[self.grid_type]
        return make_header(
            tree,
            blind,
            name=self.name,
            grid_class=grid_class,
            transform=transform,
            active_voxels=totals.voxels,
            value_count=value_count,
        ).tobytes()

    def _arrays(self, totals: Totals) -> list[BlindArray]:
        if self.grid_type == GridType.FLOAT:
            return []
        if self.grid_type == GridType.INDEX:
            rows = totals.voxels + 1
            return [
                new_array(
                    c.name, c.dtype, rows, BlindClass.CHANNEL, source=c.source, reduce=c.reduce
                )
                for c in self.channels
            ]
        encoding, rows = self.encoding, totals.points
        name = "id" if encoding.is_id else POSITION
        return [
            new_array(name, encoding.dtype, rows, encoding.blind_class, encoding.space),
            *(new_array(*column, rows, BlindClass.ATTRIBUTE) for column in self.attributes.items()),
        ]
