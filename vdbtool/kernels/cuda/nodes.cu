// Write the tree in NanoVDB's layout, from its ranked masks.
//
// In: a Topology (see masks.cuh), and a grid that is zero up to its leaves. Out: the whole tree.
// Lower and upper nodes are large and nearly all zeros, and nothing clears memory as fast as a
// memset, so each node only adds itself to its parent. Leaves are written whole, 16 bytes at a
// time. A node's box comes from its children's, so the kernels run from the leaves up.
#include "masks.cuh"
#include "transform.cuh"

// A TreePlan: the byte offset and the count of each level's nodes.
struct Plan {
    i64 root, uppers, lowers, leaves;
    i64 upper_count, lower_count, leaf_count;
    i64 leaf_bytes;

    __device__ i64 upper(i64 number) const { return uppers + number * UPPER_BYTES; }
    __device__ i64 lower(i64 number) const { return lowers + number * LOWER_BYTES; }
    __device__ i64 leaf(i64 number) const { return leaves + number * leaf_bytes; }
};

// Enter the node at byte `child` in a slot of the node at byte `parent`.
template <int CHILD_MASK, int TABLE>
__device__ inline void link(u8* grid, i64 parent, u32 slot, i64 child) {
    reinterpret_cast<i64*>(grid + parent + TABLE)[slot] = child - parent;
    atomicOr(reinterpret_cast<u32*>(grid + parent + CHILD_MASK) + slot / 32, 1u << slot % 32);
}

// ---- Leaves -------------------------------------------------------------------------------------

enum LeafKind { INDEX_LEAF, POINT_LEAF, FLOAT_LEAF };

__device__ inline int lowest(u32 bits) { return __ffs(bits) - 1; }
__device__ inline int extent(u32 bits) { return 31 - __clz(bits) - lowest(bits); }

// A thread owns a leaf's first 96 bytes: its box, its mask, and the two words after that.
KERNEL write_leaves(u8* grid, Plan plan, i64 kind, const u64* __restrict__ tile_keys,
                    const i64* __restrict__ lower_places, const i64* __restrict__ leaf_places,
                    const Word* __restrict__ leaf, const u32* __restrict__ starts) {
    const i64 number = thread_index();
    if (number >= plan.leaf_count) return;
    const u64 in_lower = leaf_places[number], in_upper = lower_places[in_lower / Lower::SLOTS];
    const int3 tile = root_origin(tile_keys[in_upper / Upper::SLOTS]);
    const int3 origin = Lower::slot_origin(Upper::slot_origin(tile, in_upper), in_lower);
    link<LOWER_CHILD_MASK, LOWER_TABLE>(grid, plan.lower(in_lower / Lower::SLOTS),
                                        in_lower % Lower::SLOTS, plan.leaf(number));

    // A mask is 8 planes of constant x. In a plane, a byte is a y and a bit of it a z.
    const uint4* pairs = reinterpret_cast<const uint4*>(leaf + number * Leaf::WORDS);
    u64 planes[8], flattened = 0, packed_counts = 0;
    u32 xs = 0, ys = 0, zs = 0, voxels = 0;
#pragma unroll
    for (int x = 0; x < 8; ++x) {
        const uint4 pair = pairs[x];
        planes[x] = u64(pair.z) << 32 | pair.x;
        flattened |= planes[x];
        xs |= (planes[x] != 0) << x;
        voxels += __popcll(planes[x]);
        if (x < 7) packed_counts |= u64(voxels) << 9 * x;
    }
#pragma unroll
    for (int y = 0; y < 8; ++y) {
        const u32 row = flattened >> 8 * y & 0xFF;
        ys |= (row != 0) << y;
        zs |= row;
    }

    u8* node = grid + plan.leaf(number);
    *reinterpret_cast<int4*>(node) =
        make_int4(origin.x + lowest(xs), origin.y + lowest(ys), origin.z + lowest(zs),
                  extent(xs) | extent(ys) << 8 | extent(zs) << 16 | NODE_HAS_BOX << 24);
#pragma unroll
    for (int x = 0; x < 8; x += 2)
        reinterpret_cast<ulonglong2*>(node + LEAF_MASK)[x / 2] = {planes[x], planes[x + 1]};

    const u32 first = leaf[number * Leaf::WORDS].rank;
    ulonglong2 tail = {0, 0};  // a float leaf's statistics, which are optional
    if (kind == INDEX_LEAF) tail = {u64(first) + 1, packed_counts};
    if (kind == POINT_LEAF) tail = {starts[first], starts[first + voxels] - starts[first]};
    *reinterpret_cast<ulonglong2*>(node + LEAF_FIRST) = tail;
}

