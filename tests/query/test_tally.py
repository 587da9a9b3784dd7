"""The summary of many lookups."""

import numpy as np
import pytest

from tests.grids import own
from vdbtool.query.probe import PositionError, Prober
from vdbtool.query.tally import Tally

#: Two in one leaf, one in another, one in the sphere's inner tile, one far off, one outside.
POSITIONS = [[41, 60, 60], [42, 60, 60], [79, 60, 60], [60, 60, 60], [300, 0, 0], [-1, 0, 0]]


@pytest.mark.parametrize(
    ("cache", "hits"),
    [("none", [0, 0, 0]), ("leaf", [1, 0, 0]), ("lower", [1, 2, 0]), ("all", [1, 2, 1])],
)
def test_levels_and_hits(backend, cache, hits):
    tally = Tally(Prober(own("fog"), backend, cache=cache))
    tally.add(np.array(POSITIONS))
    levels = "leaf", "lower", "upper"
    assert tally.summary() == {
        "lookups": 6,
        "active": 4,
        "levels": {"leaf": 3, "lower": 1, "upper": 1, "root": 0, "background": 1},
        "cache": {
            "mode": cache,
            "hits": dict(zip(levels, hits, strict=True)),
            "hit_rates": {level: count / 6 for level, count in zip(levels, hits, strict=True)},
            "misses": 6 - sum(hits),
        },
    }


def test_batches_do_not_change_the_summary(backend):
    positions, summaries = np.tile(POSITIONS, (20, 1)), []
    for cuts in ([], [1, 2, 31, 32, 32, 70]):
        tally = Tally(Prober(own("fog"), backend, cache="all"))
        for batch in np.split(positions, cuts):
            tally.add(batch)
        summaries.append(tally.summary())
    assert summaries[0] == summaries[1]
    with pytest.raises(PositionError, match="row 1:"):
        tally.add(np.array([[0, 0, 0], [0.5, 0, 0]]))
