"""Time level sets and their mesh: in memory, and as whole commands beside OpenVDB's."""

import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import vdbtool
from vdbtool.arrays import to_host
from vdbtool.bench import workloads
from vdbtool.bench.processes import VDBTOOL, Runner
from vdbtool.bench.timing import Row, expect, median_ms
from vdbtool.errors import check_choice
from vdbtool.kernels.backend import Backend

_TOLERANCE = 1e-3  # OpenVDB works in float32, and so differs at the edge of the band


class SurfaceCase(NamedTuple):
    """A level set with a half-width of 3, and what OpenVDB 10's ``vdb_tool`` makes of it."""

    workload: str  #: whose points it has
    voxel_size: float
    radius: int  #: in voxels
    active_voxels: int
    is_meshed: bool = False


CASES = {
    "dragon-4e-4": SurfaceCase("dragon-200t", 4e-4, 3, 5_374_880),
    "dragon-2e-4": SurfaceCase("dragon-200t", 2e-4, 3, 21_242_412, is_meshed=True),
    "surface-10m": SurfaceCase("surface-10m", 2e-4, 2, 18_084_812),
}

#: Becomes the program that its arguments name, so that a ``Runner`` can time that.
_EXEC = "-ISc", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"


def measure_surfaces(
    name: str, dragon_dir: str | None, backend: Backend, scratch: Path, runs: int
) -> Iterator[Row]:
    """The commands are timed only if ``vdb_tool`` is on the PATH, and ``runs`` is not 0."""
    check_choice("workload", name, CASES)
    case, peer = CASES[name], shutil.which("vdb_tool") if runs else None
    xyz, size = workloads.make(case.workload, dragon_dir, backend.xp)[0], case.voxel_size
    cloud, nvdb, vdb, ply = (scratch / n for n in ("cloud.ply", "a.nvdb", "a.vdb", "mesh.ply"))
    runner = Runner(runs, {"VDBTOOL_DEVICE": backend.name})

    def commands(ours: str, our_file: Path, theirs: str, their_file: Path, **counts: int) -> Row:
        """``counts`` are what our command's report must say."""
        if not peer:
            return {"seconds": None, "openvdb_seconds": None}
        source, their_source = (cloud, cloud) if our_file == nvdb else (nvdb, vdb)
        command = *VDBTOOL, *ours.split(), source, "-o", our_file, "--json"
        own = runner.median(command, output=our_file)
        expect("the command's counts", {k: json.loads(own.stdout)[k] for k in counts}, counts)
        command = *_EXEC, peer, "-read", their_source, *theirs.split(), "-write", their_file
        other = runner.median(command, output=their_file)
        return {"seconds": own.seconds, "openvdb_seconds": other.seconds}

    radius = case.radius * size
    build = partial(vdbtool.build, xyz, size, type="level-set", radius=radius, device=backend.name)
    grid = build()
    if abs((count := grid.active_voxels) / case.active_voxels - 1) > _TOLERANCE:
        expect("active voxels", count, f"within {_TOLERANCE:.1%} of {case.active_voxels}")
    if peer:
        workloads.write_ply(cloud, xyz)
    row = {"workload": name, "case": "level set", "count": count, "ms": median_ms(build, backend)}
    ours = f"build --type level-set -s {size} --radius {radius}"
    theirs = f"-points2ls voxel={size} radius={case.radius} width=3"
    yield row | commands(ours, nvdb, theirs, vdb, active_voxels=count)
    if case.is_meshed:
        count = _checked_vertices(grid)
        row |= {"case": "mesh", "count": count, "ms": median_ms(grid.mesh, backend)}
        yield row | commands("mesh", ply, "-ls2mesh", ply, vertices=count)


def _checked_vertices(grid: vdbtool.Grid) -> int:
    """How many the mesh has. They must lie on the surface, and each edge have two triangles."""
    mesh = grid.mesh()
    starts = to_host(mesh.triangles).astype(np.int64)
    ends = starts[:, [1, 2, 0]]
    forward, backward = np.sort(starts << 32 | ends, None), np.sort(ends << 32 | starts, None)
    expect("edges that lack a second triangle", np.count_nonzero(forward != backward), 0)
    expect("edges with over two triangles", np.count_nonzero(np.diff(forward) == 0), 0)
    distances = to_host(grid.probe(mesh.vertices[::97], world=True, sample="linear").value)
    is_near = np.abs(distances) < 0.01 * grid.voxel_size[0]
    expect("vertices on the surface", bool(len(is_near) and is_near.all()), True)
    return len(mesh.vertices)
