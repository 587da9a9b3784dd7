// Find the tree of a point cloud without sorting it, then number each point's voxel.
//
// In: points, or the origins and masks of leaves to unite. Out: each level's origins in order, its
// ranked child masks (see masks.cuh), and the leaves' masks.
// Every pass quantizes the points afresh, which costs less than writing a key and reading it
// back. Bits are only ever set, so no result depends on the order of the atomics.
//
// variants: REAL=f32|f64|i32
#include "masks.cuh"
#include "transform.cuh"

constexpr int POINTS_PER_THREAD = 4;
constexpr u64 OCCUPIED = 1ull << 63;
constexpr u64 SIGN_BITS = 1ull << 61 | 1ull << 40 | 1ull << 19;  // of a root key's three fields
constexpr u32 NO_ENTRY = 0xFFFFFFFFu;

// An entry of the hash table of tiles, which has a power of two of them, zeroed at first.
struct __align__(16) Tile {
    u64 key;  // root key | OCCUPIED
    u32 number;
};

struct Totals {
    u32 tiles;
    u32 lowers;
    u32 dropped;
    u32 out_of_range;
    u32 table_full;
};

// What the first pass finds, in one zeroed buffer of u32.
struct Findings {
    u32* masks;    // for each table entry, its upper node's child mask
    u32* lowers;   // and the count of bits in that
    u32* entries;  // for each tile, in no order, its table entry
    u64* keys;     // and its key
    Totals* totals;

    __device__ Findings(u32* buffer, i64 capacity)
        : masks(buffer),
          lowers(masks + capacity * Upper::WORDS),
          entries(lowers + capacity),
          keys(reinterpret_cast<u64*>(entries + capacity)),
          totals(reinterpret_cast<Totals*>(keys + capacity)) {}
};

struct Points {
    const REAL* xyz;
    const Mask* masks;  // if the points stand for leaves; those with an empty one are passed over
    i64 count;
    Lattice lattice;
};

struct Point {
    i64 row;
    int3 ijk;
    bool kept;     // it exists, and has a voxel
    bool present;  // row < n
    bool finite;
};

// Calls visit(Point) with whole warps. A thread's loads are all issued before the first is used,
// and are marked as streaming, so that they do not push the masks out of the caches.
template <typename Visit>
__device__ inline void for_each_point(const Points& points, Visit visit) {
    const i64 n = points.count;
    const Lattice& lattice = points.lattice;
    constexpr int STEP = BLOCK * POINTS_PER_THREAD;
    for (i64 base = i64(blockIdx.x) * STEP; base < n; base += i64(gridDim.x) * STEP) {
        const REAL* block_xyz = points.xyz + 3 * base;
        const int last = min(n - base, i64(STEP)) - 1;
        REAL p[POINTS_PER_THREAD][3];
#pragma unroll
        for (int item = 0; item < POINTS_PER_THREAD; ++item)
#pragma unroll
            for (int axis = 0; axis < 3; ++axis)
                p[item][axis] =
                    __ldcs(block_xyz + 3 * min(int(item * BLOCK + threadIdx.x), last) + axis);
#pragma unroll
        for (int item = 0; item < POINTS_PER_THREAD; ++item) {
            const int local = item * BLOCK + threadIdx.x;
            Point point{base + local, {}, local <= last, local <= last, true};
            i32 voxel[3];
#pragma unroll
            for (int axis = 0; axis < 3; ++axis) {
                point.kept &= nearest_voxel(lattice.to_index(p[item][axis], axis), voxel[axis]);
                point.finite &= p[item][axis] - p[item][axis] == 0;
            }
            point.ijk = make_int3(voxel[0], voxel[1], voxel[2]);
            if (!IS_FLOAT<REAL> && points.masks && point.present)
                point.kept = point.present = points.masks[point.row].population();
            visit(point);
        }
    }
}

// Most bits are set already, so test first. A stale cache line only costs a needless atomic.
__device__ inline void set_bit(u32* word, u32 slot) {
    const u32 bit = 1u << slot % 32;
    if (!(*word & bit)) atomicOr(word, bit);
}

__device__ inline u32 tile_hash(int3 ijk) {
    return u32(ijk.x >> TILE_SHIFT) * 0x9E3779B1u + u32(ijk.y >> TILE_SHIFT) * 0x85EBCA77u +
           u32(ijk.z >> TILE_SHIFT) * 0xC2B2AE3Du;
}

