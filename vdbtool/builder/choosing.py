"""Apply a selection to points in memory: move them, test them, and keep those that pass."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, DTypes
from vdbtool.builder.cloud import PointCloud, attribute_dtypes
from vdbtool.builder.selection import Selection
from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.clouds.names import OWN_AXES
from vdbtool.formats.clouds.poses import for_normals, moved
from vdbtool.formats.las.notes import LasNotes
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.beams import Sweep
from vdbtool.kernels.program import Chosen, Deferred, Op
from vdbtool.ops.conditions import choose_rows, find_name, names_in, within
from vdbtool.ops.expression import Term, combined, named, number, spelled
from vdbtool.ops.sources import (
    COORDINATES,
    ScalarSources,
    Source,
    component_names,
    find_component,
    scalar_sources,
)
from vdbtool.wording import some_of

# No attribute's name has a NUL.
_AXES = ("\0x", "\0y", "\0z")
_OWN = "\0own"

_DIRECTION = re.compile(r"(?i)[nv]_?[xyz]|(vel|velocity|velocities|normals?)(_?[xyz012])?")


class Selected(NamedTuple):
    cloud: PointCloud
    filtered: int  #: the points that were left out


def select_points(
    cloud: PointCloud, selection: Selection, wanted: Collection[str], backend: Backend
) -> Selected:
    """The points that a ``posed`` selection takes, moved, with the ``wanted`` attributes."""
    matrix, xyz, attributes = selection.transform, cloud.xyz, dict(cloud.attributes)
    condition, sources = _condition(selection, dtypes := attribute_dtypes(cloud))
    tested = {attribute for attribute, _ in sources.values()}
    needs_normals = "normal" in {*wanted, *tested} & {*dtypes} and dtypes["normal"].shape == (3,)
    if matrix is not None and needs_normals:
        normals = backend.asarray(attributes["normal"], moved_dtypes(dtypes)["normal"].base)
        attributes["normal"] = backend.choose.turn(normals, for_normals(matrix))
    # Unless the condition needs them all, only the positions that pass are moved.
    if matrix is not None and (condition is None or None in tested):
        xyz, matrix = backend.choose.move(xyz, matrix), None
    kept = {name: rows for name, rows in attributes.items() if name in wanted}
    las = moved_notes(cloud.las) if selection.moves else cloud.las
    if condition is None:
        return Selected(PointCloud(xyz, kept, cloud.crs, las), 0)

    chosen = _choose(condition, sources, xyz, cloud.xyz, attributes, backend)
    xyz = (
        _keep(xyz, chosen, backend) if matrix is None else backend.choose.move(xyz, matrix, chosen)
    )
    if selection.keeps_rows:
        xyz = _spread(xyz, chosen, len(cloud), backend)
    else:
        kept = {name: _keep(rows, chosen, backend) for name, rows in kept.items()}
    return Selected(PointCloud(xyz, kept, cloud.crs, las), len(cloud) - chosen.total)


def sweep_of(xyz: Array, selection: Selection, scanner: np.ndarray | None = None) -> Sweep:
    """Points that a ``posed`` selection has moved. It moves ``scanner``, or 0,0,0, likewise."""
    sensor = np.zeros(3) if scanner is None else scanner
    if selection.transform is not None:
        sensor = np.array(moved([*sensor], selection.transform))
    return Sweep(sensor, xyz)


def defer(cloud: PointCloud, selection: Selection, backend: Backend) -> Deferred | None:
    """A selection for a build to apply as it reads, which spares a copy of the positions.

    None if the condition tests what has been moved, or leaves so few that a copy is quicker.
    """
    matrix = selection.transform
    condition, sources = _condition(selection, attribute_dtypes(cloud))
    if matrix is not None and {None, "normal"} & {attribute for attribute, _ in sources.values()}:
        return None
    chosen = condition and _choose(
        condition, sources, cloud.xyz, cloud.xyz, cloud.attributes, backend
    )
    if chosen and 2 * chosen.total < len(cloud):
        return None
    return Deferred(np.eye(3, 4) if matrix is None else matrix, chosen)


def tested_attributes(selection: Selection, attributes: DTypes) -> set[str]:
    """Those that the condition reads. A name that is not among them is an error."""
    sources = _condition(selection, attributes)[1].values()
    return {name for name, _ in sources if name is not None and name != _OWN}


def misses_crop(box: np.ndarray, selection: Selection) -> bool:
    """Whether no point of a (2, 3) box can land in the crop of a ``posed`` selection."""
    if selection.crop is None:
        return False
    corners = np.array([*product(*box.T)]).T
    if selection.transform is not None:
        corners = np.array(moved([*corners], selection.transform))
    low, high = selection.crop
    corners, slack = corners[: len(low)], 1e-12 * abs(corners).max()
    return bool(((corners.max(axis=1) + slack < low) | (corners.min(axis=1) - slack > high)).any())


def warn_of_unturned(selections: Iterable[Selection], wanted: Iterable[str]) -> None:
    """Of what is named like a velocity or normal, if ``posed`` selections do more than shift."""
    matrices = (each.transform for each in selections if each.transform is not None)
    if not any((matrix[:, :3] != np.eye(3)).any() for matrix in matrices):
        return
    if names := sorted(n for n in wanted if n != "normal" and _DIRECTION.fullmatch(n)):
        warn(f"of the attributes only normal turns with the points, and not {some_of(names)}")


def moved_dtypes(attributes: DTypes) -> DTypes:
    """The attributes' types after a move: a turned normal is made of floats."""
    normal = attributes.get("normal")
    if normal is None or normal.shape != (3,) or normal.base == np.float64:
        return attributes
    return {**attributes, "normal": np.dtype((np.float32, 3))}


