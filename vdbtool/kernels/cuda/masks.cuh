// Ranked bit masks: a level of the tree is its nodes' child masks, end to end, with a prefix sum.
//
// The rank of a set bit is its child's number, so one 8-byte load goes one level down.
#pragma once
#include "layout.cuh"

struct __align__(8) Word {
    u32 bits;
    u32 rank;  // set bits in all earlier words; an empty word's may be left out
};

// The number of the child in an occupied slot.
template <typename Node>
__device__ inline u32 child_number(const Word* __restrict__ words, u32 node, u32 slot) {
    const Word word = words[i64(node) * Node::WORDS + slot / 32];
    return word.rank + __popc(bits_below(word.bits, slot % 32));
}

// A thread ranks 4 words at a time: one whole 32-byte sector.
struct __align__(16) Quad {
    Word words[4];

    __device__ u32 population() const {
        return __popc(words[0].bits) + __popc(words[1].bits) + __popc(words[2].bits) +
               __popc(words[3].bits);
    }

    // Number the set bits of the level's quad `index` from `rank` on, and list their origins.
    template <typename Node>
    __device__ void number(i64 index, u32 rank, int3 origin, int3* children) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            words[i].rank = rank;
            for (u32 bits = words[i].bits, first = 32 * (4 * index + i); bits; bits &= bits - 1)
                children[rank++] = Node::slot_origin(origin, first + __ffs(bits) - 1);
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
