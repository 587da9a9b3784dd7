"""Cut all runs at the same leaves, into parts that each fit in memory.

The leaves come from a sample in which each is as likely as it is costly, so it does not matter how
few tiles the cloud lies in. A part that still comes out too large is cut again. The grid's bytes do
not depend on where the cuts fall.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from vdbtool.arrays import starts_of
from vdbtool.grid.order import order_keys
from vdbtool.jobs.out_of_core.runs import Span
from vdbtool.threads import in_threads

#: The spans of all runs within one range of leaves, in input order.
Part: TypeAlias = list[Span]

_SAMPLES_PER_PART = 64
_FILL = 0.75  # of the most that a part may cost, which leaves room for the sample's error


class Costs(NamedTuple):
    """The bytes of working memory for each leaf, voxel and point of a run."""

    leaf: int
    voxel: int
    point: int

    def of(self, span: Span) -> int:
        return sum(cost * size for cost, size in zip(self, span.sizes, strict=True))


def partition(spans: Part, costs: Costs, most: int) -> Iterator[Part]:
    """Parts in order. Only one that is a single leaf can cost more than ``most``."""
    total = sum(map(costs.of, spans))
    if total <= most:
        yield spans
        return
    parts = _cut(spans, *_splitters(spans, costs, int(total / (_FILL * most)) + 1))
    for part in parts:
        yield from partition(part, costs, most) if len(parts) > 1 else [spans]


def _splitters(spans: Part, costs: Costs, parts: int) -> tuple[np.ndarray, np.ndarray]:
    """The origins of the leaves to cut before, in order; and that of the first leaf of all."""
    starts = starts_of(np.array([costs.of(span) for span in spans]))
    count = parts * _SAMPLES_PER_PART
    places = (np.arange(count) + np.random.default_rng(0).random(count)) * (starts[-1] / count)
    shares = np.split(places, np.searchsorted(places, starts[1:-1]))

    def sample(number: int) -> tuple[np.ndarray, np.ndarray]:
        span = spans[number]
        origins, firsts = span.run.origins[span.leaves].read(), span.read_firsts()[:-1]
        before = costs.leaf * np.arange(len(origins)) + (firsts - firsts[0]) @ costs[1:]
        leaves = np.searchsorted(before, shares[number] - starts[number], "right") - 1
        return origins[:1].copy(), origins[leaves]

    heads, samples = map(np.concatenate, zip(*in_threads(sample, range(len(spans))), strict=True))
    head_keys, keys = order_keys(heads, samples)
    cuts = keys.argsort()[_SAMPLES_PER_PART::_SAMPLES_PER_PART]
    return samples[cuts], heads[[head_keys.argmin()]]


def _cut(spans: Part, splitters: np.ndarray, first: np.ndarray) -> list[Part]:
    def cut(span: Span) -> dict[int, Span]:
        keys, cuts, least = order_keys(span.run.origins[span.leaves].read(), splitters, first)
        cuts = np.maximum(cuts, least + 1)  # a cut before the first leaf would part nothing
        edges = np.concatenate([[0], keys.searchsorted(cuts), [len(keys)]])
        rows = np.column_stack([edges + span.leaves.start, span.read_firsts()[edges]])
        return {
            part: Span(span.run, *map(slice, *rows[part : part + 2].tolist()))
            for part in np.flatnonzero(np.diff(edges)).tolist()
        }

    parts = defaultdict(list)
    for pieces in in_threads(cut, spans):
        for part, piece in pieces.items():
            parts[part].append(piece)
    return [parts[part] for part in sorted(parts)]
