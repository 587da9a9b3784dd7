"""The three places that ``probe`` takes positions from: arguments, stdin and a point file."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vdbtool.cli import console
from vdbtool.cli.options import parse_triple
from vdbtool.errors import UsageError, VdbtoolError, warn
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.positions import Positions, coordinates_of, voxel_columns
from vdbtool.formats.stream import open_stream
from vdbtool.query.probe import PositionError
from vdbtool.threads import blocks

if TYPE_CHECKING:
    from vdbtool.formats.clouds.fields import CloudFile

_CHUNK_POINTS = 1 << 16


class PositionSource(NamedTuple):
    batches: Iterable[Positions]
    declared: int | None = None  #: how many there are, if a point file says

    def each_batch(
        self, consume: Callable[[np.ndarray], None], size: int, check: Callable[[], None]
    ) -> None:
        """Hand over the positions up to the first with no voxel, at most ``size`` at a time.

        ``check`` precedes each batch.
        """
        for positions, place, number in self.batches:
            check()
            for rows in blocks(len(positions), size):
                try:
                    consume(positions[rows])
                except PositionError as error:
                    if error.row:
                        consume(positions[rows][: error.row])
                    if place is None:
                        raise UsageError(error.reason, error.remedy) from None
                    cause = f"{place} {number(rows.start + error.row)}: {error.reason}"
                    raise VdbtoolError(cause, error.remedy) from None


@contextmanager
def opened(
    arguments: list[str] | None, cloud: str | None, reading: ReadOptions, world: bool
) -> Iterator[PositionSource]:
    if arguments:
        positions = np.array([parse_triple(text, "a coordinate") for text in arguments])
        yield PositionSource([Positions(positions)])
    elif cloud is not None:
        from vdbtool.formats.clouds.opening import open_cloud

        with open_cloud(cloud, reading) as source:
            yield PositionSource(_from_cloud(source, world), source.count)
    elif sys.stdin is None:
        raise UsageError("stdin is closed", "give coordinates as arguments or with --from")
    else:
        from vdbtool.formats.text.positions import read_positions

        if sys.stdin.isatty():
            console.log.info("type a coordinate on each line, and Ctrl-D to end")
        with open_stream("-") as stream:
            yield PositionSource(read_positions(stream, world, reading))


def _from_cloud(source: "CloudFile", world: bool) -> Iterator[Positions]:
    """Points that are not finite are dropped, as ``build`` drops them."""
    seen = dropped = 0
    voxel = voxel_columns(source.attributes, world)
    for chunk in source.chunks(wanted=voxel, size=_CHUNK_POINTS):
        numbers, xyz = np.arange(len(chunk.xyz)) + (seen + 1), coordinates_of(chunk, voxel)
        if not (finite := np.isfinite(xyz)).all():
            numbers, xyz = numbers[finite.all(axis=1)], xyz[finite.all(axis=1)]
        yield Positions(xyz, f"{source.name}: point", numbers.item)
        seen, dropped = seen + len(chunk.xyz), dropped + len(chunk.xyz) - len(xyz)
    if dropped:
        warn(f"{source.name}: dropped {dropped:,} points with a coordinate that is not finite")
