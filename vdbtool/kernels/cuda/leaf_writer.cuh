// Write the part of a leaf that is alike for every type of value, and a point leaf's totals.
#pragma once
#include "masks.cuh"

template <typename T>
__device__ inline T& at(u8* node, i64 offset) { return *reinterpret_cast<T*>(node + offset); }

__device__ inline int lowest(u32 bits) { return __ffs(bits) - 1; }
__device__ inline int highest(u32 bits) { return 31 - __clz(bits); }

// A point leaf's running totals, by its team of 8 lanes. `before` is the voxels in the planes
// before the lane's own, and points[v] the first point of the leaf's voxel v. In each plane of
// constant x, a lane owns the 8 slots of one y, so the team writes 128 bytes in a row.
__device__ inline void write_totals(u8* leaf, u64 plane, u32 before, const u32* points) {
    const int y = threadIdx.x % 8;
    const u32 base = points[0];
#pragma unroll 2
    for (int x = 0; x < 8; ++x) {
        const u64 bits = __shfl_sync(ALL_LANES, plane, x, 8);
        u32 voxel = __shfl_sync(ALL_LANES, before, x, 8) + __popcll(bits & ((1ull << 8 * y) - 1));
        u32 octet = bits >> 8 * y, total = __ldg(points + voxel), pairs[4] = {};
#pragma unroll
        for (int z = 0; z < 8; ++z) {
            if (octet >> z & 1) total = __ldg(points + ++voxel);
            pairs[z / 2] |= (total - base) << 16 * (z % 2);
        }
        const uint4 totals = {pairs[0], pairs[1], pairs[2], pairs[3]};
        if (leaf) at<uint4>(leaf, LEAF_VALUES + 128 * x + 16 * y) = totals;
    }
}

// An index leaf's first index is from `firsts`, or else one more than its first row in `starts`.
// With `points`, which has the first point of each row, it is a point leaf and is written whole.
struct LeafJob {
    u8* out;
    i64 count;
    i64 leaf_bytes, head_bytes;
    const int3* origins;
    const u64* masks;
    const i64* starts;
    const i64* firsts;
    const u32* points;
    i32* boxes;
    u32* overflow;  // if not null: the most points of any leaf that has too many
};

// A team of 8 lanes owns the bytes of a leaf that precede its values, and a lane one word of its
// mask: a plane of constant x, in which a byte is a y and a bit of it a z.
__device__ inline void write_leaf(const LeafJob& job, i64 team) {
    const auto& [out, count, leaf_bytes, head_bytes, origins, masks, starts, firsts, points,
                 boxes, overflow] = job;
    const i64 number = min(team, count - 1);
    const int x = threadIdx.x % 8;
    u8* leaf = team < count ? out + number * leaf_bytes : nullptr;
    const u64 plane = masks[8 * number + x];
    const int3 origin = origins[number];
    const i64 start = starts ? starts[number] : -1;
    const u32 before = bits_before(plane);

    u32 used = (plane != 0) << x;  // | z: 8 bits | y: 8 | x: 8 |
    for (int y = 0; y < 8; ++y) {
        const u32 row = plane >> 8 * y & 0xFF;
        used |= (row != 0) << (8 + y) | row << 16;
    }
    u64 first = firsts ? firsts[number] : start + 1, counts = x ? u64(before) << 9 * (x - 1) : 0;
    for (int step = 4; step; step /= 2) {
        used |= __shfl_xor_sync(ALL_LANES, used, step);
        counts |= __shfl_xor_sync(ALL_LANES, counts, step);
    }
    if (points) {
        first = points[start], counts = points[starts[number + 1]] - first;
        write_totals(leaf, plane, before, points + start);
    }
    if (!leaf) return;

    const u32 xs = used & 0xFF, ys = used >> 8 & 0xFF, zs = used >> 16;
    int4 head = {origin.x, origin.y, origin.z, 0};
    int3 low = {I32_MAX, I32_MAX, I32_MAX}, high = {I32_MIN, I32_MIN, I32_MIN};
    if (used) {
        low = make_int3(origin.x + lowest(xs), origin.y + lowest(ys), origin.z + lowest(zs));
        high = make_int3(origin.x + highest(xs), origin.y + highest(ys), origin.z + highest(zs));
        const i32 sides = (high.x - low.x) | (high.y - low.y) << 8 | (high.z - low.z) << 16;
        head = make_int4(low.x, low.y, low.z, sides | NODE_HAS_BOX << 24);
    }
    const int3 corner = x < 3 ? low : high;
    if (x < 6) boxes[6 * number + x] = x % 3 == 0 ? corner.x : x % 3 == 1 ? corner.y : corner.z;
    at<u64>(leaf, LEAF_MASK + 8 * x) = plane;
    if (x == 0) at<int4>(leaf, 0) = head;
    if (x == 1) at<ulonglong2>(leaf, LEAF_FIRST) = {first, starts ? counts : 0};
    for (int byte = LEAF_VALUES + 16 * x; byte < head_bytes; byte += 128)
        at<uint4>(leaf, byte) = {};
    if (points && overflow && counts > MAX_LEAF_POINTS) atomicMax(overflow, u32(counts));
}
