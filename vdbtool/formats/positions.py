"""A batch of positions to look up, and where each came from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Positions(NamedTuple):
    rows: np.ndarray  #: (n, 3)
    place: str | None = None  #: such as "stdin: line"
    number: Callable[[int], int] = int  #: a row's number in that place
