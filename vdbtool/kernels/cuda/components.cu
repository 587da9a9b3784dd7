// Connected components of a region's rows: 0 alone, then the leaves' voxels, then the tiles.
//
// Each leaf is flooded as a whole mask, into the pieces that are connected within it. Pieces and
// tiles that touch are then joined in a forest whose parents are always lesser rows. So a tree's
// root is its component's first row, whatever the order of the atomics, and the roots' ranks are
// the components' numbers.
#include "around.cuh"

constexpr u64 LOW_Z = 0x0101010101010101ull;

__device__ inline u64 along_y(u64 word) { return word | word << 8 | word >> 8; }
__device__ inline u64 along_z(u64 word) {
    return word | (word << 1 & ~LOW_Z) | (word & ~LOW_Z) >> 1;
}

// A team of 8 lanes holds a mask: with its voxels' neighbours in the same leaf. A shuffle from
// beyond the team gives the lane's own word, which adds nothing.
__device__ inline u64 grown(u64 word, int axes) {
    const u64 x =
        word | __shfl_up_sync(ALL_LANES, word, 1, 8) | __shfl_down_sync(ALL_LANES, word, 1, 8);
    if (axes == 1) return x | along_y(word) | along_z(word);
    return axes == 2 ? along_y(x) | along_z(x | along_y(word)) : along_z(along_y(x));
}

// A bit for each lane of this one's team of 8.
__device__ inline u32 team_ballot(bool holds) {
    return __ballot_sync(ALL_LANES, holds) >> (lane_index() & 24) & 0xFF;
}

// A team owns a leaf, and grows one piece at a time from the first voxel that is left. That voxel
// becomes the parent of the others, and has the piece's size. `parents` and `sizes` start as zeros.
KERNEL flood_leaves(const __grid_constant__ LeafSet leaves, i64 axes, u32* parents, u64* sizes) {
    const i64 leaf = min(thread_index() / 8, leaves.count);
    const u64 word = leaf < leaves.count ? leaves.masks[thread_index()] : 0;
    const u32 first = 1 + leaves.starts[leaf] + bits_before(word);
    u64 left = word, piece = 0;
    while (const u32 busy = __ballot_sync(ALL_LANES, left != 0)) {
        const int seeder = __ffs(busy >> (lane_index() & 24) & 0xFF) - 1;
        const bool seeds = lane_index() % 8 == seeder;
        const u64 seed = left & -left, before = seeds ? piece | seed : piece;
        piece = grown(before, axes) & left;
        const bool is_whole = !team_ballot(piece != before);
        if (!__any_sync(ALL_LANES, is_whole && piece)) continue;
        const u32 head = __shfl_sync(ALL_LANES, first + __popcll(word & (seed - 1)), seeder & 7, 8);
        const u32 size = __shfl_sync(ALL_LANES, warp_inclusive_sum(__popcll(piece), 8), 7, 8);
        if (!is_whole) continue;
        if (seeds) sizes[head] = size;
        for (left &= ~piece; piece; piece &= piece - 1)
            parents[first + __popcll(word & ((piece & -piece) - 1))] = head;
    }
}

// Halves the path as it goes. A stale parent is still an ancestor, so plain loads are enough.
__device__ inline u32 find_root(u32* parents, u32 row) {
    for (u32 parent = parents[row]; parent != row;) {
        const u32 above = parents[parent];
        if (above != parent) parents[row] = above;
        row = parent, parent = above;
    }
    return row;
}

// Hooks the greater root under the lesser. If it has been hooked meanwhile, goes on from there.
__device__ inline void join(u32* parents, u32 a, u32 b) {
    a = find_root(parents, a), b = find_root(parents, b);
    while (a != b) {
        const u32 greater = max(a, b), lesser = min(a, b);
        const u32 parent = atomicCAS(parents + greater, greater, lesser);
        a = parent == greater ? lesser : find_root(parents, parent), b = lesser;
    }
}

// A warp owns a leaf, and a lane every 32nd of its voxels. Of two leaves, one looks at the other.
KERNEL join_leaves(const __grid_constant__ LeafSet leaves, const i32* around, i64 axes,
                   u32* parents) {
    __shared__ Surroundings shared[WARPS];
    Surroundings& near = shared[warp_index()];
    const i64 leaf = thread_index() / WARP;
    if (leaf >= leaves.count) return;
    const int voxels = near.gather(leaves, around + DIRECTIONS * leaf, leaves.masks + 8 * leaf);
    const u32 watched = near.tiles | ((1u << CENTRE) - 1);
    for (int voxel = lane_index(); voxel < voxels; voxel += WARP) {
        const u32 slot = near.slots[voxel];
        u32 touching = 0;
#pragma unroll
        for (int direction = 0; direction < DIRECTIONS; ++direction) {
            const int3 at = beside(slot, direction);
            if (axes_of(direction) <= axes && watched >> direction_of(at) & 1 && near.is_active(at))
                touching |= 1u << direction;
        }
        for (u32 last = 0; touching; touching &= touching - 1) {
            const u32 other = parents[1 + near.row(beside(slot, __ffs(touching) - 1))];
            if (other != last) join(parents, parents[1 + leaves.starts[leaf] + voxel], other);
            last = other;
        }
    }
}

// A thread owns one direction from one tile. A larger tile is found by the smaller.
KERNEL join_tiles(const i32* around, i64 leaf_count, i64 count, i64 first_row, i64 axes,
                  u32* parents) {
    const i64 i = thread_index();
    if (i >= count * DIRECTIONS || axes_of(i % DIRECTIONS) > axes) return;
    const i64 other = around[leaf_count * DIRECTIONS + i] - leaf_count;
    if (other >= 0) join(parents, first_row + i / DIRECTIONS, first_row + other);
}

// A thread owns a row, and whole masks of 512 are launched. Only roots' sizes are added to.
KERNEL find_roots(u32* parents, i64 count, u64* sizes, u32* roots, u32* root_bits) {
    const i64 row = thread_index();
    const u32 root = row < count ? find_root(parents, row) : 0;
    const u32 bits = __ballot_sync(ALL_LANES, root == row);
    if (lane_index() == 0) root_bits[row / WARP] = bits;
    if (row >= count) return;
    roots[row] = root;
    if (root != row && sizes[row]) atomicAdd(sizes + root, sizes[row]);
}

// A thread owns a row, whose root it replaces by that one's rank. Only roots' sizes are read.
KERNEL number_rows(const u64* root_bits, const i64* starts, i64 count, u32* roots, u64* sizes) {
    const i64 row = thread_index();
    if (row >= count) return;
    const u32 root = roots[row];
    u32 rank = starts[root / 512] + __popcll(root_bits[root / 64] & ((1ull << root % 64) - 1));
    for (u32 word = root / 512 * 8; word < root / 64; ++word) rank += __popcll(root_bits[word]);
    roots[row] = rank;
    if (root != row) sizes[row] = sizes[root];
}
