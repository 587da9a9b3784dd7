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
