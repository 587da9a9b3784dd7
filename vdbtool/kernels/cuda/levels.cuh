// The tree of a cloud while it is being built: a hash table of tiles, and under it ranked masks.
#pragma once
#include "masks.cuh"

constexpr u32 NONE = 0xFFFFFFFFu;
constexpr u64 OCCUPIED = 1ull << 63;

// An entry of the table, which has a power of two of them, at most half full and zeroed at first.
struct __align__(16) Tile {
    u64 key;     // root key | OCCUPIED
    u32 number;  // in NanoVDB's order
    u32 lowers;  // how many it holds
};

struct Levels {
    Tile* table;
    i64 capacity;
    Word* upper;
    Word* lower;

    __device__ u32 first_entry(int3 ijk) const {
        const u32 x = ijk.x >> TILE_SHIFT, y = ijk.y >> TILE_SHIFT, z = ijk.z >> TILE_SHIFT;
        return __umulhi(x * 0x9E3779B1u + y * 0x85EBCA77u + z * 0xC2B2AE3Du, u32(capacity));
    }
    __device__ u32 next_entry(u32 entry) const { return (entry + 1) & (u32(capacity) - 1); }

    // NONE if the tree has no such node.
    __device__ u32 lower_number(int3 ijk) const {
        const u64 key = root_key(ijk) | OCCUPIED;
        for (u32 entry = first_entry(ijk);; entry = next_entry(entry)) {
            const uint4 tile = reinterpret_cast<const uint4*>(table)[entry];
            if (tile.x == u32(key) && tile.y == u32(key >> 32)) {
                const u32 slot = Upper::slot(ijk);
                const Word word = upper[i64(tile.z) * Upper::WORDS + slot / 32];
                return word.has(slot) ? word.number(slot) : NONE;
            }
            if (!tile.y) return NONE;
        }
    }

    // These two are for a voxel whose lower node is in the tree.
    __device__ i64 lower_word(int3 ijk) const {
        return i64(lower_number(ijk)) * Lower::WORDS + Lower::slot(ijk) / 32;
    }
    __device__ u32 leaf_number(int3 ijk) const {
        return Word(lower[lower_word(ijk)]).number(Lower::slot(ijk));
    }
};
