// Random access to a NanoVDB grid of any type. gpu/accessor.py makes the `Tree` argument.
//
//     Accessor<CACHE_ALL> accessor(tree);           one for each thread
//     const Place place = accessor.find(ijk);       where the descent ended
//     tree.is_active(place), tree.number(place)     what is there, read only when asked for
//
// Every voxel of the aligned cube `place.span()` wide has the same value and state, so a ray may
// cross it in one step. The host has checked the root table and the extent of each level, and a
// child's offset is followed only into that extent: on a damaged grid a descent ends as DAMAGED,
// which reads as the background, and nothing outside the buffer is touched.
#pragma once
#include "layout.cuh"

// These three are `Depth` and `Cache` in grid/access.py, and `LeafKind` in gpu/accessor.py.
enum Depth : i32 { AT_LEAF, AT_LOWER, AT_UPPER, AT_ROOT, AT_BACKGROUND, DAMAGED };
enum Cache : i32 { CACHE_NONE, CACHE_LEAF, CACHE_LOWER, CACHE_ALL };
enum LeafKind : i32 { PLAIN, BITS, QUANTIZED, DENSE_INDEX, INDEX, POINTS };

// What most slots that are visited hold. A child's offset is loaded at once, to save a wait. Where
// tiles are the rule the mask goes first: it is a 64th of the table's size, and stays in the cache.
enum Expect { EXPECT_CHILD, EXPECT_TILE };

// A scalar type that is known only at run time: NumPy's kind and size in bytes.
struct Scalar {
    i32 kind;
    i32 bytes;
};

template <typename T>
__device__ inline T load(const u8* at, u32 index = 0) {
    return __ldg(reinterpret_cast<const T*>(at) + index);
}

__device__ inline bool load_bit(const u8* mask, u32 n) {
    return load<u32>(mask, n / 32) >> n % 32 & 1;
}

__device__ inline f64 half_to_double(u32 bits) {
    const u32 sign = bits >> 15 << 31, rest = (bits & 0x7FFF) << 13;
    if ((bits & 0x7C00) == 0x7C00) return __uint_as_float(sign | 0x7F800000 | rest);
    return __uint_as_float(sign | rest) * 0x1p112;  // from one exponent bias to the other
}

// Item `index` of an array of scalars.
__device__ inline f64 load_number(const u8* array, i64 index, Scalar type) {
    const u8* at = array + index * type.bytes;
    if (type.kind == 'f') {
        if (type.bytes == 2) return half_to_double(load<u16>(at));
        return type.bytes == 4 ? load<f32>(at) : load<f64>(at);
    }
    if (type.kind == 'b') return load<u8>(at) != 0;
    const bool is_signed = type.kind == 'i';
    switch (type.bytes) {
        case 1: return is_signed ? f64(load<i8>(at)) : f64(load<u8>(at));
        case 2: return is_signed ? f64(load<i16>(at)) : f64(load<u16>(at));
        case 4: return is_signed ? f64(load<i32>(at)) : f64(load<u32>(at));
        default: return is_signed ? f64(load<i64>(at)) : f64(load<u64>(at));
    }
}

// Copies `bytes` in the widest steps that a scalar of `scalar_bytes` is sure to be aligned for.
__device__ inline void copy_value(u8* to, const u8* from, int bytes, int scalar_bytes) {
    if (scalar_bytes >= 4) {
        for (int word = 0; word < bytes / 4; ++word)
            reinterpret_cast<u32*>(to)[word] = load<u32>(from, word);
    } else {
        for (int byte = 0; byte < bytes; ++byte) to[byte] = load<u8>(from, byte);
    }
}

// A slot of a node. At the root, `node` is the table entry.
struct Place {
    const u8* node;
    u32 slot;
    Depth depth;

    __device__ int shift() const {
        return depth == AT_LEAF ? 0 : depth == AT_LOWER ? 3 : depth == AT_UPPER ? 7 : TILE_SHIFT;
    }
    __device__ int span() const { return 1 << shift(); }
};

// An index leaf numbers its active voxels in slot order. Each x has one 64-bit word of the mask.
struct IndexLeaf {
    const u8* leaf;
    ulonglong2 first_and_counts;  // the counts: 7 fields of 9 bits, the set bits in words 0..j

    __device__ explicit IndexLeaf(const u8* at)
        : leaf(at), first_and_counts(load<ulonglong2>(at + LEAF_FIRST)) {}

    __device__ u64 word(u32 x) const { return load<u64>(leaf + LEAF_MASK, x); }
    __device__ u64 first() const { return first_and_counts.x; }
    __device__ u32 before_word(u32 x) const {
        return x ? first_and_counts.y >> 9 * (x - 1) & 511 : 0;
    }

    __device__ u64 index(u32 slot) const {
        const u64 bits = word(slot / 64), bit = 1ull << slot % 64;
        const u64 number = first() + (before_word(slot / 64) + __popcll(bits & (bit - 1)));
        return bits & bit ? number : 0;
    }
};