def moved_notes(las: LasNotes) -> LasNotes:
    """Moved points are no longer on the lattice that their file stored them on."""
    return {key: note for key, note in las.items() if key not in ("scale", "offset", "degrees")}


def _condition(selection: Selection, attributes: DTypes) -> tuple[Term | None, ScalarSources]:
    if not selection.filters:
        return None, {}
    attributes = {name: dtype for name, dtype in attributes.items() if "\0" not in name}
    sources: ScalarSources = {name: (None, column) for column, name in enumerate(_AXES)}
    tests = [] if selection.crop is None else [within(selection.crop, _AXES)]
    if selection.where is not None:
        sources |= {name: _source_of(name, attributes) for name in names_in(selection.where)}
        tests.append(selection.where)
    condition = combined(Op.AND, *tests)
    if selection.keeps_non_finite:
        x, y, z = (combined(Op.SUBTRACT, named(axis), named(axis)) for axis in _AXES)
        nan_or_zero = combined(Op.ADD, combined(Op.ADD, x, y), z)
        condition = combined(Op.OR, condition, combined(Op.UNEQUAL, nan_or_zero, number(0)))
    return condition, {name: sources[name] for name in names_in(condition)}


def _source_of(name: str, attributes: DTypes) -> Source:
    """What a name in a condition stands for: the same as in a channel, if it is one number."""
    if name in attributes and attributes[name].shape:
        first, *_, last = map(spelled, component_names(name, attributes[name]))
        cause = f"`where=`: {name!r} is a vector"
        raise VdbtoolError(cause, f"test one of its components, {first} to {last}")
    if name in attributes:
        if name.lower() in COORDINATES:
            other = f"for the coordinate, write {name.swapcase()}"
            warn(f"`where=`: {name} is the points' attribute of that name; {other}")
        return Source(name)
    if source := COORDINATES.get(name.lower()) or find_component(name, attributes):
        return source
    own = {axis: Source(_OWN, column) for column, axis in enumerate(OWN_AXES)}
    known = scalar_sources(attributes)
    known |= {axis: source for axis, source in own.items() if axis not in known}
    return Source(*known[find_name(name, known)])


def _choose(
    condition: Term,
    sources: ScalarSources,
    xyz: Array,
    own_xyz: Array,
    attributes: Mapping[str, Array],
    backend: Backend,
) -> Chosen:
    arrays: dict[str | None, Array] = {None: xyz, _OWN: own_xyz}
    arrays |= attributes.items()
    columns = {
        name: arrays[a] if c is None else arrays[a][:, c] for name, (a, c) in sources.items()
    }
    return choose_rows(condition, columns, len(xyz), backend)


def _keep(rows: Array, chosen: Chosen, backend: Backend) -> Array:
    return rows if chosen.total == len(rows) else backend.choose.keep(rows, chosen)


def _spread(xyz: Array, chosen: Chosen, count: int, backend: Backend) -> Array:
    """The chosen positions back in their rows, and NaN in the others."""
    spread = backend.xp.full((count, 3), np.nan, xyz.dtype)
    spread[backend.walk.list_bits(chosen.masks, (chosen.starts, chosen.total))] = xyz
    return spread
