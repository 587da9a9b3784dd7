"""What the builder's tests share: clouds to build, and a plain account of the right answer."""

import copy
import warnings
from types import SimpleNamespace

import numpy as np

import vdbtool
from vdbtool.arrays import to_host


def build(*args, **options):
    """The grid's buffer on the host, with cautions silenced."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vdbtool.VdbtoolWarning)
        return vdbtool.build(*args, **options).to("cpu")._buffer


def assert_same_bytes(grid, reference):
    assert len(grid.data) == len(reference.data)
    differing = np.flatnonzero(to_host(grid.data) != to_host(reference.data))
    assert not len(differing), f"{len(differing)} bytes differ, from {differing[0]}"


def column(grid, name):
    [array] = [array for array in grid.arrays if array.name == name]
    return grid.rows(array).astype(array.dtype.base)


def scattered(n, seed=0, dtype=np.float32):
    """For voxel size 0.5: clumps in 8 tiles about the origin, with duplicates and ties on faces."""
    rng = np.random.default_rng(seed)
    xyz = rng.normal(size=(n, 3)) * rng.choice([0.4, 3, 30], size=(n, 1))
    xyz[::5] = np.round(xyz[::5] * 4) / 4
    xyz[3::7] = xyz[:1]
    return xyz.astype(dtype)


def voxel_runs(xyz, voxel_size, origin=(0, 0, 0)):
    """{voxel: its rows}, in NanoVDB's order, worked out point by point."""
    runs = {}
    for row, point in enumerate(np.asarray(xyz, np.float64)):
        if np.isfinite(point).all():
            voxel = np.floor((point - origin) * (1 / voxel_size) + 0.5)
            runs.setdefault(tuple(map(int, voxel)), []).append(row)

    def path(voxel):
        return [[c >> shift for c in voxel] for shift in (12, 7, 3, 0)]

    return {voxel: runs[voxel] for voxel in sorted(runs, key=path)}


def write_ply(path, columns, encoding="binary_little_endian"):
    """``columns`` maps property names to 1-d arrays."""
    from plyfile import PlyData, PlyElement

    table = np.rec.fromarrays(list(columns.values()), names=list(columns))
    order = ">" if "big" in encoding else "<"
    PlyData([PlyElement.describe(table, "vertex")], encoding == "ascii", order).write(str(path))
    return path


def xyz_columns(xyz):
    return dict(zip("xyz", xyz.T, strict=True))


def stand_in(backend, stage, **functions):
    """A back end like ``backend``, but with these functions in one of its stages."""
    changed = copy.copy(backend)
    setattr(changed, stage, SimpleNamespace(**vars(getattr(backend, stage)) | functions))
    return changed
