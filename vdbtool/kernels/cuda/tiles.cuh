// The top of a cloud's tree: its tiles and their lower nodes. For search.cuh.
#pragma once
#include "levels.cuh"
#include "points.cuh"
#include "scan.cuh"

struct Totals {
    u32 step;
    u32 tiles;
    u32 lowers;
    u32 table_full;
    Losses losses;
    u32 strays;
    u32 leaves;
    u64 voxels;
};

// What the blocks share. It starts as zeros, and after it come two arrays with a row for each entry
// of the table of tiles.
struct __align__(256) Scratch {
    Totals totals;
    __align__(128) u32 arrivals;  // apart from the totals, which blocks read while others wait
    u32 populations[MOST_WARPS];

    // Tiles have no order yet, so each entry has an upper mask of its own. That lets one pass
    // find both the tiles and their lower nodes.
    __device__ u32* masks() { return reinterpret_cast<u32*>(this + 1); }
    // Copies of the entries that are in use, in no order, each with its place as its number.
    __device__ Tile* tiles(i64 capacity) {
        return reinterpret_cast<Tile*>(masks() + capacity * Upper::WORDS);
    }

    __device__ bool table_is_full() { return *static_cast<volatile u32*>(&totals.table_full); }
};

// The entry of a voxel's tile, which is added if it is new; NONE if the table proves too small.
__device__ inline u32 insert_tile(const Levels& tree, int3 ijk, Scratch* scratch) {
    const u64 key = root_key(ijk) | OCCUPIED;
    u32 entry = tree.first_entry(ijk);
#pragma unroll 1
    for (u32 probe = 0; probe < tree.capacity; ++probe, entry = tree.next_entry(entry)) {
        u64 held = tree.table[entry].key;
        if (held == key) return entry;
        if (probe % 4 == 3 && scratch->table_is_full()) break;
        if (held == 0) {  // at launch every thread lands here, so one lane claims for its peers
            const u32 peers = __match_any_sync(__activemask(), entry);
            const int leader = __ffs(peers) - 1;
            if (lane_index() == leader && !(held = atomicCAS(&tree.table[entry].key, 0ull, key))) {
                const u32 arrival = atomicAdd(&scratch->totals.tiles, 1u);
                scratch->tiles(tree.capacity)[arrival].number = entry;
                if (arrival >= tree.capacity / 2) scratch->totals.table_full = 1;
                held = key;
            }
            if (__shfl_sync(peers, held, leader) == key) return entry;
        }
    }
    return NONE;
}

// Enters a voxel's lower node, and gives 1 if this thread was the one to add it.
__device__ inline u32 insert_lower(const Levels& tree, int3 ijk, Scratch* scratch) {
    const u32 entry = insert_tile(tree, ijk, scratch), slot = Upper::slot(ijk);
    if (entry == NONE) return 0;
    u32* const word = scratch->masks() + i64(entry) * Upper::WORDS + slot / 32;
    const u32 bit = 1u << slot % 32;
    if (*word & bit) return 0;
    const u32 peers = __match_any_sync(__activemask(), u64(entry) << 32 | slot);
    if (bits_below(peers, lane_index()) || atomicOr(word, bit) & bit) return 0;
    post_add(&tree.table[entry].lowers, 1);
    return 1;
}

// A block owns a tile: it counts the tiles and lower nodes before it, and ranks its mask into that
// place. Quadratic, but a tile's 270 kB node takes longer for any count that fits in memory.
__device__ inline void list_lowers(const Levels& tree, Scratch* scratch, int3* uppers,
                                   int3* lowers) {
    constexpr u64 SIGN_BITS = 1ull << 61 | 1ull << 40 | 1ull << 19;  // of a key's three fields
    static_assert(Upper::WORDS == 4 * BLOCK, "a thread owns a quad");
    const u32 count = scratch->totals.tiles;
    Tile* const tiles = scratch->tiles(tree.capacity);
    for (i64 i = thread_index(); i < count; i += thread_count()) {
        const Tile& entry = tree.table[tiles[i].number];
        tiles[i].key = entry.key, tiles[i].lowers = entry.lowers;
    }
    sync_grid(&scratch->arrivals);
    for (u32 arrival = blockIdx.x; arrival < count; arrival += gridDim.x) {
        const Tile tile = tiles[arrival];
        const u32* mask = scratch->masks() + i64(tile.number) * Upper::WORDS;
        const uint4 bits = reinterpret_cast<const uint4*>(mask)[threadIdx.x];
        u64 share = 0, before;  // | tiles: 32 | lower nodes: 32 |
#pragma unroll 4
        for (u32 i = threadIdx.x; i < count; i += BLOCK) {
            const Tile other = tiles[i];
            const u64 size = 1ull << 32 | other.lowers;
            if ((other.key ^ SIGN_BITS) < (tile.key ^ SIGN_BITS)) share += size;
        }
        block_exclusive_sum(share, before);

        Quad quad{{{bits.x}, {bits.y}, {bits.z}, {bits.w}}};
        u32 number = before >> 32, unused;
        const i64 index = i64(number) * BLOCK + threadIdx.x;
        const int3 origin = root_origin(tile.key);
        quad.rank_from(u32(before) + block_exclusive_sum(quad.population(), unused));
        quad.list<Upper>(index, origin, lowers);
        reinterpret_cast<Quad*>(tree.upper)[index] = quad;
        if (threadIdx.x == 0) tree.table[tile.number].number = number, uppers[number] = origin;
    }
}
