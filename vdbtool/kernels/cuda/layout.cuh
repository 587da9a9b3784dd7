// NanoVDB's node layout. grid/layout.py states it; a test holds these numbers against that.
#pragma once
#include "common.cuh"

// A node has 2^BITS slots along each axis, each 2^SHIFT voxels wide, in x-major order.
template <int BITS, int SHIFT>
struct Level {
    static constexpr int SLOTS = 1 << 3 * BITS;
    static constexpr int WORDS = SLOTS / 32;  // in a mask
    static constexpr int SPAN = 1 << (BITS + SHIFT);
    static constexpr int AXIS = (1 << BITS) - 1;

    __device__ static u32 slot(int3 ijk) {
        return (ijk.x >> SHIFT & AXIS) << 2 * BITS | (ijk.y >> SHIFT & AXIS) << BITS |
               (ijk.z >> SHIFT & AXIS);
    }

    // The least voxel of a slot in the node whose least voxel is `origin`.
    __device__ static int3 slot_origin(int3 origin, u32 slot) {
        return make_int3(origin.x | (slot >> 2 * BITS & AXIS) << SHIFT,
                         origin.y | (slot >> BITS & AXIS) << SHIFT,
                         origin.z | (slot & AXIS) << SHIFT);
    }
};

using Upper = Level<5, 7>;
using Lower = Level<4, 3>;
using Leaf = Level<3, 0>;

constexpr int TILE_SHIFT = 12;

// Voxels, from `low` to `high` inclusive.
struct Box {
    i32 low[3], high[3];
};

// The bits in which two voxels differ. They are in one node if this is less than its SPAN.
__device__ inline u32 apart(int3 a, int3 b) { return (a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z); }

// The root table's key:  | x: bits 42..61 | y: 21..40 | z: 0..19 |, each the top of a u32.
__device__ inline u64 root_key(int3 ijk) {
    return u64(u32(ijk.x) >> TILE_SHIFT) << 42 | u64(u32(ijk.y) >> TILE_SHIFT) << 21 |
           u32(ijk.z) >> TILE_SHIFT;
}

__device__ inline int3 root_origin(u64 key) {
    return make_int3(u32(key >> 42) << TILE_SHIFT, u32(key >> 21) << TILE_SHIFT,
                     u32(key) << TILE_SHIFT);
}

// Byte offsets that hold for every grid type.
constexpr int HEADER_BYTES = 736;
constexpr int HEADER_MATRIX = 384;
constexpr int HEADER_TRANSLATION = 528;
constexpr int HEADER_WORLD_BOX = 560;
constexpr int ROOT_TABLE_SIZE = 24;
constexpr int ENTRY_ACTIVE = 16;
constexpr int NODE_TILE_MASK = 32;
constexpr int UPPER_CHILD_MASK = 4128;
constexpr int LOWER_CHILD_MASK = 544;
constexpr int LEAF_FLAGS = 15;
constexpr int LEAF_MASK = 16;
constexpr int NODE_HAS_BOX = 2;

// Those of the leaves that have such fields.
constexpr int LEAF_FIRST = 80;
constexpr int LEAF_BASE = 80;
constexpr int LEAF_STEP = 84;
constexpr int LEAF_VALUES = 96;
constexpr int MAX_LEAF_POINTS = 65535;
