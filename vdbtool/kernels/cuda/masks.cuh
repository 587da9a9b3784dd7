// Ranked bit masks: a level of the tree is its nodes' child masks, end to end, with a prefix sum.
//
// The rank of a set bit is its child's number, so one 8-byte load goes one level down.
#pragma once
#include "layout.cuh"

struct __align__(8) Word {
    u32 bits;
    u32 rank;  // set bits in all earlier words; an empty word's may be left out

    __device__ bool has(u32 slot) const { return bits >> slot % 32 & 1; }
    __device__ u32 number(u32 slot) const { return rank + __popc(bits_below(bits, slot % 32)); }
};

// The set bit that has `n` set bits below it.
__device__ inline u32 nth_bit(u32 bits, u32 n) {
    u32 bit = 0;
    for (int step = 16; step; step /= 2)
        if (__popc(bits_below(bits, bit + step)) <= n) bit += step;
    return bit;
}

// A thread ranks 4 words at a time: one whole 32-byte sector.
struct __align__(16) Quad {
    Word words[4];

    __device__ u32 population() const {
        return __popc(words[0].bits) + __popc(words[1].bits) + __popc(words[2].bits) +
               __popc(words[3].bits);
    }

    __device__ void rank_from(u32 rank) {
        for (Word& word : words) word.rank = rank, rank += __popc(word.bits);
    }

    // With whole warps that have neighbouring quads of one node, ranked: lists the origins of their
    // children. A lane takes every 32nd child, whoever's it is, so that the stores are coalesced.
    template <typename Node>
    __device__ void list(i64 index, int3 origin, int3* children) const {
        const u32 first = __shfl_sync(ALL_LANES, words[0].rank, 0);
        const u32 end = __shfl_sync(ALL_LANES, words[0].rank + population(), WARP - 1);
        for (u32 round = first; round < end; round += WARP) {
            const u32 child = min(round + lane_index(), end - 1);
            u32 owner = 0, bits = 0, slot = 0, skip = 0;
            for (int step = WARP / 2; step; step /= 2)
                if (__shfl_sync(ALL_LANES, words[0].rank, owner + step) <= child) owner += step;
            for (u32 i = 0, rank = __shfl_sync(ALL_LANES, words[0].rank, owner); i < 4; ++i) {
                const u32 word = __shfl_sync(ALL_LANES, words[i].bits, owner);
                if (rank <= child) bits = word, slot = 32 * i, skip = child - rank;
                rank += __popc(word);
            }
            slot += 128 * (index - lane_index() + owner) + nth_bit(bits, skip);
            if (round + lane_index() < end) children[child] = Node::slot_origin(origin, slot);
        }
    }
};

// A plain mask of 512 bits: a leaf's, or a part of a larger node's.
struct Mask {
    uint4 quarters[4];

    __device__ u32 population() const {
        u32 count = 0;
        for (uint4 q : quarters) count += __popc(q.x) + __popc(q.y) + __popc(q.z) + __popc(q.w);
        return count;
    }
};

// Eight neighbouring lanes each hold a 64-bit word of one Mask: the set bits in the earlier words.
__device__ inline u32 bits_before(u64 word) {
    return warp_inclusive_sum(u32(__popcll(word)), 8) - __popcll(word);
}
