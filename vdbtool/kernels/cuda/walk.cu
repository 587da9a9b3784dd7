// Read a grid of any type level by level: the masks of its nodes, and what is at their set bits.
//
// In: the offsets of nodes that are known to lie within the grid. A child's offset is held against
// its level's extent before it becomes one of those.
#include "accessor.cuh"

// Some slots of some nodes. A position is a node's number * its slots + a slot.
struct Slots {
    const i64* offsets;
    const int3* origins;
    const i64* positions;
    i64 count;
    Depth depth;
    i32 bits;  // of a slot's number along one axis

    __device__ i64 node(i64 i) const { return positions[i] >> 3 * bits; }
    __device__ u32 slot(i64 i) const { return bits_below(positions[i], 3 * bits); }
    __device__ Place place(const Tree& tree, i64 i) const {
        return {tree.start + offsets[node(i)], slot(i), depth};
    }
};

// A thread owns a word: that of the mask at byte `mask` of its node, less the one at `except`.
KERNEL gather_masks(const u8* grid, const i64* offsets, i64 count, i64 node_words, i64 mask,
                    i64 except, u64* words) {
    const i64 i = thread_index();
    if (i >= count) return;
    const u8* word = grid + offsets[i >> (__ffsll(node_words) - 1)] + 8 * (i & (node_words - 1));
    words[i] = load<u64>(word + mask) & ~(except ? load<u64>(word + except) : 0);
}

// A thread owns a slot, and a warp a word: the tiles that are active or not the background.
KERNEL mark_tiles(Tree tree, const i64* offsets, i64 depth, i64 slots, i64 child_mask, u32* words) {
    const Place place = {tree.start + offsets[thread_index() / slots], u32(thread_index() % slots),
                         Depth(depth)};
    bool stands_out = load_bit(place.node + NODE_TILE_MASK, place.slot);
    for (int byte = 0; byte < tree.scalar.bytes * tree.components; ++byte)
        stands_out |= tree.address(place)[byte] != tree.background[byte];
    const u32 word =
        __ballot_sync(ALL_LANES, stands_out && !load_bit(place.node + child_mask, place.slot));
    if (lane_index() == 0) words[thread_index() / WARP] = word;
}

// From here on, a thread for each slot.

KERNEL origins_at(Slots slots, int3* ijk) {
    const i64 i = thread_index();
    if (i >= slots.count) return;
    const int3 origin = slots.origins[slots.node(i)];
    ijk[i] = slots.depth == AT_LEAF    ? Leaf::slot_origin(origin, slots.slot(i))
             : slots.depth == AT_LOWER ? Lower::slot_origin(origin, slots.slot(i))
                                       : Upper::slot_origin(origin, slots.slot(i));
}

KERNEL children_at(Tree tree, Slots slots, i64* offsets, u64* fault) {
    const i64 i = thread_index();
    if (i >= slots.count) return;
    Place place = slots.place(tree, i);
    const u8* child =
        slots.depth == AT_UPPER ? tree.child<AT_UPPER>(place) : tree.child<AT_LOWER>(place);
    if (child) offsets[i] = child - tree.start;
    else report(fault, i);
}

KERNEL values_at(Tree tree, Slots slots, u8* values) {
    const i64 i = thread_index();
    if (i < slots.count) tree.store_value(slots.place(tree, i), values, i);
}

KERNEL points_at(Tree tree, Slots slots, u64* firsts, u64* counts) {
    const i64 i = thread_index();
    if (i < slots.count) tree.find_points(slots.place(tree, i), firsts[i], counts[i]);
}
