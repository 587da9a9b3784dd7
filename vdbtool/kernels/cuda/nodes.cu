// The one writer of NanoVDB's nodes, for every type of value that is not quantized.
//
// In: the origins of each level's nodes and tiles, in order, and a grid that is zero up to its
// leaves. Lower and upper nodes are large and nearly all zeros, and nothing clears memory as fast
// as a memset, so only their children and tiles are entered. Leaves are written whole. Each level
// hands the boxes and ranges of its nodes to the next, so they are written from the leaves up.
//
// variants: VALUE=u64|f32|f64|u8|i16|u16|i32|u32|i64|f32|f64|u8 WIDTH=1|1|1|1|1|1|1|1|1|3|4|4
#include "keys.cuh"
#include "leaf_writer.cuh"
#include "order.cuh"

struct Value {
    VALUE components[WIDTH];
};

// The size of a node of one level and the byte offsets in it, or 0 for a field that it lacks.
struct Format {
    i64 bytes;
    i64 values;  // a leaf's, or the table of a node or of the root
    i64 stride;  // from one slot or entry of a table to the next
    i64 least;   // the greatest value follows it
    __align__(8) u8 background[32];

    __device__ i64 slot(i64 number) const { return values + number * stride; }
    __device__ Value empty() const { return *reinterpret_cast<const Value*>(background); }
};

// The box and the range of a node's active voxels. A thread gathers its share, and `join`s it.
struct Summary {
    i32 low[3] = {I32_MAX, I32_MAX, I32_MAX};
    i32 high[3] = {I32_MIN, I32_MIN, I32_MIN};
    Range<VALUE> range;

    __device__ void add(const Summary& other) {
        for (int axis = 0; axis < 3; ++axis) {
            low[axis] = min(low[axis], other.low[axis]);
            high[axis] = max(high[axis], other.high[axis]);
        }
        range.least = min(range.least, other.range.least);
        range.greatest = max(range.greatest, other.range.greatest);
    }

    // The first of each team of `lanes` threads, a power of two or the block, gets the team's.
    __device__ void join(int lanes) {
#pragma unroll 1  // here and below, a short first compile is worth more than a nanosecond
        for (int step = min(lanes, WARP) / 2; step; step /= 2) add(shuffled(*this, step));
        if (lanes <= WARP) return;
        __shared__ __align__(8) u8 shared[WARPS][sizeof(Summary)];
        if (lane_index() == 0) at<Summary>(shared[warp_index()], 0) = *this;
        __syncthreads();
#pragma unroll 1
        for (int warp = 1; warp < WARPS; ++warp) add(at<Summary>(shared[warp], 0));
        __syncthreads();  // the next call writes there again
    }
};

// State a range in its node, and in `out` for the level above. For an empty one the node has the
// background, and `out` the type's top and bottom: infinities, or an integer's limits.
__device__ inline void write_range(u8* node, const Format& format, Range<VALUE> range, VALUE* out) {
    const VALUE background = format.empty().components[0];
    const VALUE top = IS_FLOAT<VALUE> ? VALUE(__int_as_float(255 << 23)) : Keys<VALUE>::value(-1);
    const VALUE bottom = Keys<VALUE>::value(~Keys<VALUE>::of(top));
    const VALUE least = Keys<VALUE>::value(range.least), most = Keys<VALUE>::value(range.greatest);
    at<VALUE>(node, format.least) = range.is_empty() ? background : least;
    at<VALUE>(node, format.least + sizeof(VALUE)) = range.is_empty() ? background : most;
    if (out) out[0] = range.is_empty() ? top : least, out[1] = range.is_empty() ? bottom : most;
}

// ---- Leaves -------------------------------------------------------------------------------------

KERNEL write_leaves(const __grid_constant__ LeafJob job) { write_leaf(job, thread_index() / 8); }

// A warp owns a leaf, and a lane every 32nd slot. With `starts`, `values` has a row for each
// active voxel; otherwise a leaf's 512 lie `stride` bytes after the last one's. A point leaf
// repeats its last value at byte `last`. With `as_bits`, a value takes one bit.
KERNEL write_values(u8* leaves, i64 count, const __grid_constant__ Format format,
                    const u32* __restrict__ masks, const u8* __restrict__ values, const i64* starts,
                    i64 stride, i64 last, i64 as_bits, VALUE* ranges) {
    const i64 number = thread_index() / WARP;
    if (number >= count) return;
    u8* leaf = leaves + number * format.bytes;
    const Value* rows = reinterpret_cast<const Value*>(values + number * stride);
    rows += starts ? starts[number] : 0;
    Range<VALUE> range;
#pragma unroll 4
    for (int word = 0; word < Leaf::WORDS; ++word) {
        const u32 bits = masks[number * Leaf::WORDS + word], slot = WARP * word + lane_index();
        const bool active = bits >> lane_index() & 1;
        Value value = format.empty();
        if (active || !starts) value = rows[starts ? __popc(bits_below(bits, lane_index())) : slot];
        rows += starts ? __popc(bits) : 0;
        if (active) range.add(value.components[0]);
        if (as_bits) {
            const u32 packed = __ballot_sync(ALL_LANES, value.components[0] != 0);
            if (lane_index() == 0) at<u32>(leaf, format.values + 4 * word) = packed;
        } else {
            at<Value>(leaf, format.values + slot * sizeof(Value)) = value;
        }
        if (last && slot == Leaf::SLOTS - 1) at<Value>(leaf, last) = value;
    }
    if (!ranges) return;
    range = {warp_min(range.least), warp_max(range.greatest)};
    if (lane_index() == 0) write_range(leaf, format, range, ranges + 2 * number);
}

