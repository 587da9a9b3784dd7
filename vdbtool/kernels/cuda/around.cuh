// A leaf and its border of one voxel, gathered in shared memory by the warp that owns the leaf.
//
// A cell is a leaf or an active tile, and the leaves are numbered first. `around` has 27 cells, or
// -1, for each leaf: kernels/adjacency.py says which. Rows count the leaves' voxels from 0, and
// then the tiles.
#pragma once
#include "masks.cuh"

constexpr int DIRECTIONS = 27, CENTRE = 13;

struct LeafSet {
    const u64* masks;
    const i64* starts;
    i64 count;
};

__device__ inline int3 offset_of(int direction) {
    return make_int3(direction / 9 - 1, direction / 3 % 3 - 1, direction % 3 - 1);
}

// Along how many axes a step in this direction goes.
__device__ inline int axes_of(int direction) {
    const int3 step = offset_of(direction);
    return (step.x != 0) + (step.y != 0) + (step.z != 0);
}

// A voxel is counted from the leaf's origin, so each coordinate is from -1 to 8.
__device__ inline int3 beside(u32 slot, int direction) {
    const int3 step = offset_of(direction);
    return make_int3(int(slot >> 6) + step.x, int(slot >> 3 & 7) + step.y, int(slot & 7) + step.z);
}

__device__ inline int direction_of(int3 at) {
    return CENTRE + 9 * (at.x >> 3) + 3 * (at.y >> 3) + (at.z >> 3);
}

struct Surroundings {
    u64 words[10 * 9];   // for each plane of constant x, those of the 3 x 3 cells that it crosses
    i64 firsts[10 * 9];  // the row of each word's first voxel
    u16 slots[Leaf::SLOTS];  // of the leaf's own voxels
    u32 tiles;               // a bit for each direction that has one

    // For the whole warp to call. Gives the number of voxels in `own`, the leaf's mask.
    __device__ int gather(const LeafSet& leaves, const i32* around, const u64* own) {
        const int lane = lane_index();
        const i64 cell = lane < DIRECTIONS ? around[lane] : -1;
        const bool is_tile = cell >= leaves.count;
        i64 row = cell < 0 ? 0 : leaves.starts[min(cell, leaves.count)];
        if (is_tile) row += cell - leaves.count;
        for (int x = 0; x < 8 && lane < DIRECTIONS; ++x) {
            const u64 word = cell < 0 ? 0 : is_tile ? ~0ull : leaves.masks[8 * cell + x];
            const u32 plane = 8 * offset_of(lane).x + x + 1;
            if (plane < 10) words[9 * plane + lane % 9] = word, firsts[9 * plane + lane % 9] = row;
            if (!is_tile) row += __popcll(word);
        }
        const u32 are_tiles = __ballot_sync(ALL_LANES, is_tile);
        if (lane == 0) tiles = are_tiles;

        u32 bits = reinterpret_cast<const u16*>(own)[lane];
        const int through = warp_inclusive_sum(__popc(bits));
        for (int i = through - __popc(bits); bits; bits &= bits - 1)
            slots[i++] = 16 * lane + __ffs(bits) - 1;
        __syncwarp();
        return __shfl_sync(ALL_LANES, through, WARP - 1);
    }

    __device__ static int word_of(int3 at) { return 9 * at.x + 3 * (at.y >> 3) + (at.z >> 3) + 13; }
    __device__ static int bit_of(int3 at) { return 8 * (at.y & 7) + (at.z & 7); }
    __device__ bool is_active(int3 at) const { return words[word_of(at)] >> bit_of(at) & 1; }
    __device__ bool in_tile(int3 at) const { return tiles >> direction_of(at) & 1; }

    // Of an active voxel.
    __device__ i64 row(int3 at) const {
        const u64 below = in_tile(at) ? 0 : (1ull << bit_of(at)) - 1;
        return firsts[word_of(at)] + __popcll(words[word_of(at)] & below);
    }
};