// A thread owns the running totals of 8 slots. starts[v] is the first point of voxel v.
KERNEL write_point_totals(u8* grid, Plan plan, const Word* __restrict__ leaf,
                          const u32* __restrict__ starts) {
    const i64 number = thread_index() / (Leaf::SLOTS / 8);
    const int slot = thread_index() % (Leaf::SLOTS / 8) * 8;
    if (number >= plan.leaf_count) return;
    const Word word = leaf[number * Leaf::WORDS + slot / 32];
    const u32 base = starts[leaf[number * Leaf::WORDS].rank];
    u32 voxel = word.rank + __popc(bits_below(word.bits, slot % 32));
    u32 total = starts[voxel] - base, pairs[4] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        if (word.bits >> (slot % 32 + i) & 1) total = starts[++voxel] - base;
        pairs[i / 2] |= total << 16 * (i % 2);
    }
    *reinterpret_cast<uint4*>(grid + plan.leaf(number) + LEAF_VALUES + 2 * slot) =
        make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
}

// A thread owns the values of 4 slots.
KERNEL write_float_values(u8* grid, Plan plan, const Word* __restrict__ leaf,
                          const f32* __restrict__ values) {
    const i64 number = thread_index() / (Leaf::SLOTS / 4);
    const int slot = thread_index() % (Leaf::SLOTS / 4) * 4;
    if (number >= plan.leaf_count) return;
    const Word word = leaf[number * Leaf::WORDS + slot / 32];
    u32 voxel = word.rank + __popc(bits_below(word.bits, slot % 32));
    f32 out[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) out[i] = word.bits >> (slot % 32 + i) & 1 ? values[voxel++] : 0.f;
    *reinterpret_cast<float4*>(grid + plan.leaf(number) + LEAF_VALUES + 4 * slot) =
        make_float4(out[0], out[1], out[2], out[3]);
}

// ---- Lower nodes, upper nodes and the root ------------------------------------------------------

struct Box {
    i32 low[3] = {I32_MAX, I32_MAX, I32_MAX};
    i32 high[3] = {I32_MIN, I32_MIN, I32_MIN};
};

// The box around the nodes from `first` to `end`. Each team of `lanes` neighbouring lanes (a power
// of two) has a range of its own, and all of its lanes get the result.
template <bool LEAVES>
__device__ inline Box enclose(const u8* nodes, i64 node_bytes, u32 first, u32 end, int lanes) {
    Box box;
#pragma unroll 8
    for (u32 i = first + (threadIdx.x & (lanes - 1)); i < end; i += lanes) {
        const int4* node = reinterpret_cast<const int4*>(nodes + i * node_bytes);
        const int4 a = node[0], b = LEAVES ? a : node[1];
        const i32 least[3] = {a.x, a.y, a.z}, greatest[3] = {a.w, b.x, b.y};
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const i32 top = LEAVES ? least[axis] + (a.w >> 8 * axis & 0xFF) : greatest[axis];
            box.low[axis] = min(box.low[axis], least[axis]);
            box.high[axis] = max(box.high[axis], top);
        }
    }
    for (int step = lanes / 2; step; step /= 2)
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            box.low[axis] = min(box.low[axis], __shfl_xor_sync(ALL_LANES, box.low[axis], step));
            box.high[axis] = max(box.high[axis], __shfl_xor_sync(ALL_LANES, box.high[axis], step));
        }
    return box;
}

