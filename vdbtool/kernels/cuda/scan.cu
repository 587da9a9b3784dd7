// Prefix sums of popcounts: they number the leaves of lower nodes, and the bits of plain masks.
//
// Each block owns one stretch of items, so two launches serve any length and no block waits.
// A short array needs only the second, each of whose blocks then counts what precedes it.
#include "masks.cuh"

template <typename Item>
__device__ inline u32 population(const Item* items, i64 begin, i64 end) {
    u32 share = 0, total;
#pragma unroll 2
    for (i64 i = begin + threadIdx.x; i < end; i += BLOCK) share += items[i].population();
    block_exclusive_sum(share, total);
    return total;
}

template <typename Item>
__device__ inline void count_stretch(const Item* items, i64 count, i64 stretch, u32* totals) {
    const i64 begin = blockIdx.x * stretch;
    const u32 total = population(items, begin, min(begin + stretch, count));
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// Calls emit(i, item, the bits before it). If not `counted`, totals[0] receives the sum of all.
template <typename Item, typename Emit>
__device__ inline void scan(const Item* items, i64 count, i64 stretch, u32* totals, bool counted,
                            Emit emit) {
    const i64 begin = blockIdx.x * stretch, end = min(begin + stretch, count);
    u64 share = 0, before;
    if (counted) {
        for (u32 i = threadIdx.x; i < blockIdx.x; i += BLOCK) share += totals[i];
        block_exclusive_sum(share, before);
    } else {
        before = population(items, 0, begin);  // other blocks change ranks there, never bits
    }
    Item next = begin + threadIdx.x < end ? items[begin + threadIdx.x] : Item{};
    for (i64 i = begin + threadIdx.x; i - threadIdx.x < end; i += BLOCK) {
        const Item item = next;
        next = i + BLOCK < end ? items[i + BLOCK] : Item{};
        u32 total;
        const u32 in_block = block_exclusive_sum(item.population(), total);
        if (i < end) emit(i, item, before + in_block);
        before += total;
    }
    if (!counted && end == count && threadIdx.x == 0) totals[0] = before;
}

KERNEL count_quads(const Quad* __restrict__ quads, i64 count, i64 stretch, u32* totals) {
    count_stretch(quads, count, stretch, totals);
}

KERNEL count_masks(const Mask* __restrict__ masks, i64 count, i64 stretch, u32* totals) {
    count_stretch(masks, count, stretch, totals);
}

// Rank the words of the lower nodes, and list their leaves. Most quads are empty, and never read.
KERNEL scan_quads(Quad* quads, i64 count, i64 stretch, u32* totals, i64 counted,
                  const int3* lowers, int3* leaves) {
    scan(quads, count, stretch, totals, counted, [&](i64 i, Quad quad, u64 rank) {
        if (!quad.population()) return;
        quad.number<Lower>(i, rank, lowers[i / (Lower::WORDS / 4)], leaves);
        quads[i] = quad;
    });
}

// starts[i] is the bits before mask i, and starts[count] all of them.
KERNEL scan_masks(const Mask* __restrict__ masks, i64 count, i64 stretch, u32* totals, i64 counted,
                  i64* starts) {
    scan(masks, count, stretch, totals, counted, [&](i64 i, const Mask& mask, u64 rank) {
        starts[i] = rank;
        if (i + 1 == count) starts[count] = rank + mask.population();
    });
}

// From here on, a thread owns a 64-bit word of masks whose `starts` are known.

// The leaves as ranked words, for points to find their voxels' numbers in.
KERNEL rank_voxels(const u64* __restrict__ masks, i64 words, const i64* starts, uint4* ranked) {
    const i64 i = thread_index();
    const u64 word = i < words ? masks[i] : 0;
    const u32 rank = starts[min(i, words) / 8] + bits_before(word);
    if (i < words) ranked[i] = make_uint4(word, rank, word >> 32, rank + __popc(word));
}

KERNEL list_bits(const u64* __restrict__ masks, i64 words, const i64* starts, i64* positions) {
    const i64 i = thread_index();
    u64 word = i < words ? masks[i] : 0;
    positions += starts[min(i, words) / 8] + bits_before(word);
    for (; word; word &= word - 1) *positions++ = 64 * i + __ffsll(word) - 1;
}
