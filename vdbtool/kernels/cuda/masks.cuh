// Ranked bit masks: a level of the tree is its nodes' child masks, end to end, with a prefix sum.
//
// The rank of a set bit is its child's number, so one 8-byte load goes one level down.
#pragma once
#include "layout.cuh"

struct __align__(8) Word {
    u32 bits;
    u32 rank;  // set bits in all earlier words
};

// The number of the child in an occupied slot.
template <typename Node>
__device__ inline u32 child_number(const Word* __restrict__ words, u32 node, u32 slot) {
    const Word word = words[i64(node) * Node::WORDS + slot / 32];
    return word.rank + __popc(bits_below(word.bits, slot % 32));
}

struct Place {
    u32 node;
    u32 slot;
};

// The inverse of child_number: where a child hangs among `node_count` parents.
template <typename Node>
__device__ inline Place child_place(const Word* __restrict__ words, i64 node_count, u32 child) {
    i64 low = 0, high = node_count * Node::WORDS;  // the last word whose rank is <= child
    while (high - low > 1) {
        const i64 middle = (low + high) / 2;
        (words[middle].rank <= child ? low : high) = middle;
    }
    u32 bits = words[low].bits;
    for (u32 skip = child - words[low].rank; skip; --skip) bits &= bits - 1;
    return {u32(low / Node::WORDS), u32(low % Node::WORDS * 32 + __ffs(bits) - 1)};
}

// One past the number of a node's last child.
template <typename Node>
__device__ inline u32 children_end(const Word* __restrict__ words, i64 node) {
    const Word last = words[(node + 1) * Node::WORDS - 1];
    return last.rank + __popc(last.bits);
}