// The same from a whole block, for nodes above the leaves. Only thread 0 gets the result.
__device__ inline Box enclose_in_block(const u8* nodes, i64 node_bytes, u32 first, u32 end) {
    __shared__ i32 corners[WARPS][6];
    const u32 share = (end - first + WARPS - 1) / WARPS, begin = first + warp_index() * share;
    Box box = enclose<false>(nodes, node_bytes, begin, min(begin + share, end), WARP);
    i32* mine = corners[warp_index()];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis)
        if (lane_index() == 0) mine[axis] = box.low[axis], mine[axis + 3] = box.high[axis];
    __syncthreads();
    for (int warp = 1; warp < WARPS && threadIdx.x == 0; ++warp)
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            box.low[axis] = min(box.low[axis], corners[warp][axis]);
            box.high[axis] = max(box.high[axis], corners[warp][axis + 3]);
        }
    return box;
}

// The 32 bytes that start a node: its box, then a node's flags or the root's table size.
__device__ inline void write_box(u8* node, const Box& box, u32 next) {
    int4* out = reinterpret_cast<int4*>(node);
    out[0] = make_int4(box.low[0], box.low[1], box.low[2], box.high[0]);
    out[1] = make_int4(box.high[1], box.high[2], next, 0);
}

// The number of a node's first child; past the last node, the count of all children.
template <typename Node>
__device__ inline u32 first_child(const Word* words, i64 node, i64 node_count, i64 child_count) {
    return node < node_count ? words[node * Node::WORDS].rank : child_count;
}

// A team of `lanes` owns a lower node. In a sparse cloud most have a leaf or two, so teams are small.
KERNEL write_lowers(u8* grid, Plan plan, const Word* __restrict__ lower,
                    const i64* __restrict__ lower_places, i64 lanes) {
    const i64 number = thread_index() >> (__ffs(lanes) - 1);
    const u32 first = first_child<Lower>(lower, number, plan.lower_count, plan.leaf_count);
    const u32 end = first_child<Lower>(lower, number + 1, plan.lower_count, plan.leaf_count);
    const Box box = enclose<true>(grid + plan.leaves, plan.leaf_bytes, first, end, lanes);
    if (number >= plan.lower_count || threadIdx.x & (lanes - 1)) return;
    write_box(grid + plan.lower(number), box, NODE_HAS_BOX);
    const u64 place = lower_places[number];
    link<UPPER_CHILD_MASK, UPPER_TABLE>(grid, plan.upper(place / Upper::SLOTS), place % Upper::SLOTS,
                                        plan.lower(number));
}

// A block owns an upper node, and its entry in the root table.
KERNEL write_uppers(u8* grid, Plan plan, const Word* __restrict__ upper,
                    const u64* __restrict__ tile_keys) {
    const i64 number = blockIdx.x;
    const u32 first = first_child<Upper>(upper, number, plan.upper_count, plan.lower_count);
    const u32 end = first_child<Upper>(upper, number + 1, plan.upper_count, plan.lower_count);
    const Box box = enclose_in_block(grid + plan.lowers, LOWER_BYTES, first, end);
    if (threadIdx.x) return;
    write_box(grid + plan.upper(number), box, NODE_HAS_BOX);
    u8* entry = grid + plan.uppers - (plan.upper_count - number) * ENTRY_BYTES;
    *reinterpret_cast<ulonglong2*>(entry) = {tile_keys[number], u64(plan.upper(number) - plan.root)};
}

struct Header {
    uint4 bytes[HEADER_BYTES / 16];
};

// One block owns the root and the header, which it completes with the world box.
KERNEL write_root(u8* grid, Plan plan, Lattice lattice, const __grid_constant__ Header header) {
    if (threadIdx.x < HEADER_BYTES / 16)
        reinterpret_cast<uint4*>(grid)[threadIdx.x] = header.bytes[threadIdx.x];
    const Box box = enclose_in_block(grid + plan.uppers, UPPER_BYTES, 0, plan.upper_count);
    if (threadIdx.x) return;  // the barrier in there has put the header first
    write_box(grid + plan.root, box, plan.upper_count);
    constexpr f64 HUGEST = 1.7976931348623157e308;
    f64* world = reinterpret_cast<f64*>(grid + HEADER_WORLD_BOX);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        world[axis] = plan.upper_count ? lattice.to_world(box.low[axis], axis) : HUGEST;
        world[axis + 3] = plan.upper_count ? lattice.to_world(box.high[axis] + 1.0, axis) : -HUGEST;
    }
}
