// Choose voxels by a flag each, and count or list their neighbours.
#include "around.cuh"
#include "order.cuh"

// A thread owns a 64-bit word of a leaf. `flags` has a byte for each row, or if `packed` a bit.
KERNEL select_voxels(const __grid_constant__ LeafSet leaves, const u8* __restrict__ flags,
                     i64 packed, u64* selected) {
    const i64 leaf = min(thread_index() / 8, leaves.count);
    u64 word = leaf < leaves.count ? leaves.masks[thread_index()] : 0, kept = 0;
    for (i64 row = leaves.starts[leaf] + bits_before(word); word; word &= word - 1, ++row)
        if (packed ? flags[row / 8] >> row % 8 & 1 : flags[row]) kept |= word & -word;
    if (leaf < leaves.count) selected[thread_index()] = kept;
}

// The ordered origins of the leaves, and of the tiles at each depth.
struct CellOrigins {
    const int3* origins[4];
    i64 counts[4];
};

// A thread owns one direction from one cube of side `span`.
KERNEL cells_around(const __grid_constant__ CellOrigins cells, const int3* origins, i64 count,
                    i64 span, i32* around) {
    const i64 i = thread_index();
    if (i >= count * DIRECTIONS) return;
    const int3 origin = origins[i / DIRECTIONS], step = offset_of(i % DIRECTIONS);
    const i64 x = origin.x + step.x * span, y = origin.y + step.y * span,
              z = origin.z + step.z * span;
    const bool fits = x == i32(x) && y == i32(y) && z == i32(z);
    i64 cell = -1, first = 0;
    for (int depth = 0; depth < 4 && fits && cell < 0; first += cells.counts[depth++]) {
        const i32 side = depth < 2 ? Leaf::SPAN : depth == 2 ? Lower::SPAN : Upper::SPAN;
        if (side < span) continue;
        const int3 ijk = make_int3(x & -side, y & -side, z & -side);
        const i64 number = count_preceding(cells.origins[depth], cells.counts[depth], ijk);
        if (number < cells.counts[depth] && !apart(cells.origins[depth][number], ijk))
            cell = first + number;
    }
    around[i] = cell;
}

// A warp owns one of the leaves of `own`, and a lane every 32nd of its voxels.
KERNEL count_neighbors(const __grid_constant__ LeafSet leaves, const __grid_constant__ LeafSet own,
                       const i32* around, u8* counts) {
    __shared__ Surroundings shared[WARPS];
    Surroundings& near = shared[warp_index()];
    const i64 leaf = thread_index() / WARP;
    if (leaf >= own.count) return;
    const int voxels = near.gather(leaves, around + DIRECTIONS * leaf, own.masks + 8 * leaf);
    for (int voxel = lane_index(); voxel < voxels; voxel += WARP) {
        int count = -1;
#pragma unroll
        for (int direction = 0; direction < DIRECTIONS; ++direction)
            count += near.is_active(beside(near.slots[voxel], direction));
        counts[own.starts[leaf] + voxel] = count;
    }
}

// A warp owns a leaf, and writes its part of the table as one stretch. `directions` has a bit for
// each column.
KERNEL neighbor_rows(const __grid_constant__ LeafSet leaves, const i32* around, i64 directions,
                     i64* rows) {
    __shared__ Surroundings shared[WARPS];
    Surroundings& near = shared[warp_index()];
    const i64 leaf = thread_index() / WARP;
    if (leaf >= leaves.count) return;
    const int voxels = near.gather(leaves, around + DIRECTIONS * leaf, leaves.masks + 8 * leaf);
    const int width = __popc(directions), per_round = WARP / width;
    if (lane_index() >= per_round * width) return;
    const int column = lane_index() % width, direction = nth_bit(directions, column);
    rows += leaves.starts[leaf] * width + column;
    for (int voxel = lane_index() / width; voxel < voxels; voxel += per_round) {
        const int3 at = beside(near.slots[voxel], direction);
        rows[voxel * width] = near.is_active(at) ? near.row(at) : -1;
    }
}
