"""Run by the Python that has OpenVDB: says what is in the files, and at some voxels."""

import json
import sys

try:
    import pyopenvdb as openvdb
except ImportError:
    import openvdb


def describe(grid, voxels):
    accessor = grid.getConstAccessor()
    return {
        "class": grid.gridClass,
        "background": grid.background,
        "active_voxels": grid.activeVoxelCount(),
        "leaves": grid.leafCount(),
        "probes": [accessor.probeValue(tuple(ijk)) for ijk in voxels],
        "metadata": grid.metadata,
        "box": grid.evalActiveVoxelBoundingBox(),
        "world": grid.transform.indexToWorld((1, 20, 300)),
    }


answers = [
    {grid.name: describe(grid, voxels) for grid in openvdb.readAll(path)[0]}
    for path, voxels in json.load(sys.stdin)
]
json.dump(answers, sys.stdout)
