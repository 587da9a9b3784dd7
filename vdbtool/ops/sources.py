"""The names of a point's single numbers: its coordinates, its attributes and their components."""

import re
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import DTypes

_USUAL = {"color": ("red", "green", "blue"), "normal": ("nx", "ny", "nz")}
_NUMBERED = re.compile(r"(.+)_(0|[1-9][0-9]{0,3})", re.DOTALL)


class Source(NamedTuple):
    """Where a value of each point is."""

    attribute: str | None  #: None for the position
    column: int | None = None  #: of a vector, if only one of its components is meant


COORDINATES = {axis: Source(None, column) for column, axis in enumerate("xyz")}
ScalarSources = dict[str, tuple[str | None, int | None]]


def component_names(name: str, dtype: np.dtype) -> list[str]:
    """What the columns of an attribute are called. A scalar has none."""
    usual, width = _USUAL.get(name, ()), dtype.shape[0] if dtype.shape else 0
    return [*usual[:width], *(f"{name}_{column}" for column in range(len(usual), width))]


def find_component(name: str, attributes: DTypes) -> Source | None:
    """The column that has this usual name, in any case, or that is ``VECTOR_NUMBER``."""
    places = [
        (v, usual.index(name.lower())) for v, usual in _USUAL.items() if name.lower() in usual
    ]
    if numbered := _NUMBERED.fullmatch(name):
        places.append((numbered[1], int(numbered[2])))
    for vector, column in places:
        if vector in attributes and any(column < width for width in attributes[vector].shape):
            return Source(vector, column)
    return None


def numbered_attributes(name: str, attributes: DTypes) -> list[str]:
    """``NAME_0``, ``NAME_1`` and so on: how the columns of a file's array are read."""
    return [*takewhile(attributes.__contains__, (f"{name}_{column}" for column in count()))]


def scalar_sources(attributes: DTypes) -> ScalarSources:
    """An attribute's own name wins over a component's."""
    found: ScalarSources = {**COORDINATES}
    found |= {name: Source(name) for name, dtype in attributes.items() if not dtype.shape}
    for name, dtype in attributes.items():
        for column, component in enumerate(component_names(name, dtype)):
            found.setdefault(component, Source(name, column))
    return found