// The root table as a hash table with linear probing, so that a lookup costs the same with four
// tiles or thousands. It is at most a quarter full and ends with an empty slot: no wrapping.
struct RootHash {
    static constexpr u64 EMPTY = ~0ull;
    static constexpr u64 MULTIPLIER = 0x9E3779B97F4A7C15;

    const ulonglong2* slots;  // key, target
    i64 shift;

    // An upper node's offset, minus that of a constant tile's entry, or 0.
    __device__ i64 find(u64 key) const {
        const u64 once = key * MULTIPLIER;  // a single product would cluster a flat survey's tiles
        for (const ulonglong2* at = slots + ((once ^ once >> 32) * MULTIPLIER >> shift);; ++at) {
            const ulonglong2 slot = __ldg(at);
            if (slot.x == key) return slot.y;
            if (slot.x == EMPTY) return 0;
        }
    }
};

// The addresses at which a level's nodes may start: `first`, and less than `bytes` beyond it.
struct Extent {
    const u8* first;
    u64 bytes;

    __device__ bool holds(u64 address) const {
        return address - reinterpret_cast<u64>(first) < bytes && address % 32 == 0;
    }
};

struct Tree {
    const u8* start;
    const u8* end;
    const u8* background;
    RootHash root;
    Extent lowers, leaves;
    Scalar scalar;  // of a decoded value
    i32 components;
    LeafKind leaf_kind;
    i32 code_bits;  // QUANTIZED: 0 if each leaf gives its own
    i32 entry_value, upper_table, lower_table, leaf_values, slot_bytes;
    i32 empty_tiles;  // every tile is inactive and holds 0, so the masks need not be read

    __device__ bool is_active(Place place) const {
        if (place.depth == AT_LEAF) return load_bit(place.node + LEAF_MASK, place.slot);
        if (empty_tiles || place.depth > AT_ROOT) return false;
        if (place.depth == AT_ROOT) return load<u32>(place.node + ENTRY_ACTIVE);
        return load_bit(place.node + NODE_TILE_MASK, place.slot);
    }

    // Where the value is kept. A leaf's voxel has such a place only if the leaf is PLAIN.
    __device__ const u8* address(Place place) const {
        switch (place.depth) {
            case AT_LEAF: return place.node + leaf_values + place.slot * scalar.bytes * components;
            case AT_LOWER: return place.node + lower_table + place.slot * slot_bytes;
            case AT_UPPER: return place.node + upper_table + place.slot * slot_bytes;
            case AT_ROOT: return place.node + entry_value;
            default: return background;
        }
    }

    // DENSE_INDEX and INDEX: a row of the channels, not yet checked. POINTS: how many there are.
    __device__ u64 integer(Place place) const {
        if (place.depth != AT_LEAF) return load<u64>(address(place));
        if (leaf_kind == INDEX) return IndexLeaf(place.node).index(place.slot);
        if (leaf_kind == DENSE_INDEX) return load<u64>(place.node + LEAF_FIRST) + place.slot;
        const u32 through = points_before(place.node, place.slot + 1);
        return u16(through - points_before(place.node, place.slot));
    }

    // The rows of a leaf voxel's points, not yet checked. The older point grid is PLAIN, of u32.
    __device__ void find_points(Place voxel, u64& first, u64& count) const {
        if (leaf_kind == POINTS) {
            first = load<u64>(voxel.node + LEAF_FIRST) + points_before(voxel.node, voxel.slot);
            count = integer(voxel);
            return;
        }
        const u32 before = voxel.slot ? load<u32>(voxel.node + LEAF_VALUES, voxel.slot - 1) : 0;
        first = u64(load<u32>(voxel.node + LEAF_FIRST)) + before;
        count = load<u32>(voxel.node + LEAF_VALUES, voxel.slot) - before;
    }

    // BITS: the value of a Mask or Bool grid.
    __device__ bool bit(Place place) const {
        if (place.depth != AT_LEAF) return load<u8>(address(place));
        return load_bit(place.node + leaf_values, place.slot);
    }

    // QUANTIZED: the decoded value. No code crosses a 32-bit word.
    __device__ f32 dequantized(Place place) const {
        if (place.depth != AT_LEAF) return load<f32>(address(place));
        const u32 bits = leaf_code_bits(place.node), position = place.slot * bits;
        const u32 word = load<u32>(place.node + LEAF_VALUES, position / 32);
        const f32 code = bits_below(word >> position % 32, bits);
        return code * load<f32>(place.node + LEAF_STEP) + load<f32>(place.node + LEAF_BASE);
    }

    // One component of the value of any type of grid.
    __device__ f64 number(Place place, int component = 0) const {
        if (leaf_kind == PLAIN) return load_number(address(place), component, scalar);
        if (leaf_kind == BITS) return bit(place);
        return leaf_kind == QUANTIZED ? f64(dequantized(place)) : f64(integer(place));
    }

