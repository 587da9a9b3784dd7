"""Coarsen: voxel ``ijk`` goes to ``floor(ijk / factor)``, and values that meet are reduced."""

from collections.abc import Collection, Sequence
from functools import cached_property, partial

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.errors import VdbtoolError, naming
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import GridType
from vdbtool.grid.volume import Column
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.resampling import MAX_FACTOR
from vdbtool.ops.children import CROP, Children, TiledChildren, divide_tiles
from vdbtool.ops.coarse_channels import (
    Request,
    is_count,
    parse_requests,
    reduction_of,
    requested_array,
    wider_type,
)
from vdbtool.ops.convert import MisfitError, new_rows, store
from vdbtool.ops.fields import (
    VoxelField,
    as_index,
    pack_field,
    refuse_level_set,
    rows_of,
    unpack_field,
)
from vdbtool.ops.reducing import reduce_into
from vdbtool.ops.reductions import Reduction
from vdbtool.ops.regions import Region
from vdbtool.ops.scaling import scaled_transform
from vdbtool.progress import AdvanceShare, ignore

_FLOAT = np.dtype(np.float64)


def coarsen(
    grid: GridBuffer,
    backend: Backend,
    factor: int = 2,
    channels: Sequence[str] = (),
    advance: AdvanceShare = ignore,
) -> GridBuffer:
    """``channels`` are texts such as ``z:max``, for those that are not to be reduced by default."""
    transform = scaled_transform(grid, factor, is_finer=False)
    refuse_level_set(grid, "coarsening")
    field = unpack_field(grid, backend)
    requests = parse_requests(channels, [column.array.name for column in field.columns])
    with naming(grid.source):
        result, reductions = _planned(field, requests, backend)
    coarsening = _Coarsening(field, min(factor, MAX_FACTOR), reductions, requests, backend)
    share = 1 / (1 + len(reductions))

    def fill(number: int, out: Array) -> None:
        try:
            coarsening.fill(number, out)
        except MisfitError as error:
            raise VdbtoolError(
                f"{grid.source}: {error.cause}", wider_type(reductions[number])
            ) from None
        advance(share)

    advance(share)
    columns = [Column(c.array, partial(fill, n)) for n, c in enumerate(result.columns)]
    info = result.info._replace(transform=transform)
    return pack_field(VoxelField(info, coarsening.region, columns), backend, CROP)


def _planned(
    field: VoxelField, requests: dict[str, Request], backend: Backend
) -> tuple[VoxelField, list[Reduction]]:
    """The field with the result's type, notes and arrays; and each column's reduction."""
    if not field.holds_values:
        reductions, columns = [], []
        for array, rows in field.columns:
            request = requests.get(array.name)
            reductions.append(reduction_of(array, request or Request(), keeps_type=False))
            columns.append(
                Column(requested_array(array, reductions[-1]) if request else array, rows)
            )
        return VoxelField(field.info, field.region, columns), reductions
    [(array, rows)], is_bool = field.columns, field.info.grid_type == GridType.BOOL
    request = requests.get(array.name, Request("mode" if is_bool else None))
    reduction = reduction_of(array, request, keeps_type=not (is_bool and request.reduce == "sum"))
    if reduction.dtype != array.dtype:  # which this type of grid cannot hold
        result = as_index(field, backend)
        column = Column(requested_array(result.columns[0].array, reduction), rows)
        return result._replace(columns=[column]), [reduction]
    notes = field.info.notes or {}
    if requests or "dtype" in notes.get("value", ()):
        value = {**notes.get("value", {}), "reduce": reduction.reduce}
        if "dtype" in value and reduction.reduce not in ("min", "max", "mode", "first", "last"):
            is_exact = reduction.reduce == "sum" and value["dtype"] in ("uint32", "int64")
            value["dtype"] = value["dtype"] if is_exact else array.dtype.base.name
        field = field._replace(info=field.info._replace(notes={**notes, "value": value}))
    return field, [reduction]


