"""Decide whether values can be stored as half floats."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from vdbtool.errors import warn
from vdbtool.formats.table import first_changed
from vdbtool.formats.vdb.grids import VdbGrid
from vdbtool.formats.vdb.tree_order import NodeBatch, TreeOrder
from vdbtool.threads import map_ahead

_HALF = np.dtype(np.float16)
_LEAST_NORMAL, _LEAST_INFINITE = 2.0**-14, 65_520


class HalfFit(NamedTuple):
    """What decides it, for some of the values."""

    misfit: np.generic | None  #: the first that would become infinite, or another whole number
    greatest: float  #: of the finite ones' sizes


def measure(values: np.ndarray, whole: bool = False) -> HalfFit:
    sizes = abs(values)
    greatest = float(sizes.max(initial=0, where=sizes < np.inf))
    if not whole:
        values = values[sizes >= _LEAST_INFINITE]
    return HalfFit(first_changed(values, _HALF), greatest)


def fits_half(what: str, measures: Iterable[HalfFit]) -> bool:
    """Whether half floats only round the values. If not, a warning says why."""
    found = list(measures)
    misfit = next((misfit for misfit, _ in found if misfit is not None), None)
    greatest = max((greatest for _, greatest in found), default=0)
    if misfit is not None:
        cause = f"holds {misfit:.9g}, which a half float cannot"
    elif 0 < greatest < _LEAST_NORMAL:
        cause = f"holds nothing over {greatest:.3g}, which is too small for half floats"
    else:
        return True
    warn(f"{what} {cause}, so it keeps its full width")
    return False


def halved(order: TreeOrder, volume: VdbGrid) -> VdbGrid:
    """The grid, marked for 16 bits if it has floats that fit them."""
    if volume.background.dtype.kind != "f":
        return volume

    def measure_nodes(nodes: NodeBatch) -> HalfFit:
        held = nodes.every_value() if volume.keeps_inactive else nodes.active_values()
        return measure(volume.convert(held), volume.is_whole)

    batches = chain(order.parent_batches(), order.leaf_batches(volume.keeps_inactive))
    what = f"{order.grid.source}: {volume.name!r}"
    return volume._replace(is_half=fits_half(what, map_ahead(measure_nodes, batches)))
