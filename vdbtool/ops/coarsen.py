"""Coarsen: voxel ``ijk`` goes to ``floor(ijk / factor)``, and values that meet are reduced."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.errors import VdbtoolError, naming
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.volume import Column
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.resampling import MAX_FACTOR
from vdbtool.ops.children import CROP, Children, TiledChildren, TileParts, divide_tiles
from vdbtool.ops.coarse_channels import ChannelPlan, is_count, plan_channels, wider_type
from vdbtool.ops.convert import MisfitError, new_rows, store
from vdbtool.ops.fields import VoxelField, pack_field, refuse_level_set, rows_of, unpack_field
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
    with naming(grid.source):
        plan = plan_channels(field, channels, backend)
    coarsening = _Coarsening(field, min(factor, MAX_FACTOR), plan, backend)
    share = 1 / (1 + len(plan.arrays))

    def fill(number: int, out: Array) -> None:
        try:
            coarsening.fill(number, out)
        except MisfitError as error:
            remedy = wider_type(plan.reductions[number])
            raise VdbtoolError(f"{grid.source}: {error.cause}", remedy) from None
        advance(share)

    advance(share)
    columns = [Column(array, partial(fill, number)) for number, array in enumerate(plan.arrays)]
    info = plan.info._replace(transform=transform)
    return pack_field(VoxelField(info, coarsening.region, columns), backend, CROP)


class _Coarsening:
    """A field's coarser region, and the rows of each of its columns there."""

    def __init__(self, field: VoxelField, factor: int, plan: ChannelPlan, backend: Backend) -> None:
        self._field, self._factor, self._plan, self._backend = field, factor, plan, backend
        pieces, tiles = backend.resample.coarse_pieces(field.region.leaves, factor), {}
        parts = divide_tiles(field, factor, backend) if field.region.tiles else None
        if parts:
            origins, masks = map(backend.xp.concatenate, zip(pieces, parts.pieces, strict=True))
            pieces, tiles = (origins, masks), parts.tiles
        self.region = Region(backend.leaves.unite(*pieces), tiles)
        if field.columns and self.region.row_count > 1:
            self._children = self._grouped(parts)  # a GPU does this while the grid is laid out

    def fill(self, number: int, out: Array) -> None:
        column, reduction = self._field.columns[number], self._plan.reductions[number]
        array, rows, backend = column.array, rows_of(column), self._backend
        if reduction.dtype == array.dtype:
            out[:1] = rows[:1]
        else:
            what = f"the background of channel {array.name!r}"
            store(_numbers(array, rows[:1], backend), reduction.dtype, out[:1], what, backend)
        if len(out) == 1:
            return
        values, weights = self._values(column), self._children.volumes
        if reduction.reduce == "mean" and not is_count(array):
            weights = self._mean_weights
        if array.name == "component_size" and self._plan.component is not None:
            values = values * self._have_the_mode(self._plan.component)
        if out.dtype == np.float16:
            self._fill_halves(reduction, values, weights, out[1:])
        else:
            reduce_into(reduction, values, self._children, out[1:], weights=weights)

    def _grouped(self, parts: TileParts | None) -> Children:
        old, new = self._field.region, self.region
        if parts:
            picks = any(each.reduce in ("first", "last") for each in self._plan.reductions)
            return TiledChildren(
                old, new, parts, self._factor, self._backend, in_storage_order=picks
            )
        return Children(old.leaves, new.leaves, self._factor, self._backend)

    @cached_property
    def _mean_weights(self) -> Array | None:
        """Each child's count. Where none in a voxel has one, as after a dilation, all are equal."""
        children, backend = self._children, self._backend
        columns = {c.array.name: c for c in self._field.columns if is_count(c.array)}
        if not columns:
            return children.volumes
        column = columns.get("count") or next(iter(columns.values()))
        counts = backend.xp.empty(children.kept, _FLOAT)
        backend.rows.store(self._values(column), None, counts)
        if not backend.measure.all_true(counted := counts > 0):
            greatest = backend.xp.empty((children.count, 1), _FLOAT)
            backend.reduce.pool(counts[:, None], children.order, children.starts, "max", greatest)
            counts = backend.xp.where(counted, counts, ~(greatest[:, 0] > 0)[children.numbers])
        return counts if children.volumes is None else counts * children.volumes

    def _values(self, column: Column) -> Array:
        return _numbers(column.array, self._children.take(rows_of(column)), self._backend)

    def _have_the_mode(self, number: int) -> Array:
        """Whether each child's value in a column is the one that its voxel takes."""
        children, reduction = self._children, self._plan.reductions[number]
        labels = self._values(self._field.columns[number])
        modes = new_rows(children.count, reduction.dtype, self._backend)
        reduce_into(reduction, labels, children, modes, weights=children.volumes)
        return labels == modes[children.numbers]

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
