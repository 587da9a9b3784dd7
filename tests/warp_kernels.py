"""Import this only after the ``warp`` fixture has found Warp."""

import warp as wp


@wp.kernel
def look_up(
    volume: wp.uint64,
    voxels: wp.array(dtype=wp.vec3i),
    is_index: int,
    values: wp.array(dtype=float),
    indices: wp.array(dtype=int),
):
    i = wp.tid()
    if is_index != 0:
        indices[i] = wp.volume_lookup_index(volume, voxels[i][0], voxels[i][1], voxels[i][2])
    else:
        values[i] = wp.volume_lookup_f(volume, voxels[i][0], voxels[i][1], voxels[i][2])


@wp.kernel
def lookup_floats(volume: wp.uint64, ijk: wp.array(dtype=wp.vec3i), out: wp.array(dtype=float)):
    row = wp.tid()
    out[row] = wp.volume_lookup_f(volume, ijk[row][0], ijk[row][1], ijk[row][2])
