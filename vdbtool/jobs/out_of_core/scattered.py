"""Points in random order, which are sorted by place before they are scanned.

Each batch of them touches nearly every leaf, and so does each half of it. So such a batch is *set
aside*: spilled as a run whose leaves stand for whole lower nodes. Those runs are cut into parts as
any are, and each part is then a batch of neighbours. A voxel's points keep their order throughout.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.sizing import sample_rows
from vdbtool.builder.voxels import Voxels
from vdbtool.grid.layout import LEAF, LOWER
from vdbtool.grid.plan import NodeCheck
from vdbtool.grid.transform import INDEX_SPACE, Transform, nearest_voxel
from vdbtool.jobs.out_of_core.partition import Part
from vdbtool.jobs.out_of_core.runs import Run, write_run
from vdbtool.jobs.out_of_core.spill import read_joined
from vdbtool.kernels.backend import Backend
from vdbtool.threads import BLOCK_ROWS, blocks

#: The attribute that holds each point's row in the input. No other name has a NUL.
INPUT_ROWS = "\0rows"
_SAMPLE = 2048
_POINTS_PER_LEAF = 48  # with more, a run's leaves cost less than setting its points aside does
_FAR = 2.0**28  # beyond every lower node; a point out there is refused when it is scanned


class SetAside(NamedTuple):
    run: Run
    dropped: int


def is_scattered(xyz: Array, transform: Transform, backend: Backend) -> bool:
    """Whether a point is no nearer to the next than to any other, and leaves have few of them."""
    if len(xyz) <= _SAMPLE:
        return False
    rows = sample_rows(len(xyz) - 1, _SAMPLE)
    pairs = backend.rows.gather(xyz, backend.asarray(np.append(rows, rows + 1), np.uint32))
    with np.errstate(all="ignore"):
        leaves = np.nan_to_num(transform.to_index(to_host(pairs)) // LEAF.span).clip(-_FAR, _FAR)
    own, following = np.split(leaves, 2)
    others = np.roll(own, _SAMPLE // 3, axis=0)
    step, leap = (np.median(abs(own - them).max(axis=1)) for them in (following, others))
    if 4 * step <= leap:
        return False
    sharing = np.unique(own @ (1, 2**18, 2**36), return_counts=True)[1]
    meetings = (sharing * (sharing - 1)).sum()  # about the sample's square, over the leaves
    return meetings * len(xyz) < _POINTS_PER_LEAF * _SAMPLE**2


def set_aside(
    cloud: PointCloud,
    transform: Transform,
    folder: str,
    backend: Backend,
    check: NodeCheck,
    ids: bool,
) -> SetAside:
    """Its columns are the positions, the attributes, and with ``ids`` the points' rows."""
    places = backend.xp.empty((len(cloud), 3), np.float32)
    for rows in blocks(len(cloud), max(BLOCK_ROWS, len(cloud) // 16 * backend.is_gpu)):
        with np.errstate(all="ignore"):
            lowers = np.floor(nearest_voxel(transform.to_index(cloud.xyz[rows])) / LOWER.span)
            places[rows] = (lowers * LEAF.span).clip(-_FAR, _FAR) + cloud.xyz[rows] * 0  # or NaN
    nodes = Voxels(places, INDEX_SPACE, backend, check=check)
    order, starts = nodes.order, nodes.starts

    def columns() -> Iterator[Array]:
        for column in (cloud.xyz, *cloud.attributes.values()):
            yield backend.rows.gather(column, order)
        yield from [order] * ids

    run = write_run(folder, nodes.leaves, np.diff(to_host(starts)), columns())
    return SetAside(run, nodes.dropped)


def read_part(part: Part, names: list[str], most: int, backend: Backend) -> Iterator[PointCloud]:
    """The points of some set-aside runs. Only one lower node by itself has more than ``most``."""
    batches: list[Part] = [[]]
    held = 0
    for span in part:
        for rows in blocks(span.sizes[2], most):
            if (held := held + rows.stop - rows.start) > most:
                batches, held = [*batches, []], rows.stop - rows.start
            points = slice(span.points.start + rows.start, span.points.start + rows.stop)
            batches[-1].append(span._replace(points=points))
    for batch in batches:
        yield _read(batch, names, backend)


def _read(spans: Part, names: list[str], backend: Backend) -> PointCloud:
    columns = {}
    for number, name in enumerate([None, *names]):
        rows = read_joined([span.run.columns[number][span.points] for span in spans])
        if name == INPUT_ROWS:
            first_ids = np.array([span.run.first_id for span in spans], np.uint32)
            rows += np.repeat(first_ids, [span.sizes[2] for span in spans])
        columns[name] = backend.asarray(rows)
    return PointCloud(columns[None], {name: columns[name] for name in names})
