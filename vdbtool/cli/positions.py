"""The three places that ``probe`` takes positions from: arguments, stdin and a point file."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vdbtool.cli import console
from vdbtool.cli.options import parse_triple
from vdbtool.errors import UsageError, VdbtoolError, warn
from vdbtool.query.probe import PositionError

if TYPE_CHECKING:
    from vdbtool.formats.clouds.source import Source

_CHUNK_POINTS = 1 << 16
_LARGE = 5_000_000  # points: NumPy answers fewer in the time that CUDA takes to start


class Batch(NamedTuple):
    positions: np.ndarray
    place: str | None = None  #: such as "stdin: line"; arguments have none
    number: Callable[[int], int] = int  #: a row's number in that place


class Positions(NamedTuple):
    batches: Iterable[Batch]
    is_large: bool = False

    def feed(self, consume: Callable[[np.ndarray], None]) -> None:
        """Hand over every position, up to the first that has no voxel."""
        for positions, place, number in self.batches:
            try:
                consume(positions)
            except PositionError as error:
                if error.row:
                    consume(positions[: error.row])
                if place is None:
                    raise UsageError(error.cause) from None
                raise VdbtoolError(f"{place} {number(error.row)}: {error.cause}") from None


@contextmanager
def opened(
    arguments: list[str] | None, cloud: str | None, columns: str | None, world: bool
) -> Iterator[Positions]:
    if arguments:
        positions = np.array([parse_triple(text, "a coordinate") for text in arguments])
        yield Positions([Batch(positions)])
    elif cloud is None:
        yield Positions(_from_stdin(world))
    else:
        from vdbtool.formats.clouds.opening import open_cloud

        with open_cloud(cloud, columns=columns) as source:
            yield Positions(_from_cloud(source), (source.count or 0) >= _LARGE)


def _from_stdin(world: bool) -> Iterator[Batch]:
    from vdbtool.formats.text.positions import read_coordinates

    if sys.stdin is None:
        raise UsageError("stdin is closed; give coordinates as arguments or with --from")
    if sys.stdin.isatty():
        console.log.info("type a coordinate on each line, and Ctrl-D to end")
    assert isinstance(sys.stdin.buffer, io.BufferedReader)
    for batch in read_coordinates(sys.stdin.buffer, "stdin", world):
        yield Batch(batch.positions, "stdin: line", batch.line_of)


def _from_cloud(source: "Source") -> Iterator[Batch]:
    """Points that are not finite are dropped, as ``build`` drops them."""
    seen = dropped = 0
    for chunk in source.chunks(wanted=(), size=_CHUNK_POINTS):
        numbers, xyz = np.arange(len(chunk.xyz)) + (seen + 1), chunk.xyz
        if not (finite := np.isfinite(xyz)).all():
            numbers, xyz = numbers[finite.all(axis=1)], xyz[finite.all(axis=1)]
        yield Batch(xyz, f"{source.name}: point", numbers.item)
        seen, dropped = seen + len(chunk.xyz), dropped + len(chunk.xyz) - len(xyz)
    if dropped:
        warn(f"{source.name}: dropped {dropped:,} points with a coordinate that is not finite")