    // Set a row of `values` to the decoded value, in its own type.
    __device__ void store_value(Place place, u8* values, i64 row) const {
        const int bytes = scalar.bytes * components;
        if (leaf_kind == PLAIN)
            copy_value(values + row * bytes, address(place), bytes, scalar.bytes);
        else if (leaf_kind == BITS) values[row] = bit(place);
        else if (leaf_kind == QUANTIZED) reinterpret_cast<f32*>(values)[row] = dequantized(place);
        else reinterpret_cast<u64*>(values)[row] = integer(place);
    }

    // One step down from a slot of an upper or lower node. Without a child there, `place` stays
    // as it is, or becomes DAMAGED, and the result is null.
    template <Depth DEPTH, Expect EXPECT = EXPECT_CHILD>
    __device__ const u8* child(Place& place) const {
        constexpr bool IS_UPPER = DEPTH == AT_UPPER;
        const u8* mask = place.node + (IS_UPPER ? UPPER_CHILD_MASK : LOWER_CHILD_MASK);
        const u8* table = place.node + (IS_UPPER ? upper_table : lower_table);
        if (EXPECT == EXPECT_TILE && !load_bit(mask, place.slot)) return nullptr;
        const u64 offset = load<u64>(table + place.slot * slot_bytes);
        if (EXPECT == EXPECT_CHILD && (empty_tiles ? offset == 0 : !load_bit(mask, place.slot)))
            return nullptr;
        const u64 address = reinterpret_cast<u64>(place.node) + offset;
        const u8* node = reinterpret_cast<const u8*>(address);
        if ((IS_UPPER ? lowers : leaves).holds(address) && (IS_UPPER || codes_fit(node)))
            return node;
        place.depth = DAMAGED;
        return nullptr;
    }

  private:
    __device__ static u32 points_before(const u8* leaf, u32 slot) {
        return slot ? load<u16>(leaf + LEAF_VALUES, slot - 1) : 0;
    }

    __device__ u32 leaf_code_bits(const u8* leaf) const {
        return code_bits ? code_bits : 1u << (load<u8>(leaf + LEAF_FLAGS) >> 5);
    }

    __device__ bool codes_fit(const u8* leaf) const {
        if (leaf_kind != QUANTIZED || code_bits) return true;
        const u32 bits = leaf_code_bits(leaf);
        return bits <= 16 && end - leaf >= LEAF_VALUES + bits * Leaf::SLOTS / 8;
    }
};

// Remembers the last node that it passed through at the CACHED lowest levels, and begins at the
// lowest of them that holds the voxel. Without FALL_THROUGH, a leaf miss begins at the root.
template <int CACHED, bool FALL_THROUGH = true, Expect EXPECT = EXPECT_CHILD>
class Accessor {
  public:
    Depth start = AT_ROOT;  // where the last descent began

    __device__ explicit Accessor(const Tree& tree) : tree_(tree) {}

    // The stages are in a row, not nested, so that a warp's lanes meet again at each level.
    __device__ Place find(int3 ijk) {
        Place place;
        const u8* node = begin(ijk);
        if (start == AT_ROOT) {
            const i64 target = tree_.root.find(root_key(ijk));
            if (target <= 0) return {tree_.start - target, 0, target ? AT_ROOT : AT_BACKGROUND};
            node = tree_.start + target;
            if (CACHED > AT_UPPER) upper_ = {node, ijk};
        }
        if (start >= AT_UPPER) {
            place = {node, Upper::slot(ijk), AT_UPPER};
            if (!(node = tree_.child<AT_UPPER, EXPECT>(place))) return place;
            if (CACHED > AT_LOWER) lower_ = {node, ijk};
        }
        if (start >= AT_LOWER) {
            place = {node, Lower::slot(ijk), AT_LOWER};
            if (!(node = tree_.child<AT_LOWER, EXPECT>(place))) return place;
            if (CACHED > AT_LEAF) leaf_ = {node, ijk};
        }
        return {node, Leaf::slot(ijk), AT_LEAF};
    }

  private:
    template <typename L>
    struct Remembered {
        const u8* node = nullptr;
        int3 voxel = {0, 0, 0};  // any one that the node holds

        __device__ bool holds(int3 ijk) const { return node && apart(voxel, ijk) < L::SPAN; }
    };

    __device__ const u8* begin(int3 ijk) {
        constexpr int TRIED = FALL_THROUGH || CACHED == CACHE_NONE ? CACHED : CACHE_LEAF;
        start = TRIED > AT_LEAF && leaf_.holds(ijk)     ? AT_LEAF
                : TRIED > AT_LOWER && lower_.holds(ijk) ? AT_LOWER
                : TRIED > AT_UPPER && upper_.holds(ijk) ? AT_UPPER
                                                        : AT_ROOT;
        return start == AT_LEAF ? leaf_.node : start == AT_LOWER ? lower_.node : upper_.node;
    }

    const Tree& tree_;
    Remembered<Leaf> leaf_;
    Remembered<Lower> lower_;
    Remembered<Upper> upper_;
};

// Keeps the least row that a launch could not answer. It starts with every bit set.
__device__ inline void report(u64* fault, i64 row) { atomicMin(fault, u64(row)); }
