"""What the tests of meshes measure, in plain NumPy."""

import numpy as np


def sides(triangles):
    """Each directed side of each triangle as one number, and the same reversed."""
    start, end = triangles.astype(np.int64).ravel(), triangles[:, [1, 2, 0]].astype("i8").ravel()
    return start << 32 | end, end << 32 | start


def assert_closed(vertices, triangles):
    """Each edge has two triangles that run it both ways, and each vertex one fan of them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    forward, backward = sides(triangles)
    order = forward.argsort()
    assert len(np.unique(forward)) == len(forward) > 0
    assert np.array_equal(forward[order], np.sort(backward))
    assert np.array_equal(np.unique(triangles), np.arange(len(vertices)))
    assert len(np.unique(vertices, axis=0)) == len(vertices)
    opposite = order[forward[order].searchsorted(backward)]
    turned, count = opposite - opposite % 3 + (opposite + 1) % 3, len(forward)
    fans = coo_array((np.ones(count), (np.arange(count), turned)), (count, count))
    assert connected_components(fans)[0] == len(vertices)


def crosses(vertices, triangles):
    a, b, c = (vertices[triangles[:, corner]] for corner in range(3))
    return np.cross(b - a, c - a)


def area(vertices, triangles):
    return np.linalg.norm(crosses(vertices, triangles), axis=1).sum() / 2


def volume(vertices, triangles):
    """Positive if the triangles face outward."""
    return (crosses(vertices, triangles) * (vertices - vertices[0])[triangles[:, 0]]).sum() / 6
