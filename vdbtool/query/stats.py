"""Describe a grid as someone tuning it wants it. Counts come from the masks, not the header."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from vdbtool.arrays import describe_column, to_host
from vdbtool.grid import layout
from vdbtool.grid.access import Depth, voxels_covered
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.encodings import find_encoding
from vdbtool.grid.layout import INDEX_TYPES, BlindClass, GridClass, GridType, label
from vdbtool.grid.values import has_points
from vdbtool.kernels.walk import Walk
from vdbtool.query.measures import PointCounts, channel_range, count_points, sum_up, value_range
from vdbtool.query.placement import backend_for, leaf_voxels

#: CUDA takes as long to start as NumPy does to describe about this many voxels and leaves.
_WORTH_A_GPU = 8 * 10**7, 4 * 10**6
_SCRATCH = 2 << 30  # bytes, for a batch of voxels on a GPU


@contextmanager
def walking(grid: GridBuffer, device: str | None) -> Iterator[Walk]:
    """A walk of a grid that is on the host. ``auto`` takes it to where the work ends sooner."""
    work = leaf_voxels(grid) / _WORTH_A_GPU[0] + grid.counts.leaf / _WORTH_A_GPU[1]
    backend = backend_for(grid, device, small=work < 1, scratch=_SCRATCH)
    with backend.active():
        yield Walk(grid, backend)


def grid_stats(walk: Walk) -> dict[str, Any]:
    """Plain Python values, under the keys that docs/inspect.md lists for ``stats --json``."""
    grid, totals, points = walk.grid, walk.active_totals, count_points(walk)
    active, number = voxels_covered(totals), int(grid.header["grid_class"])
    held = int(points.per_leaf.sum()) if points and has_points(grid) else grid.notes.get("points")
    low, high = _range(walk) if active else (None, None)
    return {
        "name": grid.name,
        "type": label(grid.grid_type),
        "class": label(GridClass(number if number <= max(GridClass) else 0)),
        "version": ".".join(map(str, layout.unpack_version(int(grid.header["version"])))),
        **_placement(grid, active),
        "nodes": grid.counts._asdict(),
        "active_tiles": {label(d): totals[d] for d in (Depth.ROOT, Depth.UPPER, Depth.LOWER)},
        "active_voxels": active,
        "active_voxels_in_leaves": totals[Depth.LEAF],
        "active_voxels_in_tiles": active - totals[Depth.LEAF],
        "leaf_slots": grid.counts.leaf * layout.LEAF.slots,
        "points": held,
        "background": grid.root["background"].tolist(),
        "min": low,
        "max": high,
        "bytes": _bytes(walk),
        "bytes_per_voxel": len(grid.data) / active if active else None,
        **_contents(walk, totals),
        "histograms": _histograms(walk, points),
    }


def _placement(grid: GridBuffer, active: int) -> dict[str, Any]:
    transform, box = grid.transform, grid.root["box"]
    with np.errstate(all="ignore"):
        world_box = transform.world_box(box[0] - 0.5, box[1] + 0.5)
        return {
            "voxel_size": transform.voxel_size.tolist(),
            "origin": transform.origin.tolist(),
            "matrix": transform.matrix.tolist(),
            "crs": grid.notes.get("crs"),
            "index_bbox": box.tolist() if active else None,
            "world_bbox": world_box.tolist() if active else None,
        }


def _range(walk: Walk) -> list[Any]:
    grid, kind = walk.grid, walk.grid.grid_type
    if kind in (*INDEX_TYPES, GridType.MASK):
        return [None, None]
    is_stated = grid.header["flags"] & layout.GridFlag.MIN_MAX
    if is_stated and kind not in (GridType.RGBA8, GridType.BOOL, GridType.POINTS):
        return [grid.root["min"].tolist(), grid.root["max"].tolist()]
    return value_range(walk).tolist()


def _bytes(walk: Walk) -> dict[str, int]:
    grid, nodes = walk.grid, walk.grid.layout
    parts = {
        "header": layout.HEADER.itemsize,
        "root": nodes.root.itemsize + grid.root_table.nbytes,
        **{name: n * getattr(nodes, name).itemsize for name, n in grid.counts._asdict().items()},
        "arrays": sum(layout.BLIND_RECORD.itemsize + array.nbytes for array in grid.records),
    }
    if grid.grid_type == GridType.FPN:  # whose leaves differ in size
        offsets = to_host(walk.nodes(Depth.LEAF).offsets)
        parts["leaf"] = int(grid.moved(to_host).node_sizes("leaf", offsets).sum())
    return {"total": len(grid.data), **parts, "padding": len(grid.data) - sum(parts.values())}


def _contents(walk: Walk, totals: list[int]) -> dict[str, Any]:
    grid = walk.grid
    attributes = [a for a in grid.arrays if a.blind_class == BlindClass.ATTRIBUTE]
    encoding = None
    if has_points(grid) and grid.arrays:
        encoding = find_encoding(grid.arrays[0].semantic, grid.arrays[0].stored)
        attributes = [a for a in attributes if a is not grid.arrays[0]]
    channels = []
    for channel in grid.channels if grid.grid_type in INDEX_TYPES else ():
        low, high = channel_range(walk, channel).tolist() if any(totals) else (None, None)
        how = {key: channel.notes.get(key) for key in ("source", "reduce")}
        channels.append({**_column(channel), "min": low, "max": high, **how})
    return {
        "value": grid.notes.get("value"),
        "channels": channels,
        "encoding": encoding and encoding.name,
        "attributes": [_column(attribute) for attribute in attributes],
    }


def _column(array: BlindArray) -> dict[str, Any]:
    return describe_column(array.name, array.dtype) | {"bytes": array.nbytes}


def _histograms(walk: Walk, points: PointCounts | None) -> dict[str, Any]:
    histogram, per_voxel, per_tile = walk.backend.measure.histogram, None, None
    if points:
        per_upper = sum_up(walk, sum_up(walk, points.per_leaf, Depth.LEAF), Depth.LOWER)
        per_voxel, per_tile = _bins(points.per_voxel), _bins(histogram(per_upper))
    return {
        "voxels_per_leaf": _bins(histogram(np.diff(walk.leaves.starts)), layout.LEAF.slots),
        "points_per_voxel": per_voxel,
        "points_per_tile": per_tile,
    }


def _bins(histogram: np.ndarray, greatest: int = 2**64) -> list[dict[str, int]]:
    """From the first bin that holds anything to the last, which ends at ``greatest`` at most."""
    used = np.flatnonzero(histogram)
    return [
        {"from": (1 << n) >> 1, "to": min((1 << n) - 1, greatest), "count": int(histogram[n])}
        for n in (range(used[0], used[-1] + 1) if len(used) else ())
    ]
