"""Turn point clouds into sparse NanoVDB grids, maps and meshes on the GPU, and query them.

The names in ``__all__`` are the public API. Every submodule is private.
"""

from typing import TYPE_CHECKING

from vdbtool.errors import VdbtoolError, VdbtoolWarning

if TYPE_CHECKING:
    from vdbtool.api import Grid, Hit, Mesh, PointCloud, Probe, build, load, read_points

__version__ = "0.1.0"
__all__ = [
    "Grid",
    "Hit",
    "Mesh",
    "PointCloud",
    "Probe",
    "VdbtoolError",
    "VdbtoolWarning",
    "build",
    "load",
    "read_points",
]


def __getattr__(name: str) -> object:
    """Import the API on first use, so that a command loads only what it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'vdbtool' has no attribute {name!r}")
    from vdbtool import api

    return globals().setdefault(name, getattr(api, name))