// The entry of a voxel's tile, which is added if it is new; NO_ENTRY if the table proves too small.
__device__ inline u32 insert_tile(Tile* table, u32 capacity, int3 ijk, const Findings& found) {
    Totals* const totals = found.totals;
    const u64 key = root_key(ijk) | OCCUPIED;
    u32 entry = __umulhi(tile_hash(ijk), capacity);
#pragma unroll 1
    for (u32 probe = 0; probe < capacity; ++probe, entry = (entry + 1) & (capacity - 1)) {
        u64 held = table[entry].key;
        if (held == key) return entry;
        if (probe % 4 == 3 && *static_cast<volatile u32*>(&totals->table_full)) break;
        if (held == 0) {  // at launch every thread lands here, so one lane claims for its peers
            const u32 peers = __match_any_sync(__activemask(), entry);
            const int leader = __ffs(peers) - 1;
            if (lane_index() == leader && !(held = atomicCAS(&table[entry].key, 0ull, key))) {
                const u32 arrival = atomicAdd(&totals->tiles, 1u);
                found.entries[arrival] = entry;
                found.keys[arrival] = held = key;
                if (arrival >= capacity / 2) totals->table_full = 1;
            }
            if (__shfl_sync(peers, held, leader) == key) return entry;
        }
    }
    return NO_ENTRY;
}

// The number of a tile that is known to be in the table.
__device__ inline u32 tile_number(const Tile* table, u32 capacity, int3 ijk) {
    const u64 key = root_key(ijk) | OCCUPIED;
    for (u32 entry = __umulhi(tile_hash(ijk), capacity);; entry = (entry + 1) & (capacity - 1)) {
        const uint4 tile = reinterpret_cast<const uint4*>(table)[entry];
        if (tile.x == u32(key) && tile.y == u32(key >> 32)) return tile.z;
    }
}

// The levels found so far, from the tile table down.
struct Levels {
    const Tile* table;
    i64 capacity;
    const Word* upper;
    const Word* lower;
    const Word* leaf;

    __device__ u32 lower_number(int3 ijk) const {
        return child_number<Upper>(upper, tile_number(table, capacity, ijk), Upper::slot(ijk));
    }
    __device__ u32 leaf_number(int3 ijk) const {
        return child_number<Lower>(lower, lower_number(ijk), Lower::slot(ijk));
    }
    __device__ u32 voxel_number(int3 ijk) const {
        return child_number<Leaf>(leaf, leaf_number(ijk), Leaf::slot(ijk));
    }
};

// ---- Tiles and lower nodes ----------------------------------------------------------------------

// Tiles have no order yet, so each table entry has an upper mask of its own. That lets one pass
// find both the tiles and their lower nodes.
KERNEL mark_lowers(Points points, Tile* table, i64 capacity, u32* findings) {
    const Findings out(findings, capacity);
    Totals* const totals = out.totals;
    if (__any_sync(ALL_LANES, totals->table_full)) return;  // the host will try a larger table
    u32 dropped = 0;
    for_each_point(points, [&](const Point& point) {
        if (!point.kept) {
            dropped += point.present && !point.finite;
            if (point.present && point.finite) totals->out_of_range = 1;
            return;
        }
        const u32 entry = insert_tile(table, capacity, point.ijk, out);
        if (entry == NO_ENTRY) return;
        const u32 slot = Upper::slot(point.ijk), bit = 1u << slot % 32;
        u32* word = out.masks + i64(entry) * Upper::WORDS + slot / 32;
        if (*word & bit || atomicOr(word, bit) & bit) return;
        atomicAdd(out.lowers + entry, 1u);
        atomicAdd(&totals->lowers, 1u);
    });
    if (__any_sync(ALL_LANES, dropped)) {
        dropped = warp_sum(dropped);
        if (lane_index() == 0) atomicAdd(&totals->dropped, dropped);
    }
}

// A block owns a tile: it counts the tiles and lower nodes before it, and ranks its mask into that
// place. Quadratic, but a tile's 270 kB node takes longer for any count that fits in memory.
KERNEL order_tiles(Tile* table, i64 capacity, u32* findings, Quad* upper, int3* uppers,
                   int3* lowers_out) {
    static_assert(Upper::WORDS == 4 * BLOCK, "a thread owns a quad");
    const Findings found(findings, capacity);
    const u32 entry = found.entries[blockIdx.x];
    const u64 key = found.keys[blockIdx.x];
    u32 tiles = 0, lowers = 0, number, first, unused;
#pragma unroll 4
    for (u32 i = threadIdx.x; i < gridDim.x; i += BLOCK)
        if ((found.keys[i] ^ SIGN_BITS) < (key ^ SIGN_BITS))
            ++tiles, lowers += found.lowers[found.entries[i]];
    block_exclusive_sum(tiles, number);
    block_exclusive_sum(lowers, first);

    const uint4 bits = reinterpret_cast<uint4*>(found.masks)[i64(entry) * BLOCK + threadIdx.x];
    Quad quad{{{bits.x}, {bits.y}, {bits.z}, {bits.w}}};
    const i64 index = i64(number) * BLOCK + threadIdx.x;
    const int3 origin = root_origin(key);
    first += block_exclusive_sum(quad.population(), unused);
    quad.number<Upper>(index, first, origin, lowers_out);
    upper[index] = quad;
    if (threadIdx.x == 0) table[entry].number = number, uppers[number] = origin;
}

