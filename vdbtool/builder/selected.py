"""Build the grid of the points that a selection takes from a cloud in memory."""

from contextlib import suppress
from dataclasses import replace

from vdbtool.builder.build import Built, build_grid
from vdbtool.builder.choosing import defer, moved_notes, select_points, sweep_of, warn_of_unturned
from vdbtool.builder.cloud import PointCloud, attribute_dtypes
from vdbtool.builder.free_space import build_free_space
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.selection import Selection
from vdbtool.kernels.backend import Backend, VoxelRangeError


def build_selected(
    cloud: PointCloud, options: BuildOptions, selection: Selection, backend: Backend
) -> tuple[Built, int]:
    """Also gives how many points were filtered. Those are not among the ``dropped``."""
    selection, dtypes = selection.for_encoding(options.encoding), attribute_dtypes(cloud)
    if options.free_space:
        cloud, filtered = select_points(cloud, selection, (), backend)
        sweeps = [sweep_of(cloud.xyz, selection)]
        return build_free_space(sweeps, options, backend, crs=cloud.crs), filtered
    channels = options.resolve_channels(cloud.xyz.dtype, dtypes)
    sources = {part.attribute for channel in channels for part in channel.parts}
    wanted = options.wanted(cloud.xyz.dtype, dtypes)
    warn_of_unturned([selection], wanted)
    needs_copy = (
        options.grid_type == "points" or options.voxel_size is None or {None, "normal"} & sources
    )
    if not (needs_copy or options.is_surface) and (deferred := defer(cloud, selection, backend)):
        filtered = len(cloud) - deferred.chosen.total if deferred.chosen else 0
        noted = replace(cloud, las=moved_notes(cloud.las)) if selection.moves else cloud
        with suppress(VoxelRangeError):  # which takes the moved positions to explain
            built = build_grid(noted, options, backend, deferred=deferred)
            return built._replace(dropped=built.dropped - filtered), filtered
    cloud, filtered = select_points(cloud, selection, wanted, backend)
    built = build_grid(cloud, options, backend)
    return built._replace(dropped=built.dropped - filtered * selection.keeps_rows), filtered
