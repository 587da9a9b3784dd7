// Prefix sums of popcounts, in a cooperative launch. Each warp owns one stretch of the items: it
// counts their bits, and once all warps have, numbers them. So none waits for another's turn.
#pragma once
#include "common.cuh"

constexpr int MOST_WARPS = MOST_BLOCKS * WARPS;

__device__ inline Stretch warp_stretch(i64 count) {
    return stretch_of<WARP>(count, thread_index() / WARP, thread_count() / WARP);
}

template <typename Item>
__device__ inline void count_bits(const Item* items, i64 count, u32* populations) {
    const Stretch stretch = warp_stretch(count);
    u32 share = 0;
#pragma unroll 128 / sizeof(Item)
    for (i64 i = stretch.begin + lane_index(); i < stretch.end; i += WARP)
        share += items[i].population();
    share = warp_sum(share);
    if (lane_index() == 0) populations[thread_index() / WARP] = share;
}

// The bits before this warp's stretch, and in `total` all of them. For the whole block to call.
__device__ inline u64 bits_before_warp(const u32* populations, u64& total) {
    const int first = blockIdx.x * WARPS;
    u64 earlier = 0, all = 0, before;
    for (int i = threadIdx.x; i < gridDim.x * WARPS; i += BLOCK) {
        all += populations[i];
        if (i < first) earlier += populations[i];
    }
    block_exclusive_sum(all, total);
    block_exclusive_sum(earlier, before);
    for (int warp = 0; warp < warp_index(); ++warp) before += populations[first + warp];
    return before;
}

// Calls emit(i, item, the bits before it) with whole warps, so i may be past the last item.
template <typename Item, typename Emit>
__device__ inline void scan(const Item* items, i64 count, u64 before, Emit emit) {
    const Stretch stretch = warp_stretch(count);
    const i64 first = stretch.begin + lane_index(), end = stretch.end;
    Item next = first < end ? items[first] : Item{};
    for (i64 i = first; i - lane_index() < end; i += WARP) {
        const Item item = next;
        next = i + WARP < end ? items[i + WARP] : Item{};
        if (i + 4 * WARP < end) prefetch(items + i + 4 * WARP);
        const u32 own = item.population(), through = warp_inclusive_sum(own);
        emit(i, item, before + (through - own));
        before += __shfl_sync(ALL_LANES, through, WARP - 1);
    }
}

// starts[i] is the bits before item i, and starts[count] all of them, which it also gives.
template <typename Item>
__device__ inline u64 find_starts(const Item* items, i64 count, u32* populations, u32* arrivals,
                                  i64* starts) {
    count_bits(items, count, populations);
    sync_grid(arrivals);
    u64 total;
    scan(items, count, bits_before_warp(populations, total), [&](i64 i, const Item&, u64 before) {
        if (i < count) starts[i] = before;
    });
    if (thread_index() == 0) starts[count] = total;
    return total;
}