class _Coarsening:
    """A field's coarser region, and the rows of each of its columns there."""

    def __init__(
        self,
        field: VoxelField,
        factor: int,
        reductions: list[Reduction],
        requested: Collection[str],
        backend: Backend,
    ) -> None:
        self._field, self._factor, self._backend = field, factor, backend
        self._reductions, self._requested = reductions, requested
        pieces, tiles = backend.resample.coarse_pieces(field.region.leaves, factor), {}
        self._parts = parts = divide_tiles(field, factor, backend) if field.region.tiles else None
        if parts:
            origins, masks = map(backend.xp.concatenate, zip(pieces, parts.pieces, strict=True))
            pieces, tiles = (origins, masks), parts.tiles
        self.region = Region(backend.leaves.unite(*pieces), tiles)

    def fill(self, number: int, out: Array) -> None:
        (array, _), reduction = self._field.columns[number], self._reductions[number]
        rows, backend = rows_of(self._field.columns[number]), self._backend
        if reduction.dtype == array.dtype:
            out[:1] = rows[:1]
        else:
            what = f"the background of channel {array.name!r}"
            store(_numbers(array, rows[:1], backend), reduction.dtype, out[:1], what, backend)
        if len(out) == 1:
            return
        children = self._children
        values, weights = _numbers(array, children.take(rows), backend), children.volumes
        if reduction.reduce == "mean" and not is_count(array):
            weights = self._mean_weights
        if array.name == "component_size" and array.name not in self._requested:
            values, reduction = self._of_chosen_component(values, reduction)
        if out.dtype == np.float16:
            self._fill_halves(reduction, values, weights, out[1:])
        else:
            reduce_into(reduction, values, children, out[1:], weights=weights)

    @cached_property
    def _children(self) -> Children:
        old, new = self._field.region, self.region
        if self._parts:
            picks = any(each.reduce in ("first", "last") for each in self._reductions)
            return TiledChildren(
                old, new, self._parts, self._factor, self._backend, in_storage_order=picks
            )
        return Children(old.leaves, new.leaves, self._factor, self._backend)

    @cached_property
    def _mean_weights(self) -> Array | None:
        """Each child's count. Where none in a voxel has one, as after a dilation, all are equal."""
        children, backend = self._children, self._backend
        column = next((column for column in self._field.columns if is_count(column.array)), None)
        if column is None:
            return children.volumes
        counts = backend.xp.empty(children.kept, _FLOAT)
        backend.rows.store(
            _numbers(column.array, children.take(rows_of(column)), backend), None, counts
        )
        if not backend.measure.all_true(counted := counts > 0):
            greatest = backend.xp.empty((children.count, 1), _FLOAT)
            backend.reduce.pool(counts[:, None], children.order, children.starts, "max", greatest)
            counts = backend.xp.where(counted, counts, ~(greatest[:, 0] > 0)[children.numbers])
        return counts if children.volumes is None else counts * children.volumes

    def _of_chosen_component(self, sizes: Array, reduction: Reduction) -> tuple[Array, Reduction]:
        """A size goes with its component, which a reduction of its own would not always do."""
        children, backend = self._children, self._backend
        for column, label in zip(self._field.columns, self._reductions, strict=True):
            if (label.name, label.reduce, label.dtype.shape, sizes.ndim) == (
                "component",
                "mode",
                (),
                1,
            ):
                labels = children.take(rows_of(column))
                chosen = new_rows(children.count, label.dtype, backend)
                reduce_into(label, labels, children, chosen, weights=children.volumes)
                return sizes * (labels == chosen[children.numbers]), reduction._replace(
                    reduce="max"
                )
        return sizes, reduction

    def _fill_halves(
        self, reduction: Reduction, values: Array, weights: Array | None, out: Array
    ) -> None:
        """No kernel writes half floats, so the host rounds them."""
        wide = self._backend.xp.empty(out.shape, _FLOAT)
        doubles = reduction._replace(dtype=np.dtype((_FLOAT, out.shape[1:])))
        reduce_into(doubles, values, self._children, wide, weights=weights)
        with np.errstate(over="ignore"):
            halves = (exact := to_host(wide)).astype(np.float16)
        if len(misfits := exact[np.isinf(halves) & np.isfinite(exact)]):
            cause = f"channel {reduction.name!r}: {misfits[0]} does not fit in float16"
            raise MisfitError(cause)
        out[...] = self._backend.asarray(halves)


def _numbers(array: BlindArray, rows: Array, backend: Backend) -> Array:
    """Stored rows in a type that kernels take, and in which whole numbers add exactly."""
    if rows.dtype.kind == "f" and array.dtype.base.kind != "f":
        return backend.asarray(rows, np.int64)
    return backend.asarray(rows, np.float32) if rows.dtype == np.float16 else rows
