// Ranked bit masks: a level of the tree is its nodes' child masks, end to end, with a prefix sum.
//
// The rank of a set bit is its child's number, so one 8-byte load goes one level down.
#pragma once
#include "layout.cuh"

struct __align__(8) Word {
    u32 bits;
    u32 rank;  // set bits in all earlier words; above the leaves, see scan.cu
};

// The number of the child in an occupied slot.
template <typename Node>
__device__ inline u32 child_number(const Word* __restrict__ words, u32 node, u32 slot) {
    const Word word = words[i64(node) * Node::WORDS + slot / 32];
    return word.rank + __popc(bits_below(word.bits, slot % 32));
}

struct __align__(16) WordPair {
    Word a, b;
};

// A thread ranks 4 words at a time: one whole 32-byte sector.
struct Quad {
    WordPair low, high;

    __device__ u32 population() const {
        return __popc(low.a.bits) + __popc(low.b.bits) + __popc(high.a.bits) + __popc(high.b.bits);
    }

    // Number the set bits of the level's quad `index`, from `rank` on. Unless `places` is null,
    // each child's entry there receives its node * SLOTS + slot.
    __device__ void number(i64 index, u32 rank, i64* places) {
        Word* const words[] = {&low.a, &low.b, &high.a, &high.b};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            words[i]->rank = rank;
            if (!places) rank += __popc(words[i]->bits);
            for (u32 bits = places ? words[i]->bits : 0; bits; bits &= bits - 1)
                places[rank++] = 32 * (4 * index + i) + __ffs(bits) - 1;
        }
    }
};
