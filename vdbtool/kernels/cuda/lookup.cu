// Probe a grid: positions to voxels, voxels to values, and indices to a channel's rows.
// Nothing about the grid need hold: what cannot be answered is reported through `fault`.
//
// variants: CACHE=0|1|2|3
#include "map.cuh"

// A thread for each position. With `whole`, one that is not a voxel's centre is a fault.
KERNEL to_voxels(Positions positions, i64 count, i64 whole, i32* ijk, u64* fault) {
    const i64 row = thread_index();
    if (row >= count) return;
    f64 index[3];
    positions.to_index(row, index);
    for (int axis = 0; axis < 3; ++axis) {
        const f64 voxel = nearest_voxel(index[axis]);
        const bool fits = fits_i32(voxel) && (!whole || voxel == index[axis]);
        if (!fits) report(fault, row);
        ijk[3 * row + axis] = fits ? i32(voxel) : 0;
    }
}

// A thread owns `run` consecutive voxels and one accessor. Dependent loads bound its speed.
KERNEL look_up(Tree tree, const int3* ijk, i64 count, i64 run, u8* depths, bool* active,
               u8* values, u8* starts, u64* fault) {
    Accessor<CACHE> accessor(tree);
    const i64 first = thread_index() * run;
    for (i64 row = first; row < min(first + run, count); ++row) {
        const Place place = accessor.find(ijk[row]);
        if (place.depth == DAMAGED) report(fault, row);
        depths[row] = place.depth;
        active[row] = tree.is_active(place);
        starts[row] = accessor.start;
        tree.store_value(place, values, row);
    }
}

// A thread for each voxel of a point grid. One that is not active has no points, from row 0.
KERNEL points_in(Tree tree, const int3* ijk, i64 count, u64* firsts, u64* counts) {
    const i64 row = thread_index();
    if (row >= count) return;
    const Place place = Accessor<CACHE_NONE>(tree).find(ijk[row]);
    firsts[row] = counts[row] = 0;
    if (place.depth == AT_LEAF && tree.is_active(place))
        tree.find_points(place, firsts[row], counts[row]);
}

// A thread for each number that is taken, so that a warp reads and writes a wide row in one piece.
KERNEL take_rows(const u8* rows, i64 length, i64 width, i64 bytes, const u64* index, i64 count,
                 u8* taken, u64* fault) {
    const i64 item = thread_index(), row = item / width;
    if (row >= count) return;
    if (index[row] >= u64(length)) return report(fault, row);
    const i64 source = index[row] * width + (item - row * width);
    copy_value(taken + item * bytes, rows + source * bytes, bytes, bytes);
}