// ---- Leaves and voxels, a pass for each ---------------------------------------------------------

KERNEL mark_leaves(Points points, Levels tree, Word* lower) {
    for_each_point(points, [&](const Point& point) {
        if (!point.kept) return;
        const u32 slot = Lower::slot(point.ijk);
        set_bit(&lower[i64(tree.lower_number(point.ijk)) * Lower::WORDS + slot / 32].bits, slot);
    });
}

KERNEL mark_voxels(Points points, Levels tree, u32* masks) {
    for_each_point(points, [&](const Point& point) {
        if (!point.kept) return;
        const u32 slot = Leaf::slot(point.ijk);
        set_bit(masks + i64(tree.leaf_number(point.ijk)) * Leaf::WORDS + slot / 32, slot);
    });
}

// In place of mark_voxels, to unite leaves. A thread owns a 64-bit word of one of them.
KERNEL merge_masks(const int3* origins, const u64* words, i64 count, Levels tree, u64* masks) {
    const i64 i = thread_index();
    if (i < count && words[i])
        atomicOr(masks + 8 * i64(tree.leaf_number(origins[i / 8])) + i % 8, words[i]);
}

// ---- Leaves and voxels in one pass, when lower nodes are few ------------------------------------
//
// `volume` holds a leaf mask for every slot of every lower node, so a point needs no leaf number
// to set its bit. Only the occupied masks are touched, and those stay in the L2 cache.

KERNEL mark_volume(Points points, Levels tree, u32* volume) {
    for_each_point(points, [&](const Point& point) {
        if (!point.kept) return;
        const i64 mask = i64(tree.lower_number(point.ijk)) * Lower::SLOTS + Lower::slot(point.ijk);
        const u32 slot = Leaf::slot(point.ijk);
        set_bit(volume + mask * Leaf::WORDS + slot / 32, slot);
    });
}

// A thread owns a slot of a lower node, so a warp owns a word of its mask.
KERNEL spot_leaves(const Mask* __restrict__ volume, Word* lower) {
    u32 any = 0;
    for (const uint4 bits : volume[thread_index()].quarters)
        any |= bits.x | bits.y | bits.z | bits.w;
    const u32 occupied = __ballot_sync(ALL_LANES, any);
    if (lane_index() == 0) lower[thread_index() / WARP] = {occupied, 0};
}

// A thread owns a slot of a lower node, and moves its mask, if any, to the leaf's place.
KERNEL collect_leaves(const Mask* __restrict__ volume, const Word* __restrict__ lower,
                      Mask* masks) {
    const Word word = lower[thread_index() / WARP];
    if (!(word.bits >> lane_index() & 1)) return;
    masks[word.rank + __popc(bits_below(word.bits, lane_index()))] = volume[thread_index()];
}

// ---- Each point's voxel -------------------------------------------------------------------------

// A dropped point gets the number after the last voxel, so that it sorts to the end.
KERNEL number_points(Points points, Levels tree, i64 voxel_count, u32* __restrict__ numbers) {
    for_each_point(points, [&](const Point& point) {
        const u32 number = point.kept ? tree.voxel_number(point.ijk) : u32(voxel_count);
        if (point.present) __stcs(numbers + point.row, number);
    });
}

// Atomics on one address run one at a time. So lanes in the same voxel add as one, and a voxel
// that a warp meets twice is counted in a register until another such voxel displaces it.
KERNEL count_points(Points points, Levels tree, u32* counts) {
    u32 held = NO_ENTRY, held_count = 0;
    for_each_point(points, [&](const Point& point) {
        const u32 number = point.kept ? tree.voxel_number(point.ijk) : NO_ENTRY;
        const u32 peers = __match_any_sync(ALL_LANES, number);
        if (!point.kept || bits_below(peers, lane_index())) return;
        if (number == held) {
            held_count += __popc(peers);
        } else if (__popc(peers) == 1) {
            atomicAdd(counts + number, 1u);
        } else {
            if (held_count) atomicAdd(counts + held, held_count);
            held = number, held_count = __popc(peers);
        }
    });
    if (held_count) atomicAdd(counts + held, held_count);
}