// ---- Lower nodes, upper nodes and the root ------------------------------------------------------

struct Tiles {
    const int3* origins;
    const bool* active;
    const Value* values;
    i64 count;

    __device__ Summary summary(i64 i, int span) const {
        if (!active[i]) return {};
        const int3 o = origins[i];
        Summary tile = {{o.x, o.y, o.z}, {o.x | (span - 1), o.y | (span - 1), o.z | (span - 1)}};
        tile.range.add(values[i].components[0]);
        return tile;
    }
};

// The nodes of one level, and the tiles in them. `boxes` and `ranges` are for the level above.
struct Nodes {
    i64 start;  // bytes into the grid
    i64 count;
    const int3* origins;
    int2* boxes;
    VALUE* ranges;
    Tiles tiles;

    __device__ Summary summary(i64 i) const {
        const int2 a = boxes[3 * i], b = boxes[3 * i + 1], c = boxes[3 * i + 2];
        Summary node = {{a.x, a.y, b.x}, {b.y, c.x, c.y}};
        using K = Keys<VALUE>;
        if (ranges) node.range = {K::of(ranges[2 * i]), K::of(ranges[2 * i + 1])};
        return node;
    }
};

struct Formats {
    Format leaf, lower, upper, root;
    i64 entry_value;  // the offset of a tile's value in an entry of the root
    i64 has_ranges;
};

// A thread owns a slot. Only a background that is not zero needs this.
KERNEL fill_tables(u8* nodes, const __grid_constant__ Format format, i64 slots) {
    const i64 node = thread_index() / slots, slot = thread_index() % slots;
    at<Value>(nodes, node * format.bytes + format.slot(slot)) = format.empty();
}

// A team of `lanes` threads owns a node, and finds its children and its tiles by binary search.
template <typename Node, typename Child>
__device__ inline void write_level(u8* grid, const Nodes& nodes, const Format& format,
                                   const Nodes& children, i64 child_bytes, int lanes) {
    const int lane = threadIdx.x & (lanes - 1), teams = BLOCK / lanes;
    const Tiles& tiles = nodes.tiles;
    for (i64 first = i64(blockIdx.x) * teams; first < nodes.count; first += gridDim.x * teams) {
        const i64 number = first + threadIdx.x / lanes;
        const i64 offset = nodes.start + number * format.bytes;
        const bool exists = number < nodes.count;
        const int3 origin = nodes.origins[exists ? number : first];
        u8* node = grid + offset;
        u32* child_mask = &at<u32>(node, NODE_TILE_MASK) + Node::WORDS;
        Summary summary;
        i64 i = exists ? count_preceding(children.origins, children.count, origin) + lane : -1;
        for (; i >= 0 && i < children.count; i += lanes) {
            const int3 ijk = children.origins[i];
            const Summary child = children.summary(i);
            if (apart(origin, ijk) >= Node::SPAN) break;
            summary.add(child);
            const u32 slot = Node::slot(ijk);
            at<i64>(node, format.slot(slot)) = children.start + i * child_bytes - offset;
            post_or(child_mask + slot / 32, 1u << slot % 32);
        }
        i = exists ? count_preceding(tiles.origins, tiles.count, origin) + lane : -1;
        for (; i >= 0 && i < tiles.count; i += lanes) {
            if (apart(origin, tiles.origins[i]) >= Node::SPAN) break;
            const u32 slot = Node::slot(tiles.origins[i]);
            summary.add(tiles.summary(i, Child::SPAN));
            at<Value>(node, format.slot(slot)) = tiles.values[i];
            post_or(&at<u32>(node, NODE_TILE_MASK) + slot / 32, u32(tiles.active[i]) << slot % 32);
        }
        summary.join(lanes);
        if (!exists || lane) continue;
        const i32 *low = summary.low, *high = summary.high;
        int2* box = nodes.boxes + 3 * number;
        box[0] = {low[0], low[1]}, box[1] = {low[2], high[0]}, box[2] = {high[1], high[2]};
        const bool used = low[0] <= high[0];  // other readers take a node's origin from its box
        at<int4>(node, 0) = used ? make_int4(low[0], low[1], low[2], high[0])
                                 : make_int4(origin.x, origin.y, origin.z, origin.x);
        at<int4>(node, 16) = used ? make_int4(high[1], high[2], NODE_HAS_BOX, 0)
                                  : make_int4(origin.y, origin.z, 0, 0);
        if (nodes.ranges) write_range(node, format, summary.range, nodes.ranges + 2 * number);
    }
}

