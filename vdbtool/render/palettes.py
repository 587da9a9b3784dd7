"""Colour maps and classes, fitted to the numbers that a picture shows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from vdbtool.arrays import are_whole
from vdbtool.errors import UsageError, check_choice
from vdbtool.formats.las.classes import CLASS_NAMES
from vdbtool.kernels.pixels import Swatches

Rgb: TypeAlias = tuple[int, int, int]

#: Evenly spaced stops. Viridis and magma are sampled from van der Walt and Smith's (CC0).
RAMPS = {
    "spectrum": "4a55c8 3a8fdc 35bfc4 6fd695 c9e367 fbd34d fb9a3f ec5a4b",
    "viridis": "440154 482475 414487 355f8d 2a788e 21918c 22a884 44bf70 7ad151 bddf26 fde725",
    "magma": "000004 140e36 3b0f70 641a80 8c2981 b73779 de4968 f7705c fe9f6d fecf92 fcfdbf",
    "diverging": "2f62c4 7fb0e6 eeeeea f0a078 cf3f34",
    "gray": "303030 f8f8f8",
}
CLASSES = "classes"
NO_VALUE = np.array([128, 128, 128], np.uint8)
CLAY: Rgb = (226, 205, 178)

_STEPS = 256
_CLIPPED = 0.5  # percent at each end, so that a few wild values do not take the whole ramp
_DISTINCT = "4f9be0 f59a3c 5fc163 e8595a a889dd 4fcfc9 f2d24b f08fc0 b0845f b5d95c 7d88a8 d9d2c3"

#: The colours that maps give the classes of the LAS specification.
_LAS_COLORS = {
    0: "a9adb5",
    1: "c9c9c4",
    2: "cfae7c",
    3: "b5d970",
    4: "7fc45c",
    5: "4ba352",
    6: "ea6a4f",
    7: "e255c8",
    9: "4b9be6",
    10: "9b7bd0",
    11: "7c8190",
    13: "f5e9a0",
    14: "f7d338",
    15: "f59a3c",
    16: "f7b9a0",
    17: "5fd0c9",
    18: "f58fd8",
}
LAS_CLASSES = {number: (CLASS_NAMES[number], color) for number, color in _LAS_COLORS.items()}


@dataclass(frozen=True)
class Unexplained:
    """Colours that need no legend: the grid's own, or one for everything."""

    def swatches(self) -> Swatches:
        return Swatches(np.zeros(1), np.array([CLAY] * 3, np.uint8))


@dataclass(frozen=True)
class Ramp:
    title: str
    colors: np.ndarray  #: (256, 3) uint8
    low: float
    high: float
    whole: bool  #: the values are integers

    def swatches(self) -> Swatches:
        shares = (np.arange(1, _STEPS) - 0.5) / (_STEPS - 1)
        keys = np.sort(self.low * (1 - shares) + self.high * shares)
        return Swatches(keys, np.vstack([self.colors, NO_VALUE]))


@dataclass(frozen=True)
class Classes:
    title: str
    values: np.ndarray  #: ascending, and all that will be painted
    names: list[str]  #: of the first few
    colors: np.ndarray

    def swatches(self) -> Swatches:
        return Swatches(np.append(self.values, np.inf), np.vstack([self.colors, *[NO_VALUE] * 3]))


Palette: TypeAlias = Unexplained | Ramp | Classes


def check_colormap(name: str | None, limits: tuple[float, float] | None) -> None:
    check_choice("colour map", CLASSES if name is None else name, [*RAMPS, CLASSES])
    if limits and not (all(map(math.isfinite, limits)) and limits[0] < limits[1]):
        raise UsageError(f"the range {limits[0]:g},{limits[1]:g} must be finite and ascending")


def fit_ramp(title: str, values: np.ndarray, name: str, limits: tuple[float, float] | None) -> Ramp:
    """A diverging ramp is centred on zero."""
    if limits is None:
        finite = values[np.isfinite(values)]
        low, high = _usual_range(finite) if len(finite) else (0.0, 0.0)
        limits = (-max(-low, high), max(-low, high)) if name == "diverging" else (low, high)
    stops = parse_colors(RAMPS[name])
    shares = np.linspace(0, 1, _STEPS) if limits[0] < limits[1] else np.full(_STEPS, 0.5)
    places = shares * (len(stops) - 1)
    colors = [np.interp(places, np.arange(len(stops)), channel) for channel in stops.T]
    return Ramp(title, np.rint(colors).T.astype(np.uint8), *limits, are_whole(values))


def _usual_range(values: np.ndarray) -> tuple[float, float]:
    """The whole range, unless nearly all the values lie in under half of it."""
    shares = [0, _CLIPPED, 100 - _CLIPPED, 100]
    least, low, high, most = np.percentile(values, shares, method="nearest").tolist()
    return (low, high) if 0 < high - low < most / 2 - least / 2 else (least, most)


def fit_classes(title: str, values: np.ndarray, known: Mapping[int, tuple[str, str]]) -> Classes:
    """``known`` gives some classes a name and a colour. A whole number's colour never varies."""
    distinct, spare = np.unique(values[np.isfinite(values)]), parse_colors(_DISTINCT)
    numbers = distinct if are_whole(distinct) else np.arange(len(distinct))
    colors = spare[(numbers % len(spare)).astype(int)]
    for number, (_, color) in known.items():
        colors[distinct == number] = parse_colors(color)
    names = [known[v][0] if v in known else f"{v:.15g}" for v in distinct[:64].tolist()]
    return Classes(title, distinct, names, colors)


def parse_colors(text: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(text), np.uint8).reshape(-1, 3)
