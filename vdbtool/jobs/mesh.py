"""``mesh``: check the options, find a grid's surface, and write the file whole."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from vdbtool.arrays import to_host
from vdbtool.errors import UsageError, VdbtoolError, check_choice, warn
from vdbtool.formats.meshes.data import MeshData
from vdbtool.formats.reframing import Reframing, center_of
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import named_arrays, white_of
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.kernels.meshing import MARGIN
from vdbtool.output import StrPath, is_stdout, open_output
from vdbtool.query.mesh import Mesh, color_channel, find_mesh
from vdbtool.query.placement import backend_for, run_placed
from vdbtool.query.threshold import check_iso
from vdbtool.threads import map_rows

FORMATS = ("ply", "obj", "stl", "glb")
_WITH_DOUBLES = ("ply", "obj")
_WORTH_A_GPU = 15_000  # leaves
_COARSEST_STEP = 1 / 16  # of a voxel, between one float32 and the next

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MeshOptions:
    """The options of ``vdbtool mesh``, which docs/surfaces.md describes."""

    format: str
    iso: float | None = None
    channels: Sequence[str] = ()
    recenter: bool = False
    up: str = "z"

    def __post_init__(self) -> None:
        check_choice("format", self.format, FORMATS)
        check_choice("up axis", self.up, ("y", "z"))
        check_iso(self.iso)
        held = {"obj": {"color"}, "stl": set()}.get(self.format)
        if held is not None and (lost := [name for name in self.channels if name not in held]):
            cause = f"{self.format.upper()} has no place for the channel {lost[0]!r}"
            raise UsageError(cause, "write PLY or GLB")


def mesh_format(path: StrPath, given: str | None) -> str:
    """The one ``given``, or else the one that the name ends with. Standard output takes PLY."""
    ending = (given or ("ply" if is_stdout(path) else os.path.splitext(path)[1][1:])).lower()
    if not given and ending not in FORMATS:
        remedy = f"end the name with one of .{', .'.join(FORMATS)}, or give --format"
        raise UsageError(f"{path}: cannot tell the format", remedy)
    return ending


def write_mesh(
    grid: GridBuffer, path: StrPath, options: MeshOptions, device: str | None
) -> dict[str, Any]:
    """Write a grid's surface, and give what ``--json`` prints."""

    def on_host(backend: Backend) -> Mesh:
        *arrays, channels, iso = find_mesh(grid, backend, options.iso, options.channels)
        vertices, triangles, normals = map(to_host, arrays)
        return Mesh(vertices, triangles, normals, {n: to_host(c) for n, c in channels.items()}, iso)

    preferred = backend_for(grid, device, small=grid.counts.leaf < _WORTH_A_GPU)
    mesh, backend = run_placed(on_host, preferred, device)
    if not len(mesh.triangles):
        if mesh.iso is None or not grid.header["active_voxels"]:
            raise VdbtoolError(f"{grid.source}: has no active voxels, and so no surface")
        cause = f"{grid.source}: has no surface, since its values do not cross {mesh.iso:g}"
        raise VdbtoolError(cause, "give --iso a value within the range that stats shows")

    reframing = Reframing(center_of(grid) if options.recenter else None, options.up == "y")
    vertices, triangles, normals, channels, _ = _reframed(grid, mesh, reframing)
    bounds = CPU.measure.ranges(vertices)
    if not _needs_doubles(grid, bounds, options):
        vertices = vertices.astype(np.float32)
    color, channels = color_channel(grid), dict(channels)
    colors = None if color is None else _as_bytes(grid, color, channels.pop(color))
    data = MeshData(grid.source, grid.name, vertices, triangles, normals, colors, channels)
    with open_output(path) as file:
        import_module(f"vdbtool.formats.meshes.{options.format}").write(file, data)
    if reframing.center:
        log.info("moved by %s", ",".join(f"{0 - value:.15g}" for value in reframing.center))
    return {
        "vertices": len(vertices),
        "triangles": len(triangles),
        "iso": mesh.iso,
        "channels": [] if options.format == "stl" else list(mesh.channels),
        "bounds": bounds.tolist(),
        "center": reframing.center,
        "device": backend.name,
    }


def _reframed(grid: GridBuffer, mesh: Mesh, reframing: Reframing) -> Mesh:
    channels, arrays = {}, named_arrays(grid)
    for name, rows in mesh.channels.items():
        move = reframing.move_array(arrays[name]) if name in arrays else reframing.move_values(grid)
        channels[name] = move.apply(rows) if move else rows
    vertices, normals = reframing.positions(mesh.vertices), reframing.directions(mesh.normals)
    return mesh._replace(vertices=vertices, normals=normals, channels=channels)


def _needs_doubles(grid: GridBuffer, bounds: np.ndarray, options: MeshOptions) -> bool:
    """Whether float32 might put two vertices in one place. A format without doubles says so."""

    def step_at(box: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            step = np.spacing(np.float32(np.abs(box).max())) / grid.transform.voxel_size.min()
        return float(step) if np.isfinite(step) else np.inf

    if (step := step_at(bounds)) <= MARGIN or options.format in _WITH_DOUBLES:
        return step > MARGIN
    cause = (
        f"{grid.source}: {options.format.upper()} has only 32-bit floats, which are {step:.2g} "
        f"voxels apart at {np.abs(bounds).max():,.7g}"
    )
    would_help = not options.recenter and step_at(bounds - bounds.mean(axis=0)) < step
    remedy = "give --recenter, or " * would_help + "write PLY or OBJ, which keep doubles"
    if step > _COARSEST_STEP:
        raise VdbtoolError(cause, remedy)
    warn(f"{cause}; {remedy}")
    return False


def _as_bytes(grid: GridBuffer, name: str, colors: np.ndarray) -> np.ndarray:
    """Colours in 8 bits, which is all that readers of meshes agree on."""
    if colors.dtype == np.uint8:
        return colors
    white = white_of(grid, named_arrays(grid)[name])

    def scaled(rows: slice) -> np.ndarray:
        levels = np.nan_to_num(colors[rows].astype(np.float64)).clip(0, white)
        return np.rint(levels * (255 / white)).astype(np.uint8)

    return map_rows(scaled, len(colors))
