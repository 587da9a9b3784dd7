"""Decide whether a grid's values can be stored as half floats."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from vdbtool.arrays import unpack_bits
from vdbtool.errors import warn
from vdbtool.formats.table import first_changed
from vdbtool.formats.vdb.grids import VdbGrid
from vdbtool.formats.vdb.tree_order import NodeBatch, TreeOrder, values_at
from vdbtool.grid.access import Depth
from vdbtool.threads import map_ahead

_HALF = np.dtype(np.float16)
_LEAST_NORMAL = float(np.finfo(_HALF).smallest_normal)


def halved(order: TreeOrder, volume: VdbGrid) -> VdbGrid:
    """A grid of floats marked for 16 bits, or else unchanged, with a warning that says why."""
    if volume.background.dtype.kind != "f":
        return volume
    found = list(map_ahead(partial(_inspect, volume), _batches(order, volume.keeps_inactive)))
    misfit = next((misfit for misfit, _ in found if misfit is not None), None)
    greatest = max((greatest for _, greatest in found), default=0)
    if misfit is not None:
        cause = f"holds {misfit:.9g}, which a half float cannot"
    elif 0 < greatest < _LEAST_NORMAL:
        cause = f"holds nothing over {greatest:.3g}, which is too small for half floats"
    else:
        return volume._replace(is_half=True)
    warn(f"{order.grid.source}: {volume.name!r} {cause}, so it keeps its full width")
    return volume


def _batches(order: TreeOrder, every_slot: bool) -> Iterator[NodeBatch]:
    for upper in order.uppers:
        yield order.nodes(Depth.UPPER, slice(upper, upper + 1))
        yield from (order.nodes(Depth.LOWER, rows) for rows in order.lower_batches(upper))
    yield from (order.nodes(Depth.LEAF, rows) for rows in order.leaf_batches(every_slot))


def _inspect(volume: VdbGrid, nodes: NodeBatch) -> tuple[np.generic | None, float]:
    """The first value that would become infinite or another whole number; the greatest size."""
    if not volume.keeps_inactive:
        held = nodes.active_values()
    elif nodes.depth == Depth.LEAF:
        held = nodes.leaf_values()
    else:
        held = values_at(nodes.grid, nodes.places(~unpack_bits(nodes.field("child_mask"))))
    values = volume.convert(held)
    sizes = abs(values)
    greatest = float(sizes.max(initial=0, where=sizes < np.inf))
    if not volume.is_whole:
        with np.errstate(over="ignore"):
            fits = np.isfinite(_HALF.type(greatest))
            values = values[:0] if fits else values[np.isinf(values.astype(_HALF))]
    return first_changed(values, _HALF), greatest
