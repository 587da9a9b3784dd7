"""From what the rays hit to a lit picture. ``cuda/shade.cu`` explains each filter.

All arithmetic is float32, in the kernels' order, so both give the same bytes.
"""

from collections.abc import Callable

import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.pixels import FAR, SAMPLE, Line, depth_of
from vdbtool.threads import blocks, in_threads

_BATCH = 1 << 15  # pixels whose temporaries stay in the cache
_DIRECTIONS = [(dx, dy) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy]

#: Gives each pixel's neighbour at (dx, dy).
Neighbours = Callable[[int, int], Array]


def spread(samples: Array, line: Line, nearest: bool) -> Array:
    height, width = samples.shape
    padded, best = np.pad(samples, line.radius, "edge"), samples.copy()
    for k in range(-line.radius, line.radius + 1):
        x, y = line.radius + k * line.dx, line.radius + k * line.dy
        (np.minimum if nearest else np.maximum)(best, padded[y:, x:][:height, :width], out=best)
    return best


def plug(samples: Array, radius: int, drop: float) -> Array:
    padded = np.pad(samples, radius, "edge")
    pits = np.flatnonzero(np.pad(np.ones(samples.shape, bool), radius))
    flat, rim = padded.ravel(), np.zeros(len(pits), np.uint64)
    for dx, dy in _DIRECTIONS:
        own = flat.take(pits)
        nearest = own.copy()
        for k in range(1, radius + 1):
            np.minimum(nearest, flat.take(pits + k * (dy * padded.shape[1] + dx)), out=nearest)
        rim = np.maximum(rim, nearest)
        enclosed = depth_of(own) - depth_of(rim) > np.float32(drop)
        pits, rim = pits[enclosed], rim[enclosed]
    flat[pits] = rim
    return padded[radius:-radius, radius:-radius].copy()


def smooth(samples: Array, line: Line, weights: Array, sharpness: float) -> Array:
    def filtered(neighbours: Neighbours) -> Array:
        centre = neighbours(0, 0).view(SAMPLE)
        depth = centre["depth"].copy()
        rise, rise_total, rgb_total, *rgb = np.zeros((6, len(centre)), np.float32)
        for k, nearness in enumerate(weights, -line.radius):
            tap = neighbours(k * line.dx, k * line.dy).view(SAMPLE)
            step = tap["depth"] - depth
            weight = nearness * np.maximum(1 - np.square(step * np.float32(sharpness)), 0)
            rise += weight * step
            rise_total += weight
            weight *= weight
            for c in range(3):
                rgb[c] += weight * tap["rgb"][:, c]
            rgb_total += weight
        centre["depth"] += rise / rise_total
        centre["rgb"][:, :3] = np.transpose(rgb / rgb_total + 0.5)
        return centre.view(np.uint64)

    return _filter_covered(samples, line.radius, filtered, samples.copy())


def light(samples: Array, lighting: Array, taps: Array) -> Array:
    """(height, width, 4) RGBA."""
    key_lamp, fill_lamp, sky_lamp = (lighting[name] for name in ("key", "fill", "sky"))
    ambient_taps, shadow_taps = np.split(taps, [lighting["ambient_taps"]])

    def lit(neighbours: Neighbours) -> Array:
        def depth_at(dx: int, dy: int) -> Array:
            return depth_of(neighbours(dx, dy))

        dx, dy = _slope(depth_at, 1, 0), _slope(depth_at, 0, 1)
        normal = np.stack([dx, dy, np.full_like(dx, -1)]) / np.sqrt(dx * dx + dy * dy + 1)
        opened = _passed(_occlusion(depth_at, normal, ambient_taps) * lighting["occlusion"])
        shadowed = _occlusion(depth_at, lighting["horizon"], shadow_taps)
        sunlit = _passed(shadowed * lighting["shadow"]) * np.sqrt(opened)
        key = np.maximum(_dot(normal, key_lamp["toward"]), 0) * sunlit
        fill = np.maximum(_dot(normal, fill_lamp["toward"]), 0) * opened
        sky = (_dot(normal, sky_lamp["toward"]) * 0.35 + 0.65) * opened
        shine = np.maximum(_dot(normal, lighting["highlight"]), 0)
        for _ in range(5):
            shine *= shine
        shine *= lighting["gloss"] * sunlit

        rgba = neighbours(0, 0).view(SAMPLE)["rgb"].copy()
        for c in range(3):
            albedo = rgba[:, c] / np.float32(255)
            total = key * key_lamp["rgb"][c] + fill * fill_lamp["rgb"][c] + sky * sky_lamp["rgb"][c]
            rgba[:, c] = np.sqrt(np.minimum(albedo * albedo * total + shine, 1)) * 255 + 0.5
        rgba[:, 3] = 255
        return rgba.view(np.uint32)[:, 0]

    reach = int(np.abs(taps).max(initial=2))
    pixels = _filter_covered(samples, reach, lit, np.zeros(samples.shape, np.uint32))
    return pixels.view(np.uint8).reshape(*samples.shape, 4)


def _filter_covered(
    samples: Array, reach: int, work: Callable[[Neighbours], Array], out: Array
) -> Array:
    """Set the pixels that show something to what ``work`` makes of their neighbours."""
    padded = np.pad(samples, reach, "edge")
    y, x = np.nonzero(depth_of(samples) < FAR)

    def run(batch: slice) -> None:
        corner, pitch = y[batch] * padded.shape[1] + x[batch], padded.shape[1]
        out[y[batch], x[batch]] = work(
            lambda dx, dy: padded.ravel()[(reach + dy) * pitch + reach + dx :].take(corner)
        )

    in_threads(run, blocks(len(x), _BATCH))
    return out


def _passed(blocked: Array) -> Array:
    return 1 / np.square(1 + blocked)


def _dot(a: Array, b: Array | tuple[Array | float, ...]) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _slope(depth_at: Neighbours, dx: int, dy: int) -> Array:
    steps = np.diff([depth_at(k * dx, k * dy) for k in range(-2, 3)], axis=0)
    chosen = np.where(abs(steps[1] - steps[0]) < abs(steps[3] - steps[2]), steps[1], steps[2])
    return np.where(abs(chosen) < FAR / 2, chosen, 0)


def _occlusion(depth_at: Neighbours, normal: Array, taps: Array) -> Array:
    depth = depth_at(0, 0).copy()
    total = np.zeros_like(depth)
    for (dx, dy), flat in zip(taps.tolist(), np.square(taps, dtype="f4").sum(axis=1), strict=True):
        rise = depth_at(dx, dy) - depth
        squared = flat + rise * rise
        sine = _dot(normal, (dx, dy, rise)) / np.sqrt(squared)
        total += np.maximum(sine - 0.1, 0) * (flat / (flat + squared / 16))
    return total
