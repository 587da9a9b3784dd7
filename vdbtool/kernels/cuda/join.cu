// Join the leaves that several runs have of one point grid, without a sort.
//
// A record is one run's leaf. Its points are in voxel order already, so a block that owns a joined
// leaf can give every point its place from two prefix sums over the 512 slots.
#include "layout.cuh"

// Listed by joined leaf, and then in input order.
struct __align__(16) Record {
    u32 mask;         // its number among the masks
    u32 first_count;  // of its voxels, in `counts`
    u32 first_point;  // among the runs' points, end to end
    u32 first_place;  // the points of all earlier records in this list
};

static_assert(Leaf::SLOTS == 2 * BLOCK, "a thread owns two slots");

// The record's points in this thread's slots.
__device__ inline uint2 slot_counts(const Record& record, const u32* __restrict__ masks,
                                    const u32* __restrict__ counts) {
    const u32* mask = masks + i64(record.mask) * Leaf::WORDS;
    const u32 own = lane_index() < Leaf::WORDS ? mask[lane_index()] : 0;
    const u32 before = warp_inclusive_sum(u32(__popc(own))) - __popc(own);
    const int word = 2 * threadIdx.x / 32, bit = 2 * threadIdx.x % 32;
    const u32 bits = __shfl_sync(ALL_LANES, own, word);
    const u32 voxel = record.first_count + __shfl_sync(ALL_LANES, before, word) +
                      __popc(bits_below(bits, bit));
    const u32 even = bits >> bit & 1, odd = bits >> bit & 2;
    return make_uint2(even ? counts[voxel] : 0, odd ? counts[voxel + even] : 0);
}

// Out: each leaf's running totals of points by slot, and the points by voxel, then in input order.
KERNEL join_points(const u32* __restrict__ first_records, const Record* __restrict__ records,
                   const u32* __restrict__ masks, const u32* __restrict__ counts,
                   ushort2* __restrict__ totals, u32* __restrict__ order) {
    const u32 first = first_records[blockIdx.x], end = first_records[blockIdx.x + 1];
    u32 even = 0, odd = 0, all;
    for (u32 r = first; r < end; ++r) {
        const uint2 count = slot_counts(records[r], masks, counts);
        even += count.x;
        odd += count.y;
    }
    const u32 before = block_exclusive_sum(even + odd, all);
    totals[thread_index()] = make_ushort2(before + even, before + even + odd);

    u32 even_place = records[first].first_place + before, odd_place = even_place + even;
    for (u32 r = first; r < end; ++r) {
        const uint2 count = slot_counts(records[r], masks, counts);
        u32 point = records[r].first_point + block_exclusive_sum(count.x + count.y, all);
        for (u32 i = 0; i < count.x; ++i) order[even_place++] = point++;
        for (u32 i = 0; i < count.y; ++i) order[odd_place++] = point++;
    }
}