// The header and the largest root.
struct Head {
    u64 words[(HEADER_BYTES + 160) / 8];
};

// One block owns the header, the root and its table, in which nodes and tiles are in one order.
__device__ inline void write_root(u8* grid, const Head& head, const Formats& formats,
                                  const Nodes& uppers, const Tiles& tiles) {
    const Format& format = formats.root;
    if (threadIdx.x < (HEADER_BYTES + format.bytes) / 8)
        at<u64>(grid, 8 * threadIdx.x) = head.words[threadIdx.x];
    u8* root = grid + HEADER_BYTES;
    Summary summary;
#pragma unroll 1
    for (i64 i = threadIdx.x; i < uppers.count; i += BLOCK) {
        const i64 place = i + count_preceding(tiles.origins, tiles.count, uppers.origins[i]);
        const u64 child = uppers.start - HEADER_BYTES + i * formats.upper.bytes;
        at<ulonglong2>(root, format.slot(place)) = {root_key(uppers.origins[i]), child};
        summary.add(uppers.summary(i));
    }
#pragma unroll 1
    for (i64 i = threadIdx.x; i < tiles.count; i += BLOCK) {
        const i64 place = i + count_preceding(uppers.origins, uppers.count, tiles.origins[i]);
        u8* entry = root + format.slot(place);
        at<u64>(entry, 0) = root_key(tiles.origins[i]);
        at<u32>(entry, ENTRY_ACTIVE) = tiles.active[i];
        at<Value>(entry, formats.entry_value) = tiles.values[i];
        summary.add(tiles.summary(i, Upper::SPAN));
    }
    summary.join(BLOCK);  // its barrier also puts the head first
    if (threadIdx.x) return;
    at<u32>(root, ROOT_TABLE_SIZE) = uppers.count + tiles.count;
    if (formats.has_ranges) write_range(root, format, summary.range, nullptr);

    // The world box encloses the corners of the index box, with one added to the greatest voxel.
    const f64 *matrix = &at<f64>(grid, HEADER_MATRIX), *shift = &at<f64>(grid, HEADER_TRANSLATION);
    const bool used = summary.low[0] <= summary.high[0];
    f64* world = &at<f64>(grid, HEADER_WORLD_BOX);
#pragma unroll 1
    for (int axis = 0; axis < 3; ++axis) {
        f64 least = 0, most = 0;
        for (int k = 0; k < 3; ++k) {
            const f64 scale = matrix[3 * axis + k];
            const f64 a = summary.low[k] * scale, b = (summary.high[k] + 1.0) * scale;
            least += min(a, b), most += max(a, b);
        }
        world[axis] = used ? least + shift[axis] : 1.7976931348623157e308;
        world[axis + 3] = used ? most + shift[axis] : -1.7976931348623157e308;
        at<i32>(root, 4 * axis) = summary.low[axis];
        at<i32>(root, 12 + 4 * axis) = summary.high[axis];
    }
}

struct Layers {
    Head head;
    Formats formats;
    u8* grid;
    u32* arrivals;  // zero
    LeafJob unwritten;
    Nodes leaves, lowers, uppers;
    Tiles root_tiles;
    i64 lower_lanes, upper_lanes;
};

// A cooperative launch. It writes the leaves too if they are few and have no values.
KERNEL __launch_bounds__(BLOCK, 5) write_tree(const __grid_constant__ Layers layers) {
    const auto& [head, formats, grid, arrivals, unwritten, leaves, lowers, uppers, root_tiles,
                 lower_lanes, upper_lanes] = layers;
    for (i64 i = thread_index(); i - lane_index() < 8 * unwritten.count; i += thread_count())
        write_leaf(unwritten, i / 8);
    sync_grid(arrivals);
    write_level<Lower, Leaf>(grid, lowers, formats.lower, leaves, formats.leaf.bytes, lower_lanes);
    sync_grid(arrivals);
    write_level<Upper, Lower>(grid, uppers, formats.upper, lowers, formats.lower.bytes,
                              upper_lanes);
    sync_grid(arrivals);
    if (blockIdx.x == 0) write_root(grid, head, formats, uppers, root_tiles);
}
