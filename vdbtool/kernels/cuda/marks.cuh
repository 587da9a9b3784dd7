// How points set their bits in masks that all blocks share.
#pragma once
#include "masks.cuh"

__device__ inline void set_bit(u32* words, u64 position) {
    post_or(words + position / 32, 1u << position % 32);
}

// A bit that a point sets. Most are set already, so its word is loaded first, and a thread has all
// its items' loads in flight before it needs one. A stale word only costs a needless atomic.
struct PendingBit {
    u64 position = ~0ull;  // among the bits of an array of words
    u32 seen = ~0u;

    PendingBit() = default;
    __device__ PendingBit(const u32* words, u64 bit) : position(bit), seen(words[bit / 32]) {}

    // With whole warps; true for a lane that sets its bit. In an ordered cloud the lane before
    // often has the same one.
    __device__ bool set(u32* words) const {
        const u32 bit = 1u << position % 32;
        if (!__any_sync(ALL_LANES, bit & ~seen)) return false;
        const bool is_repeat = __shfl_up_sync(ALL_LANES, position, 1) == position && lane_index();
        if (is_repeat || seen & bit) return false;
        set_bit(words, position);
        return true;
    }
};

// In a scan's order, a block meets few leaves at a time, and an atomic costs as much for one bit as
// for a sector. So it gathers the masks of the leaves that it meets first, and sets them whole.
// All but `add` are for the whole block to call.
template <int LEAVES>
struct MaskCache {
    static constexpr int BATCHES = 4;  // of points, between flushes
    u64 words[LEAVES * 8];
    u32 leaves[LEAVES];  // a mask's number + 1, or 0

    __device__ void clear() {
        for (int i = threadIdx.x; i < LEAVES * 8; i += BLOCK) words[i] = 0;
        for (int i = threadIdx.x; i < LEAVES; i += BLOCK) leaves[i] = 0;
        __syncthreads();
    }

    // False if another leaf has that place.
    __device__ bool add(u32 place, u32 leaf, u32 slot) {
        const u32 held = atomicCAS(leaves + place, 0u, leaf + 1);
        if (held && held != leaf + 1) return false;
        atomicOr(reinterpret_cast<u32*>(words) + place * Leaf::WORDS + slot / 32, 1u << slot % 32);
        return true;
    }

    // `occupied`, if there is one, has a bit for each mask.
    __device__ void flush(u32* masks, u32* occupied = nullptr) {
        __syncthreads();
#pragma unroll 4
        for (int i = threadIdx.x; i < LEAVES * 8; i += BLOCK)
            if (const u64 word = words[i])
                post_or(reinterpret_cast<u64*>(masks) + 8 * u64(leaves[i / 8] - 1) + i % 8, word);
        for (int i = threadIdx.x; occupied && i < LEAVES; i += BLOCK)
            if (leaves[i]) set_bit(occupied, leaves[i] - 1);
        __syncthreads();
        clear();
    }
};
