// Write the tree in NanoVDB's layout, from its ranked masks.
//
// In: a Topology (see masks.cuh) and an uninitialized grid. Out: every byte of every node, written
// once, zeros included, 16 bytes at a time. A node's box comes from its children's, so the
// kernels run from the leaves up. Sparse clouds spend nearly all their time in write_lowers,
// which is bound by the speed of writing memory.
#include "masks.cuh"
#include "transform.cuh"

constexpr int PART_SLOTS = Lower::SLOTS;  // a block writes this much of a node's table

// ---- Leaves -------------------------------------------------------------------------------------

enum LeafKind { INDEX_LEAF, POINT_LEAF, FLOAT_LEAF };

__device__ inline int lowest(u32 bits) { return __ffs(bits) - 1; }
__device__ inline int extent(u32 bits) { return 31 - __clz(bits) - lowest(bits); }

// A thread owns a leaf's first 96 bytes: its box, its mask, and the two words after that.
KERNEL write_leaves(u8* leaves, i64 leaf_bytes, i64 kind, const u64* __restrict__ tile_keys,
                    const Word* __restrict__ upper, i64 upper_count,
                    const Word* __restrict__ lower, i64 lower_count,
                    const Word* __restrict__ leaf, i64 leaf_count, const u32* __restrict__ starts) {
    const i64 number = thread_index();
    if (number >= leaf_count) return;
    const Place in_lower = child_place<Lower>(lower, lower_count, number);
    const Place in_upper = child_place<Upper>(upper, upper_count, in_lower.node);
    const int3 origin = Lower::slot_origin(
        Upper::slot_origin(root_origin(tile_keys[in_upper.node]), in_upper.slot), in_lower.slot);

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

    u8* node = leaves + number * leaf_bytes;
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
KERNEL write_point_totals(u8* leaves, i64 leaf_bytes, const Word* __restrict__ leaf,
                          i64 leaf_count, const u32* __restrict__ starts) {
    const i64 number = thread_index() / (Leaf::SLOTS / 8);
    const int slot = thread_index() % (Leaf::SLOTS / 8) * 8;
    if (number >= leaf_count) return;
    const Word word = leaf[number * Leaf::WORDS + slot / 32];
    const u32 base = starts[leaf[number * Leaf::WORDS].rank];
    u32 voxel = word.rank + __popc(bits_below(word.bits, slot % 32));
    u32 total = starts[voxel] - base, pairs[4] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        if (word.bits >> (slot % 32 + i) & 1) total = starts[++voxel] - base;
        pairs[i / 2] |= total << 16 * (i % 2);
    }
    *reinterpret_cast<uint4*>(leaves + number * leaf_bytes + LEAF_VALUES + 2 * slot) =
        make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
}

// A thread owns the values of 4 slots.
KERNEL write_float_values(u8* leaves, i64 leaf_bytes, const Word* __restrict__ leaf,
                          i64 leaf_count, const f32* __restrict__ values) {
    const i64 number = thread_index() / (Leaf::SLOTS / 4);
    const int slot = thread_index() % (Leaf::SLOTS / 4) * 4;
    if (number >= leaf_count) return;
    const Word word = leaf[number * Leaf::WORDS + slot / 32];
    u32 voxel = word.rank + __popc(bits_below(word.bits, slot % 32));
    f32 out[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) out[i] = word.bits >> (slot % 32 + i) & 1 ? values[voxel++] : 0.f;
    *reinterpret_cast<float4*>(leaves + number * leaf_bytes + LEAF_VALUES + 4 * slot) =
        make_float4(out[0], out[1], out[2], out[3]);
}

// ---- Lower nodes, upper nodes and the root ------------------------------------------------------

struct Box {
    i32 low[3] = {I32_MAX, I32_MAX, I32_MAX};
    i32 high[3] = {I32_MIN, I32_MIN, I32_MIN};
};

// The box around `count` consecutive nodes, from a whole block. Every thread gets the result.
template <bool LEAVES>
__device__ inline Box enclose(const u8* nodes, i64 node_bytes, u32 count) {
    __shared__ i32 low[3], high[3];
    if (threadIdx.x < 3) low[threadIdx.x] = I32_MAX, high[threadIdx.x] = I32_MIN;
    __syncthreads();
    Box box;
    if (warp_index() * WARP < count) {
        for (u32 i = threadIdx.x; i < count; i += BLOCK) {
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
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const i32 least = warp_min(box.low[axis]), greatest = warp_max(box.high[axis]);
            if (lane_index() == 0) atomicMin(low + axis, least), atomicMax(high + axis, greatest);
        }
    }
    __syncthreads();
    return {{low[0], low[1], low[2]}, {high[0], high[1], high[2]}};
}

