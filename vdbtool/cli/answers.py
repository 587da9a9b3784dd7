"""What ``probe``, ``raycast`` and ``nearest`` print. Each batch is flushed at once."""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, TextIO

import numpy as np

from vdbtool.cli import console, rows
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INDEX_TYPES
from vdbtool.kernels.device import CPU
from vdbtool.query.points import PointArrays
from vdbtool.query.probe import Probe, Prober
from vdbtool.query.tally import Tally

if TYPE_CHECKING:
    from vdbtool.jobs.find import FindJob

#: Calls its argument with each batch of positions or rays.
EachBatch = Callable[[Callable[[np.ndarray], None]], None]

_LEVELS = np.array(Probe.LEVELS)
_POINTS = 1 << 14  # formatted at a time
_NO_POSITIONS = np.empty((0, 3))


def print_answers(
    prober: Prober, each_batch: EachBatch, listed: GridBuffer | None, as_json: bool, header: bool
) -> None:
    """A row for each position. ``listed`` is the grid on the host, if its points are wanted."""
    points = None if listed is None else _PointLister(listed, as_json)
    names = rows.header(_table(prober, _NO_POSITIONS), points.columns if points else {})

    def lines(positions: np.ndarray) -> Iterable[str]:
        table = _table(prober, positions)
        text = rows.format_rows(table, as_json)
        return points.extend(text, np.asarray(table["ijk"])) if points else [text]

    _print(each_batch, lines, names if header and not as_json else None)


def print_hits(job: "FindJob", each_batch: EachBatch, as_json: bool, header: bool) -> None:
    """A row for each ray or position."""

    def lines(questions: np.ndarray) -> Iterable[str]:
        job.expect(len(questions))
        table = dict(vars(job.answer(questions)))
        return [rows.format_found("hit", table.pop("hit"), table, as_json)]

    names = rows.header(vars(job.answer(np.empty((0, job.FINDER.WIDTH)))))
    _print(each_batch, lines, names if header and not as_json else None)


def _print(
    each_batch: EachBatch, lines: Callable[[np.ndarray], Iterable[str]], header: str | None
) -> None:
    pending = f"{header}\n" if header else ""  # waits for an answer, so that an error comes alone

    def answer(questions: np.ndarray) -> None:
        nonlocal pending
        texts = lines(questions)
        sys.stdout.write(pending)
        sys.stdout.writelines(texts)
        sys.stdout.flush()
        pending = ""

    each_batch(answer)
    sys.stdout.write(pending)


def print_summary(tally: Tally, as_json: bool, file: TextIO | None = None) -> None:
    summary = tally.summary()
    if as_json:
        console.print_json(summary, file)
        return
    cache, total = summary["cache"], summary["lookups"]
    counts = {
        "lookups": total,
        "active": summary["active"],
        **{f"ended at {level}": count for level, count in summary["levels"].items()},
        **{f"{level} cache hits": count for level, count in cache["hits"].items()},
        "began at root": cache["misses"],
    }
    for name, count in counts.items():
        print(f"{name:<20}{count:>15,}{count / max(1, total):>9.1%}", file=file)


def _table(prober: Prober, positions: np.ndarray) -> rows.NamedRows:
    found = prober.answer(positions, CPU)
    value, channels = found.value, dict(found.channels)
    if prober.linear:
        stored = prober.answer(positions, CPU, as_stored=True)
        whole = (prober.transform.to_index(positions) == found.ijk).all(axis=1)
        if prober.grid.grid_type not in INDEX_TYPES:
            value = _exactly(value, stored.value, whole)
        channels = {n: _exactly(channels[n], stored.channels[n], whole) for n in channels}
    level = _LEVELS[found.level]
    return dict(ijk=found.ijk, active=found.active, level=level, value=value, channels=channels)


def _exactly(sampled: np.ndarray, stored: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Integers as they are stored in the ``whole`` rows: a float64 cannot hold every int64."""
    if stored.dtype.kind not in "iu":
        return sampled
    exact = sampled.astype(object)
    kept = (whole & (sampled == stored).T).T  # a clamped position has another voxel's value
    exact[kept] = stored[kept]
    return exact


class _PointLister:
    """Adds its voxel's points to each answer: a list in JSON, and in text a row for each."""

    def __init__(self, grid: GridBuffer, as_json: bool) -> None:
        self._arrays, self._as_json = PointArrays(grid), as_json
        self.columns = self._table(np.empty(0, np.int64), np.empty((0, 3), np.int32))

    def extend(self, answers: str, ijk: np.ndarray) -> Iterator[str]:
        firsts, counts = CPU.lookup.points_in(self._arrays.grid, ijk)
        found = self._arrays.rows(firsts, counts, _POINTS)
        batches = (self._table(points, ijk[voxels]) for points, voxels in found)
        lines = (line for b in batches for line in rows.format_rows(b, self._as_json).splitlines())
        no_point = ["\t" * rows.header(self.columns).count("\t")]
        for answer, count in zip(answers.splitlines(), counts.tolist(), strict=True):
            points = list(islice(lines, count))
            if self._as_json:
                yield f'{answer[:-1]}, "points": [{", ".join(points)}]}}\n'
            else:
                yield "".join(f"{answer}\t{point}\n" for point in points or no_point)

    def _table(self, points: np.ndarray, ijk: np.ndarray) -> rows.NamedRows:
        arrays = self._arrays
        attributes = {array.name: arrays.take(array, points) for array in arrays.attributes}
        if not arrays.encoding.is_id:
            return {"position": arrays.world_positions(points, ijk), "attributes": attributes}
        name = "point_id" if "id" in attributes else "id"  # an attribute of that name keeps it
        return {"attributes": {name: arrays.take(arrays.positions, points)} | attributes}
