"""The public API. It takes any array, gives NumPy's or CuPy's, and never prints or exits.

``device`` is ``auto``, ``cpu``, ``cuda`` or ``cuda:N``; None reads ``VDBTOOL_DEVICE``, then means
``auto``. Faults are ``VdbtoolError`` and cautions are ``VdbtoolWarning``.

Every array that a caller passes goes through ``interop.adopt``, and all work is done inside
``interop.working_on``.
"""

from vdbtool.api.functions import build, load, read_points
from vdbtool.api.grid import Grid
from vdbtool.builder.cloud import PointCloud
from vdbtool.query.finder import Hit
from vdbtool.query.mesh import Mesh
from vdbtool.query.probe import Probe

__all__ = ["Grid", "Hit", "Mesh", "PointCloud", "Probe", "build", "load", "read_points"]
