"""What runs carry besides their trees, and how that becomes a grid's values."""

from typing import NamedTuple, Self

from vdbtool.builder.channel_specs import COUNT, Channel
from vdbtool.builder.contents import Contents
from vdbtool.grid.layout import GridType

#: The values that a channel is reduced from: its ``attribute`` and its ``column``.
Source = tuple[str | None, int | None]


class Recipe(NamedTuple):
    """A point grid's runs have a column for each of its arrays, in its final form. Other runs
    have one for each of ``sources``."""

    grid_type: GridType
    channels: tuple[Channel, ...] = ()
    has_ids: bool = False

    @classmethod
    def of(cls, contents: Contents) -> Self:
        has_ids = contents.grid_type == GridType.POINTS and contents.encoding.is_id
        return cls(contents.grid_type, tuple(contents.channels), has_ids)

    @property
    def sources(self) -> list[Source]:
        return list({(c.attribute, c.column): None for c in self.channels if c.source != COUNT})

    @property
    def needs_counts(self) -> bool:
        return self.grid_type == GridType.POINTS or bool(self.channels)

    @property
    def needs_points(self) -> bool:
        return self.grid_type == GridType.POINTS or bool(self.sources)
