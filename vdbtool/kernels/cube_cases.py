"""The triangles that marching cubes puts in a cube, for each way that its corners can be inside.

Corner ``4x + 2y + z`` is bit ``4x + 2y + z`` of a *case*. Edge ``8 * axis + corner`` runs from that
corner along that axis. Two rules make the cubes' pieces into one closed surface:

- What is drawn on a face depends on that face's corners alone, so both of its cubes draw the same.
- No other side of a triangle lies in a face, where the next cube might have it too.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

MOST_TRIANGLES = 5  # in one cube
CORNERS = np.array(list(product((0, 1), repeat=3)))

_Triangles = tuple[tuple[int, int, int], ...]


@cache
def case_table() -> tuple[np.ndarray, np.ndarray]:
    """Each case's number of triangles, and their (256, 5, 3) edges, anticlockwise from outside."""
    counts, edges = np.zeros(256, np.uint8), np.zeros((256, MOST_TRIANGLES, 3), np.uint8)
    for case in range(1, 255):
        triangles = [triangle for loop in _loops(case) for triangle in _fill(loop)[1]]
        counts[case], edges[case, : len(triangles)] = len(triangles), triangles
    return counts, edges


@cache
def _faces() -> list[list[int]]:
    """The corners of each face, anticlockwise from outside the cube."""
    faces = []
    for axis in range(3):
        far, u, v = (4 >> (axis + turn) % 3 for turn in range(3))
        faces += [[0, v, u | v, u], [far, far | u, far | u | v, far | v]]
    return faces


def _edge(a: int, b: int) -> int:
    return 8 * (4, 2, 1).index(a ^ b) + min(a, b)


def _loops(case: int) -> Iterator[tuple[int, ...]]:
    """The rings of edges in which the surface meets the cube's faces.

    Each run of a face's outside corners is cut off, so inside corners across a diagonal are joined.
    """
    following = {}
    for face in _faces():
        sides = zip(face, face[1:] + face[:1], strict=True)
        cuts = [(_edge(a, b), case >> b & 1) for a, b in sides if (case >> a ^ case >> b) & 1]
        for number, (edge, leads_inside) in enumerate(cuts):
            if leads_inside:
                following[edge] = cuts[number - 1][0]
    while following:
        loop = [min(following)]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        yield tuple(loop)


@cache
def _fill(loop: tuple[int, ...]) -> tuple[float, _Triangles]:
    """The triangles that fill a ring with the shortest diagonals, after the sum of those."""
    if len(loop) < 3:
        return 0, ()
    choices = []
    for apex in range(1, len(loop) - 1):
        parts = loop[: apex + 1], loop[apex:]
        (left_cost, left), (right_cost, right) = map(_fill, parts)
        diagonals = sum(_cost(part[0], part[-1]) for part in parts if len(part) > 2)
        triangle = loop[0], loop[apex], loop[-1]
        choices.append((left_cost + right_cost + diagonals, (*left, triangle, *right)))
    return min(choices)


@cache
def _cost(a: int, b: int) -> float:
    """The squared distance between two edges' middles, or infinity if they are on one face."""
    first, second = (CORNERS[edge % 8] + 0.5 * (np.arange(3) == edge // 8) for edge in (a, b))
    share_a_face = ((first == second) & (first != 0.5)).any()
    return math.inf if share_a_face else float(((first - second) ** 2).sum())
