// Fill in the ranks of a level's words: a prefix sum of popcounts.
//
// In: words whose `bits` are set; their count is a multiple of 4. Out: their `rank`, and where
// each child hangs. Each block owns one stretch of words, so two launches serve any length and no
// block waits. Between them the host adds up the blocks' totals to learn how many children there are.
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

__device__ inline u32 rank_word(Word& word, i64 index, u32 rank, i64* places) {
    word.rank = rank;
    if (!places) return rank + __popc(word.bits);
    for (u32 bits = word.bits; bits; bits &= bits - 1) places[rank++] = 32 * index + __ffs(bits) - 1;
    return rank;
}

// Above the leaves, `places` receives each child's node * SLOTS + slot. There most words are empty
// and only a node's first is read regardless, so of empty quads only every `kept`-th (a power of
// two) is written back.
KERNEL rank_words(Quad* quads, i64 count, i64 stretch, const u32* __restrict__ block_totals,
                  i64 kept, i64* places) {
    u32 share = 0, before;
    for (u32 block = threadIdx.x; block < blockIdx.x; block += BLOCK) share += block_totals[block];
    block_exclusive_sum(share, before);

    const i64 begin = blockIdx.x * stretch, end = min(begin + stretch, count);
    Quad next = begin + threadIdx.x < end ? quads[begin + threadIdx.x] : Quad{};
    for (i64 i = begin + threadIdx.x; i - threadIdx.x < end; i += BLOCK) {
        Quad quad = next;
        next = i + BLOCK < end ? quads[i + BLOCK] : Quad{};
        u32 total, rank = before + block_exclusive_sum(quad.population(), total);
        before += total;
        if (i >= end || (!quad.population() && i & (kept - 1))) continue;
        rank = rank_word(quad.low.a, 4 * i, rank, places);
        rank = rank_word(quad.low.b, 4 * i + 1, rank, places);
        rank = rank_word(quad.high.a, 4 * i + 2, rank, places);
        rank_word(quad.high.b, 4 * i + 3, rank, places);
        quads[i] = quad;
    }
}
