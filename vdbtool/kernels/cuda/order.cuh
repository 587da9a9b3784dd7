// NanoVDB's order of nodes, and binary search in it. grid/order.py is the same order in NumPy.
#pragma once
#include "layout.cuh"

// Whether a's leaf comes before b's: by x, y and z, at the highest level where the voxels part.
__device__ inline bool precedes(int3 a, int3 b) {
    const u32 bits = apart(a, b);
    const i32 kept = bits >= Upper::SPAN ? -Upper::SPAN : bits >= Lower::SPAN ? -Lower::SPAN : -8;
    if ((a.x ^ b.x) & kept) return a.x < b.x;
    if ((a.y ^ b.y) & kept) return a.y < b.y;
    return (a.z & kept) < (b.z & kept);
}

// How many of the ordered `origins` come before a leaf at `ijk`.
__device__ inline i64 count_preceding(const int3* origins, i64 count, int3 ijk) {
    return partition_point(0, count, [&](i64 i) { return precedes(origins[i], ijk); });
}
