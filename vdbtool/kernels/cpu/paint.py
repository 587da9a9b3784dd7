"""From the voxel that each pixel shows to a sample, as ``cuda/paint.cu`` does it."""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.pixels import FAR, SAMPLE, Dots, Hits, Measure, Reading, Swatches, measured


def draw_dots(dots: Dots, hits: Hits) -> None:
    """Put each dot in its pixel, unless what is there is nearer."""
    depth, ijk = hits.depth.reshape(-1), hits.ijk.reshape(-1, 3)
    nearer = dots.depth < depth[dots.pixel]
    depth[dots.pixel[nearer]], ijk[dots.pixel[nearer]] = dots.depth[nearer], dots.ijk[nearer]


def paint(values: Array, measure: Measure, swatches: Swatches, depth: Array) -> Array:
    """An image of samples, from a row of ``values`` for each of its pixels."""
    samples, seen = np.zeros(depth.shape, SAMPLE), depth < FAR
    samples["depth"] = depth
    samples["rgb"][seen, :3] = colors(values[seen.ravel()], measure, swatches)
    return samples.view(np.uint64)


def colors(values: Array, measure: Measure, swatches: Swatches) -> Array:
    """(n, 3) uint8."""
    if measure.reading == Reading.COLOR:
        with np.errstate(all="ignore"):
            levels = values[:, :3].astype(np.float64) * measure.weights + measure.offset
        return (np.where(levels > 0, np.minimum(levels, 255), 0) + 0.5).astype(np.uint8)
    numbers = measured(values, measure)
    return swatches.colors[np.searchsorted(swatches.keys, numbers) + np.isnan(numbers)]
