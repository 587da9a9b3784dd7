// Probe a grid: positions to voxels, voxels to values, and indices to a channel's rows.
// Nothing about the grid need hold: what cannot be answered is reported through `fault`.
//
// variants: CACHE=0|1|2|3
#include "map.cuh"

// Copies `bytes` in the widest steps that a scalar of `scalar_bytes` is sure to be aligned for.
__device__ inline void copy_value(u8* to, const u8* from, int bytes, int scalar_bytes) {
    if (scalar_bytes >= 4) {
        for (int word = 0; word < bytes / 4; ++word)
            reinterpret_cast<u32*>(to)[word] = load<u32>(from, word);
    } else {
        for (int byte = 0; byte < bytes; ++byte) to[byte] = load<u8>(from, byte);
    }
}

__device__ inline void store_value(const Tree& tree, Place place, u8* values, i64 row) {
    if (tree.leaf_kind == PLAIN) {
        const int bytes = tree.scalar.bytes * tree.components;
        copy_value(values + row * bytes, tree.address(place), bytes, tree.scalar.bytes);
    } else if (tree.leaf_kind == BITS) {
        values[row] = tree.bit(place);
    } else if (tree.leaf_kind == QUANTIZED) {
        reinterpret_cast<f32*>(values)[row] = tree.dequantized(place);
    } else {
        reinterpret_cast<u64*>(values)[row] = tree.integer(place);
    }
}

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
        store_value(tree, place, values, row);
    }
}

// A thread for each row that is taken.
KERNEL take_rows(const u8* rows, i64 length, i64 row_bytes, i64 scalar_bytes, const u64* index,
                 i64 count, u8* taken, u64* fault) {
    const i64 row = thread_index();
    if (row >= count) return;
    if (index[row] >= u64(length)) return report(fault, row);
    copy_value(taken + row * row_bytes, rows + index[row] * row_bytes, row_bytes, scalar_bytes);
}
