"""The three places that positions and rays come from: arguments, stdin and a point file."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vdbtool.cli import console
from vdbtool.cli.options import parse_triple
from vdbtool.errors import UsageError, VdbtoolError, warn
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.positions import WHAT_A_RAY_IS, Positions, coordinates_of, voxel_columns
from vdbtool.formats.stream import Stream, open_stream
from vdbtool.query.probe import PositionError
from vdbtool.threads import blocks

if TYPE_CHECKING:
    from vdbtool.formats.clouds.fields import CloudFile
    from vdbtool.jobs.find import FindJob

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
    """What ``probe`` looks up."""
    if arguments:
        positions = np.array([parse_triple(text, "a coordinate") for text in arguments])
        yield PositionSource([Positions(positions)])
    elif cloud is not None:
        from vdbtool.formats.clouds.opening import open_cloud

        with open_cloud(cloud, reading) as source:
            yield PositionSource(_from_cloud(source, world), source.count)
    else:
        from vdbtool.formats.text.positions import read_positions

        with _stdin("coordinate") as stream:
            yield PositionSource(read_positions(stream, world, reading))


@contextmanager
def opened_for(
    job: "type[FindJob]", arguments: list[str] | None, file: str | None, reading: ReadOptions
) -> Iterator[PositionSource]:
    """Rays or positions in world space. Only a file's may start at a place that is not finite."""
    are_rays = job.FINDER.WIDTH > 3
    if arguments:
        parse = _parse_ray if are_rays else partial(parse_triple, option="a position")
        yield PositionSource([Positions(np.array(list(map(parse, arguments))))])
    elif file is not None:
        with job.open(file, reading) as source:
            yield PositionSource(map(Positions, job.read(source, _CHUNK_POINTS)), source.count)
    else:
        from vdbtool.formats.text.positions import read_places, read_rays

        with _stdin(job.NOUN) as stream:
            lines = (read_rays if are_rays else read_places)(stream, reading)
            yield PositionSource(_while_finite(lines))


def _stdin(noun: str) -> AbstractContextManager[Stream]:
    if sys.stdin is None:
        raise UsageError("stdin is closed", f"give {noun}s as arguments or with --from")
    if sys.stdin.isatty():
        console.log.info(f"type a {noun} on each line, and Ctrl-D to end")
    return open_stream("-")


def _parse_ray(text: str) -> list[float]:
    try:
        numbers = list(map(float, text.split(",")))
    except ValueError:
        numbers = []
    if len(numbers) != 6:
        raise UsageError(f"expected six numbers, found {text!r}", WHAT_A_RAY_IS)
    if not np.isfinite(numbers[:3]).all():
        raise UsageError(f"the origin of {text!r} is not finite")
    return numbers


def _while_finite(batches: Iterable[Positions]) -> Iterator[Positions]:
    """The rows up to the first whose position is not finite, and then an error."""
    for batch in batches:
        faulty = np.flatnonzero(~np.isfinite(batch.rows[:, :3]).all(axis=1))
        if not len(faulty):
            yield batch
            continue
        yield batch._replace(rows=batch.rows[: (row := int(faulty[0]))])
        text = ",".join(f"{number:.15g}" for number in batch.rows[row, :3])
        raise VdbtoolError(f"{batch.place} {batch.number(row)}: {text} is not finite")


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
