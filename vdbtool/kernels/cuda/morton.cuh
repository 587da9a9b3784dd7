// Morton codes, in whose order every aligned cube is one run. `tile_codes` is the same in NumPy.
#pragma once
#include "layout.cuh"

// The 20 bits of a root tile's coordinate, with two zeros after each.
__device__ inline u64 spread_tile(i32 coordinate) {
    u64 bits = u32(coordinate) >> TILE_SHIFT;
    bits = (bits | bits << 32) & 0x1F00000000FFFF;
    bits = (bits | bits << 16) & 0x1F0000FF0000FF;
    bits = (bits | bits << 8) & 0x100F00F00F00F00F;
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3;
    return (bits | bits << 2) & 0x1249249249249249;
}

// That of the root tile that holds a voxel.
__device__ inline u64 tile_code(int3 ijk) {
    return spread_tile(ijk.x) << 2 | spread_tile(ijk.y) << 1 | spread_tile(ijk.z);
}
