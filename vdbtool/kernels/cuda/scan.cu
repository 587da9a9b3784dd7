// Fill in the ranks of a level's words: a prefix sum of popcounts.
//
// In: words whose `bits` are set; their count is a multiple of 4. Out: their `rank`, and the total.
// Each block owns one stretch of words, so two launches serve any length and no block waits.
#include "masks.cuh"

struct __align__(16) WordPair {
    Word a, b;
};

// A thread takes 4 words at a time: one whole 32-byte sector.
struct Quad {
    WordPair low, high;

    __device__ u32 population() const {
        return __popc(low.a.bits) + __popc(low.b.bits) + __popc(high.a.bits) + __popc(high.b.bits);
    }
};

KERNEL count_bits(const Quad* __restrict__ quads, i64 count, i64 stretch, u32* block_totals) {
    const i64 begin = blockIdx.x * stretch, end = min(begin + stretch, count);
    u32 found = 0, total;
#pragma unroll 4
    for (i64 i = begin + threadIdx.x; i < end; i += BLOCK) found += quads[i].population();
    block_exclusive_sum(found, total);
    if (threadIdx.x == 0) block_totals[blockIdx.x] = total;
}

// block_totals has room for one more entry, which receives the grand total.
KERNEL rank_words(Quad* quads, i64 count, i64 stretch, u32* block_totals) {
    u32 share = 0, before;
    for (u32 block = threadIdx.x; block < blockIdx.x; block += BLOCK) share += block_totals[block];
    block_exclusive_sum(share, before);

    const i64 begin = blockIdx.x * stretch, end = min(begin + stretch, count);
    for (i64 i = begin + threadIdx.x; i - threadIdx.x < end; i += BLOCK) {
        Quad quad = i < end ? quads[i] : Quad{};
        u32 total;
        quad.low.a.rank = before + block_exclusive_sum(quad.population(), total);
        quad.low.b.rank = quad.low.a.rank + __popc(quad.low.a.bits);
        quad.high.a.rank = quad.low.b.rank + __popc(quad.low.b.bits);
        quad.high.b.rank = quad.high.a.rank + __popc(quad.high.a.bits);
        if (i < end) quads[i] = quad;
        before += total;
    }
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) block_totals[gridDim.x] = before;
}