// The 32 bytes that start a node: its box, then a node's flags or the root's table size.
__device__ inline void write_box(u8* node, const Box& box, u32 next) {
    int4* out = reinterpret_cast<int4*>(node);
    out[0] = make_int4(box.low[0], box.low[1], box.low[2], box.high[0]);
    out[1] = make_int4(box.high[1], box.high[2], next, 0);
}

// A block owns PART_SLOTS slots of one node's table. The first part also owns what precedes it.
template <typename Node, int CHILD_MASK, int TABLE, bool ABOVE_LEAVES>
__device__ inline void write_internal(u8* nodes, const Word* __restrict__ words,
                                      const u8* children, i64 child_bytes) {
    constexpr int PARTS = Node::SLOTS / PART_SLOTS, ROUNDS = PART_SLOTS / 2 / BLOCK;
    const i64 number = blockIdx.x / PARTS;
    const int part = blockIdx.x % PARTS, first_pair = part * PART_SLOTS / 2 + threadIdx.x;
    const Word* mask = words + number * Node::WORDS;
    u8* node = nodes + number * (TABLE + 8 * Node::SLOTS);

    Word held[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) held[round] = mask[first_pair / 16 + round * 16];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const int bit = threadIdx.x % 16 * 2;
        const u32 two = held[round].bits >> bit;
        const u32 child = held[round].rank + __popc(bits_below(held[round].bits, bit));
        const i64 offset = children + child * child_bytes - node;
        reinterpret_cast<longlong2*>(node + TABLE)[first_pair + round * BLOCK] = {
            two & 1 ? offset : 0, two & 2 ? offset + (two & 1) * child_bytes : 0};
    }
    if (part) return;

    for (int byte = NODE_TILE_MASK + 16 * threadIdx.x; byte < TABLE; byte += 16 * BLOCK) {
        uint4 bits = {};  // no active tiles, and no statistics
        if (byte >= CHILD_MASK && byte < CHILD_MASK + 4 * Node::WORDS) {
            const Word* four = mask + (byte - CHILD_MASK) / 4;
            bits = make_uint4(four[0].bits, four[1].bits, four[2].bits, four[3].bits);
        }
        *reinterpret_cast<uint4*>(node + byte) = bits;
    }
    const u32 first = mask[0].rank, count = children_end<Node>(words, number) - first;
    const Box box = enclose<ABOVE_LEAVES>(children + first * child_bytes, child_bytes, count);
    if (threadIdx.x == 0) write_box(node, box, NODE_HAS_BOX);
}

KERNEL write_lowers(u8* grid, i64 lowers, const Word* lower, i64 leaves, i64 leaf_bytes) {
    write_internal<Lower, LOWER_CHILD_MASK, LOWER_TABLE, true>(grid + lowers, lower, grid + leaves,
                                                               leaf_bytes);
}

KERNEL write_uppers(u8* grid, i64 uppers, const Word* upper, i64 lowers) {
    write_internal<Upper, UPPER_CHILD_MASK, UPPER_TABLE, false>(grid + uppers, upper, grid + lowers,
                                                                LOWER_BYTES);
}

// One block owns the root, its table, and the world box in the header, which is already in place.
KERNEL write_root(u8* grid, i64 root, i64 uppers, const u64* __restrict__ tile_keys,
                  i64 upper_count, Lattice lattice) {
    const i64 table = uppers - upper_count * ENTRY_BYTES;
    for (i64 tile = threadIdx.x; tile < upper_count; tile += BLOCK) {
        ulonglong2* entry = reinterpret_cast<ulonglong2*>(grid + table + tile * ENTRY_BYTES);
        entry[0] = {tile_keys[tile], u64(uppers + tile * UPPER_BYTES - root)};
        entry[1] = {0, 0};
    }
    for (i64 byte = root + 32 + threadIdx.x; byte < table; byte += BLOCK) grid[byte] = 0;

    const Box box = enclose<false>(grid + uppers, UPPER_BYTES, upper_count);
    if (threadIdx.x) return;
    write_box(grid + root, box, upper_count);
    constexpr f64 HUGEST = 1.7976931348623157e308;
    f64* world = reinterpret_cast<f64*>(grid + HEADER_WORLD_BOX);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        world[axis] = upper_count ? lattice.to_world(box.low[axis], axis) : HUGEST;
        world[axis + 3] = upper_count ? lattice.to_world(box.high[axis] + 1.0, axis) : -HUGEST;
    }
}
