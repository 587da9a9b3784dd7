"""Which reduction each channel of a grid gets when it is coarsened, and what it then is."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vdbtool.errors import UsageError, VdbtoolError, check_choice, naming, warn
from vdbtool.grid.blind import BlindArray, new_array
from vdbtool.grid.layout import VALUE_DTYPES, BlindClass, GridType, Semantic
from vdbtool.grid.volume import GridInfo
from vdbtool.kernels.backend import Backend
from vdbtool.ops.fields import VoxelField, as_index
from vdbtool.ops.reductions import (
    DTYPES,
    Reduction,
    checked_reduction,
    default_dtype,
    default_reduction,
    names_a_label,
)
from vdbtool.wording import some_of

#: The name and the source of an occupancy map's channel that counts rays.
PASSES = "passes", "rays"

_CARRIED_ON = ("sum", "min", "max", "mean", "mode")
_CHOICES = ("min", "max", "mode", "first", "last")
_OF_OUR_OWN = {"component": "mode", "component_size": "max", "change": "mode"}


class _Request(NamedTuple):
    """What was asked for one channel. None stands for a default."""

    reduce: str | None = None
    dtype: np.dtype | None = None


class ChannelPlan(NamedTuple):
    """The result's type and notes; and for each column of the field, its array and reduction."""

    info: GridInfo
    arrays: list[BlindArray]
    reductions: list[Reduction]
    component: int | None = None  #: the column whose mode says which ``component_size`` is kept


def plan_channels(field: VoxelField, texts: Sequence[str], backend: Backend) -> ChannelPlan:
    arrays = [column.array for column in field.columns]
    requests = _parse_requests(texts, [array.name for array in arrays])
    if field.holds_values:
        return _plan_values(field, requests.get(arrays[0].name), backend)
    reductions = [_reduction_of(a, requests.get(a.name, _Request()), False) for a in arrays]
    for number, array in enumerate(arrays):
        if array.name in requests:
            arrays[number] = _requested_array(array, reductions[number])
    scalars = {(r.name, r.reduce): n for n, r in enumerate(reductions) if not r.dtype.shape}
    has_sizes = ("component_size", "max") in scalars and "component_size" not in requests
    component = scalars.get(("component", "mode")) if has_sizes else None
    return ChannelPlan(field.info, arrays, reductions, component)


def is_count(array: BlindArray) -> bool:
    is_named = "count" in (array.name, array.notes.get("source"))
    return is_named and not array.dtype.shape and array.notes.get("reduce", "sum") == "sum"


def wider_type(reduction: Reduction) -> str:
    """The remedy for a result that does not fit."""
    base = reduction.dtype.base
    wider = "float64" if base.kind == "f" or base.itemsize == 8 else "int64"
    return f"name a wider type, as in {_option(reduction.name, reduction.reduce, wider)}"


def _plan_values(field: VoxelField, request: _Request | None, backend: Backend) -> ChannelPlan:
    """A grid of values keeps its type. If that cannot hold them, it becomes an index grid."""
    [(array, _)], info = field.columns, field.info
    is_bool = info.grid_type == GridType.BOOL
    wanted = request or _Request("mode" if is_bool else None)
    reduction = _reduction_of(array, wanted, keeps_type=not (is_bool and wanted.reduce == "sum"))
    if reduction.dtype != array.dtype:
        info, _, [(channel, _)] = as_index(field, backend)
        return ChannelPlan(info, [_requested_array(channel, reduction)], [reduction])
    notes = info.notes or {}
    if request or "value" in notes:
        value = _reduced_notes(notes.get("value", {}), reduction)
        # A float grid from a build notes its channel's type, which a merge holds the values to.
        is_wide_sum = reduction.reduce == "sum" and value.get("dtype") in ("uint32", "int64")
        if "dtype" in value and not (is_wide_sum or reduction.reduce in _CHOICES):
            value["dtype"] = array.dtype.base.name
        info = info._replace(notes={**notes, "value": value})
    return ChannelPlan(info, [array], [reduction])


def _parse_requests(texts: Sequence[str], names: Sequence[str]) -> dict[str, _Request]:
    """``NAME:REDUCE[:DTYPE]`` or ``NAME:DTYPE``, read from the right, as a name may have colons."""
    requests = {}
    for text in texts:
        name, _, reduce = text.rpartition(":")
        dtype = None
        if reduce in DTYPES:
            dtype, reduce = np.dtype(reduce), ""
            if name not in names and ":" in name:
                name, _, reduce = name.rpartition(":")
        with naming(f"channel {text!r}"):
            if not name or text in names or not (reduce or dtype):
                raise UsageError("write it as NAME:REDUCE[:DTYPE]")
            if name not in names and name.rpartition(":")[0] in names:
                check_choice("type", reduce, DTYPES)
            request = _Request(checked_reduction(reduce) if reduce else None, dtype)
        if name in requests:
            raise UsageError(f"the channel {name!r} is named twice")
        if name not in names:
            remedy = f"it has {some_of([*map(repr, names)], 40) if names else 'none'}"
            raise VdbtoolError(f"the grid has no channel {name!r}", remedy)
        requests[name] = request
    return requests


def _reduction_of(array: BlindArray, request: _Request, keeps_type: bool) -> Reduction:
    """A channel that does not say how it was made gets the default that a build would give it."""
    dtype, subject = array.dtype, array.notes.get("source", array.name).lower()
    is_label = array.name in _OF_OUR_OWN or names_a_label(subject)
    is_whole = not dtype.shape and dtype.kind != "f" and array.name != "value"
    usual = "sum" if is_count(array) else _OF_OUR_OWN.get(array.name)
    own = array.notes.get("reduce") or usual or default_reduction(subject, is_label, is_whole)
    is_opaque = not keeps_type and array.item_type not in VALUE_DTYPES
    if not request.reduce and (is_opaque or own not in _CARRIED_ON):
        held = "items of an unknown type" if is_opaque else f"each voxel's {own[:20]}"
        raise VdbtoolError(
            f"the channel {array.name!r} holds {held}, so its coarse values do not follow",
            f"name a reduction, as in {_option(array.name, 'first' if is_opaque else 'mean')}",
        )
    if not request.reduce and (array.name, subject) == PASSES:
        warn(
            "a sum of passes counts a ray once in each old voxel, so obstacles will seem free; "
            "filter the map before it is coarsened, or build it again with larger voxels"
        )
    reduce, base = request.reduce or own, request.dtype or dtype.base
    if reduce != own and not (request.dtype or keeps_type):
        base = default_dtype(base, reduce, subject, is_label)
    is_normal = subject == "normal" and dtype.shape == (3,)
    return Reduction(array.name, reduce, np.dtype((base, dtype.shape)), is_label, is_normal)


def _requested_array(array: BlindArray, reduction: Reduction) -> BlindArray:
    """A channel that notes its new reduction, so that it carries on."""
    kept = {k: v for k, v in array.notes.items() if k not in ("dtype", "components")}
    notes = _reduced_notes(kept, reduction)
    semantic = Semantic.UNKNOWN if reduction.reduce == "std" else None
    return new_array(array.name, reduction.dtype, 0, BlindClass.CHANNEL, semantic, **notes)


def _reduced_notes(notes: Mapping[str, Any], reduction: Reduction) -> dict[str, Any]:
    """The source ``count`` stands for a voxel's number of points, which only a sum still is."""
    reduced = {**notes, "reduce": reduction.reduce}
    if reduction.reduce != "sum" and notes.get("source") == "count":
        del reduced["source"]
    return reduced


def _option(*words: str) -> str:
    return f"`channels={':'.join(words)!r}`"
