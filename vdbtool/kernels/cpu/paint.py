"""From the voxel that each pixel shows to a sample, as ``cuda/paint.cu`` does it."""

import numpy as np

from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.values import point_ranges, read_active
from vdbtool.kernels.cpu.lookup import descend
from vdbtool.kernels.pixels import FAR, SAMPLE, Dots, Hits, Measure, Reading, Swatches


def draw_dots(dots: Dots, hits: Hits) -> None:
    """Put each dot in its pixel, unless what is there is nearer."""
    depth, ijk = hits.depth.reshape(-1), hits.ijk.reshape(-1, 3)
    nearer = dots.depth < depth[dots.pixel]
    depth[dots.pixel[nearer]], ijk[dots.pixel[nearer]] = dots.depth[nearer], dots.ijk[nearer]


def first_points(grid: GridBuffer, ijk: np.ndarray) -> np.ndarray:
    """The row of each voxel's first point, or 0 if it has none, as uint64."""
    first = np.zeros(len(ijk), np.uint64)
    for rows, places in descend(grid, ijk):
        if places.depth == Depth.LEAF:
            first[rows] = point_ranges(grid, places)[0] * read_active(grid, places)
    return first


def paint(
    values: np.ndarray, measure: Measure, swatches: Swatches, depth: np.ndarray
) -> np.ndarray:
    """An image of samples, from a row of ``values`` for each of its pixels."""
    samples, seen = np.zeros(depth.shape, SAMPLE), depth < FAR
    samples["depth"] = depth
    samples["rgb"][seen, :3] = colors(values[seen.ravel()], measure, swatches)
    return samples.view(np.uint64)


def colors(values: np.ndarray, measure: Measure, swatches: Swatches) -> np.ndarray:
    """(n, 3) uint8."""
    if measure.reading == Reading.COLOR:
        with np.errstate(all="ignore"):
            levels = values[:, :3].astype(np.float64) * measure.weights + measure.offset
        return (np.where(levels > 0, np.minimum(levels, 255), 0) + 0.5).astype(np.uint8)
    numbers = measured(values, measure)
    return swatches.colors[np.searchsorted(swatches.keys, numbers) + np.isnan(numbers)]


def measured(values: np.ndarray, measure: Measure) -> np.ndarray:
    """One float64 for each row."""
    total, is_length = (
        np.full(len(values), float(measure.offset)),
        measure.reading == Reading.LENGTH,
    )
    with np.errstate(all="ignore"):
        for c, component in enumerate(np.atleast_2d(values.T).astype(np.float64)):
            total += component * (component if is_length else measure.weights[c])
        return np.sqrt(total) if is_length else total
