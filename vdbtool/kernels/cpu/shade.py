"""From what the rays hit to a lit picture. ``cuda/shade.cu`` explains each filter.

All arithmetic is float32, in the kernels' order, so both give the same bytes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.pixels import FAR, SAMPLE, Line, depth_of
from vdbtool.threads import blocks, in_threads

_BATCH = 1 << 15  # pixels whose temporaries stay in the cache
_NOTHING = np.array((0, FAR), SAMPLE).view(np.uint64)
_DIRECTIONS = [(dx, dy) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy]

#: Gives each pixel's neighbour at (dx, dy).
Neighbours = Callable[[int, int], Array]


class Sight(NamedTuple):
    """Some pixels' rays, where they meet the surface."""

    scale: Array  #: from depth to pixels
    lean: Array  #: (2, n): how far each goes sideways for each unit of depth
    spread: Array  #: and how much farther the next pixel's does


def spread(samples: Array, line: Line, nearest: bool) -> Array:
    height, width = samples.shape
    padded, best = np.pad(samples, line.radius, "edge"), samples.copy()
    for k in range(-line.radius, line.radius + 1):
        x, y = line.radius + k * line.dx, line.radius + k * line.dy
        (np.minimum if nearest else np.maximum)(best, padded[y:, x:][:height, :width], out=best)
    return best


def plug(samples: Array, radius: int, drop: float, lens: Array) -> Array:
    padded = np.pad(samples, radius, "edge")
    pits = np.flatnonzero(np.pad(np.ones(samples.shape, bool), radius))
    flat, rim = padded.ravel(), np.zeros(len(pits), np.uint64)
    for dx, dy in _DIRECTIONS:
        own = flat.take(pits)
        nearest = own.copy()
        for k in range(1, radius + 1):
            np.minimum(nearest, flat.take(pits + k * (dy * padded.shape[1] + dx)), out=nearest)
        rim = np.maximum(rim, nearest)
        enclosed = depth_of(own) - depth_of(rim) > np.float32(drop) * _width(lens, depth_of(rim))
        pits, rim = pits[enclosed], rim[enclosed]
    flat[pits] = rim
    return padded[radius:-radius, radius:-radius].copy()


def smooth(samples: Array, line: Line, weights: Array, sharpness: float, lens: Array) -> Array:
    def filtered(neighbours: Neighbours, _: Array) -> Array:
        centre = neighbours(0, 0).view(SAMPLE)
        depth = centre["depth"].copy()
        local_sharpness = np.float32(sharpness) / _width(lens, depth)
        rise, rise_total, rgb_total, *rgb = np.zeros((6, len(centre)), np.float32)
        for k, nearness in enumerate(weights, -line.radius):
            tap = neighbours(k * line.dx, k * line.dy).view(SAMPLE)
            step = tap["depth"] - depth
            weight = nearness * np.maximum(1 - np.square(step * local_sharpness), 0)
            rise += weight * step
            rise_total += weight
            weight *= weight
            for c in range(3):
                rgb[c] += weight * tap["rgb"][:, c]
            rgb_total += weight
        centre["depth"] += rise / rise_total
        centre["rgb"][:, :3] = np.transpose(rgb / rgb_total + 0.5)
        return centre.view(np.uint64)

    return _filter_covered(np.pad(samples, line.radius, "edge"), filtered, samples.copy())


def light(samples: Array, lighting: Array, taps: Array, lens: Array) -> Array:
    """(height, width, 4) RGBA."""
    key_lamp, fill_lamp, sky_lamp = (lighting[name] for name in ("key", "fill", "sky"))
    ambient_taps, shadow_taps = np.split(taps, [lighting["ambient_taps"]])

    def lit(neighbours: Neighbours, xy: Array) -> Array:
        def depth_at(dx: int, dy: int) -> Array:
            return depth_of(neighbours(dx, dy))

        lean = (xy - lens["centre"][:, None]) * lens["spread"]
        sight = Sight(1 / _width(lens, depth_at(0, 0)), lean, lens["spread"])
        dx, dy = _slope(depth_at, 1, 0) * sight.scale, _slope(depth_at, 0, 1) * sight.scale
        dz = -1 - (lean[0] * dx + lean[1] * dy)
        normal = np.stack([dx, dy, dz]) / np.sqrt(dx * dx + dy * dy + dz * dz)
        opened = _passed(_occlusion(depth_at, sight, normal, ambient_taps) * lighting["occlusion"])
        shadowed = _occlusion(depth_at, sight, lighting["horizon"], shadow_taps)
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
    if lens["spread"]:
        padded = np.pad(samples, reach, constant_values=_NOTHING)
    else:
        padded = np.pad(samples, reach, "edge")
    pixels = _filter_covered(padded, lit, np.zeros(samples.shape, np.uint32))
    return pixels.view(np.uint8).reshape(*samples.shape, 4)


def _filter_covered(padded: Array, work: Callable[[Neighbours, Array], Array], out: Array) -> Array:
    """Set the pixels that show something to what ``work`` makes of their neighbours and x, y."""
    reach = (len(padded) - len(out)) // 2
    y, x = np.nonzero(depth_of(padded)[reach:-reach, reach:-reach] < FAR)

    @np.errstate(over="ignore")  # a tap that is infinitely far has no weight
    def run(batch: slice) -> None:
        corner, pitch = y[batch] * padded.shape[1] + x[batch], padded.shape[1]
        out[y[batch], x[batch]] = work(
            lambda dx, dy: padded.ravel()[(reach + dy) * pitch + reach + dx :].take(corner),
            np.array([x[batch], y[batch]], np.float32),
        )

    in_threads(run, blocks(len(x), _BATCH))
    return out


def _width(lens: Array, depth: Array) -> Array:
    return lens["base"] + lens["spread"] * depth


def _passed(blocked: Array) -> Array:
    return 1 / np.square(1 + blocked)


def _dot(a: Array, b: Array | tuple[Array | float, ...]) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _slope(depth_at: Neighbours, dx: int, dy: int) -> Array:
    steps = np.diff([depth_at(k * dx, k * dy) for k in range(-2, 3)], axis=0)
    chosen = np.where(abs(steps[1] - steps[0]) < abs(steps[3] - steps[2]), steps[1], steps[2])
    return np.where(abs(chosen) < FAR / 2, chosen, 0)


def _occlusion(depth_at: Neighbours, sight: Sight, normal: Array, taps: Array) -> Array:
    depth = depth_at(0, 0).copy()
    total = np.zeros_like(depth)
    for tap in taps:
        dx, dy = tap.astype(np.float32)
        flat, rise = dx * dx + dy * dy, depth_at(*tap.tolist()) - depth
        if sight.spread:  # or else this would change nothing
            rise *= sight.scale
            dx = dx + (sight.lean[0] + dx * sight.spread) * rise
            dy = dy + (sight.lean[1] + dy * sight.spread) * rise
        squared = dx * dx + dy * dy + rise * rise
        sine = _dot(normal, (dx, dy, rise)) / np.sqrt(squared)
        total += np.maximum(sine - 0.1, 0) * (flat / (flat + squared / 16))
    return total
