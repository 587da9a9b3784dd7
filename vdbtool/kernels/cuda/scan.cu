// Fill in the ranks of a level's words: a prefix sum of popcounts.
//
// In: words whose `bits` are set. Out: their `rank`, and where each child hangs.
// Each block owns one stretch of words, so two launches serve any length and no block waits.
// A short level needs only the second, each of whose blocks then counts what precedes it.
#include "masks.cuh"

__device__ inline u32 population(const Quad* quads, i64 begin, i64 end) {
    u32 share = 0, total;
#pragma unroll 4
    for (i64 i = begin + threadIdx.x; i < end; i += BLOCK) share += quads[i].population();
    block_exclusive_sum(share, total);
    return total;
}

KERNEL count_bits(const Quad* __restrict__ quads, i64 count, i64 stretch, u32* block_totals) {
    const i64 begin = blockIdx.x * stretch;
    const u32 total = population(quads, begin, min(begin + stretch, count));
    if (threadIdx.x == 0) block_totals[blockIdx.x] = total;
}

// If not `counted`, block_totals[0] receives the level's total. In lower nodes most words are
// empty, and of those only a node's first is ever read, so of empty quads only every `kept`-th
// (a power of two) is written back.
KERNEL rank_words(Quad* quads, i64 count, i64 stretch, u32* block_totals, i64 counted, i64 kept,
                  i64* places) {
    const i64 begin = blockIdx.x * stretch, end = min(begin + stretch, count);
    u32 share = 0, before;
    if (counted) {
        for (u32 i = threadIdx.x; i < blockIdx.x; i += BLOCK) share += block_totals[i];
        block_exclusive_sum(share, before);
    } else {
        before = population(quads, 0, begin);  // other blocks change ranks there, never bits
    }

    Quad next = begin + threadIdx.x < end ? quads[begin + threadIdx.x] : Quad{};
    for (i64 i = begin + threadIdx.x; i - threadIdx.x < end; i += BLOCK) {
        Quad quad = next;
        next = i + BLOCK < end ? quads[i + BLOCK] : Quad{};
        u32 total;
        quad.number(i, before + block_exclusive_sum(quad.population(), total), places);
        before += total;
        if (i < end && (quad.population() || !(i & (kept - 1)))) quads[i] = quad;
    }
    if (!counted && end == count && threadIdx.x == 0) block_totals[0] = before;
}
