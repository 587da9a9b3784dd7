// The one writer of NanoVDB's nodes, for every type of value that is not quantized.
//
// In: the origins of each level's nodes and tiles, in order, and a grid that is zero up to its
// leaves. Lower and upper nodes are large and nearly all zeros, and nothing clears memory as fast
// as a memset, so only their children and tiles are entered. Leaves are written whole. Each level
// hands the boxes and ranges of its nodes to the next, so the kernels run from the leaves up.
//
// variants: VALUE=u64|f32|f64|u8|i16|u16|i32|u32|i64|f32|f64|u8 WIDTH=1|1|1|1|1|1|1|1|1|3|4|4
#include "keys.cuh"
#include "masks.cuh"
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

template <typename T>
__device__ inline T& at(u8* node, i64 offset) { return *reinterpret_cast<T*>(node + offset); }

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

__device__ inline int lowest(u32 bits) { return __ffs(bits) - 1; }
__device__ inline int highest(u32 bits) { return 31 - __clz(bits); }

// A thread owns the bytes of a leaf that precede its values, and writes them 16 at a time.
// An index leaf's first index is from `firsts`, or else one more than its first row in `starts`.
KERNEL write_leaves(u8* leaves, i64 count, i64 leaf_bytes, i64 head_bytes,
                    const int3* __restrict__ origins, const ulonglong2* __restrict__ masks,
                    const i64* __restrict__ starts, const i64* __restrict__ firsts, int2* boxes) {
    const i64 number = thread_index();
    if (number >= count) return;
    u8* leaf = leaves + number * leaf_bytes;

    // A mask is 8 planes of constant x. In a plane, a byte is a y and a bit of it a z.
    ulonglong2 pairs[4];
    for (int i = 0; i < 4; ++i) pairs[i] = masks[4 * number + i];
    u64 flattened = 0, packed_counts = 0;
    u32 xs = 0, ys = 0, zs = 0, voxels = 0;
#pragma unroll
    for (int x = 0; x < 8; ++x) {
        const u64 plane = x % 2 ? pairs[x / 2].y : pairs[x / 2].x;
        flattened |= plane;
        xs |= (plane != 0) << x;
        voxels += __popcll(plane);
        if (x < 7) packed_counts |= u64(voxels) << 9 * x;
    }
    for (int y = 0; y < 8; ++y) {
        const u32 row = flattened >> 8 * y & 0xFF;
        ys |= (row != 0) << y;
        zs |= row;
    }

    const int3 origin = origins[number];
    int4 head = {origin.x, origin.y, origin.z, 0};
    int3 low = {I32_MAX, I32_MAX, I32_MAX}, high = {I32_MIN, I32_MIN, I32_MIN};
    if (voxels) {
        low = make_int3(origin.x + lowest(xs), origin.y + lowest(ys), origin.z + lowest(zs));
        high = make_int3(origin.x + highest(xs), origin.y + highest(ys), origin.z + highest(zs));
        const i32 sides = (high.x - low.x) | (high.y - low.y) << 8 | (high.z - low.z) << 16;
        head = make_int4(low.x, low.y, low.z, sides | NODE_HAS_BOX << 24);
    }
    boxes += 3 * number;
    boxes[0] = {low.x, low.y}, boxes[1] = {low.z, high.x}, boxes[2] = {high.y, high.z};
    at<int4>(leaf, 0) = head;
    for (int i = 0; i < 4; ++i) at<ulonglong2>(leaf, LEAF_MASK + 16 * i) = pairs[i];
    const u64 first = firsts ? firsts[number] : starts ? starts[number] + 1 : 0;
    at<ulonglong2>(leaf, LEAF_FIRST) = {first, starts ? packed_counts : 0};
    for (int byte = LEAF_VALUES; byte < head_bytes; byte += 16) at<uint4>(leaf, byte) = {};
}

// A warp owns a point leaf, and a lane the running totals of 8 slots in each half of it.
// points[v] is the first point of voxel v.
KERNEL write_totals(u8* leaves, i64 count, i64 leaf_bytes, const u8* __restrict__ masks,
                    const i64* __restrict__ starts, const u32* __restrict__ points) {
    const i64 number = thread_index() / WARP;
    if (number >= count) return;
    u8* leaf = leaves + number * leaf_bytes;
    masks += 64 * number + lane_index();
    const u32 octets[] = {masks[0], masks[WARP]};
    const u32 own = __popc(octets[0]) | __popc(octets[1]) << 16, through = warp_inclusive_sum(own);
    const u32 before = through - own + (__shfl_sync(ALL_LANES, through, WARP - 1) << 16);
    points += starts[number];
    const u32 base = points[0];
    u32 total;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        u32 voxel = before >> 16 * half & 0xFFFF, pairs[4] = {};
        total = points[voxel] - base;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            if (octets[half] >> i & 1) total = points[++voxel] - base;
            pairs[i / 2] |= total << 16 * (i % 2);
        }
        at<uint4>(leaf, LEAF_VALUES + 16 * (WARP * half + lane_index())) =
            make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    }
    if (lane_index() == WARP - 1) at<ulonglong2>(leaf, LEAF_FIRST) = {base, total};
}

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

// The nodes of the level below, which lie `bytes` apart from `first` bytes after the first parent.
struct Children {
    const int3* origins;
    const int2* boxes;
    const VALUE* ranges;
    i64 count, first, bytes;

    __device__ Summary summary(i64 i) const {
        const int2 a = boxes[3 * i], b = boxes[3 * i + 1], c = boxes[3 * i + 2];
        Summary child = {{a.x, a.y, b.x}, {b.y, c.x, c.y}};
        using K = Keys<VALUE>;
        if (ranges) child.range = {K::of(ranges[2 * i]), K::of(ranges[2 * i + 1])};
        return child;
    }
};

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

// A thread owns a slot. Only a background that is not zero needs this.
KERNEL fill_tables(u8* nodes, const __grid_constant__ Format format, i64 slots) {
    const i64 node = thread_index() / slots, slot = thread_index() % slots;
    at<Value>(nodes, node * format.bytes + format.slot(slot)) = format.empty();
}

// A team of `lanes` threads owns a node, and finds its children and its tiles by binary search. In
// a sparse cloud most lower nodes have a leaf or two, so their teams may be small. An upper
// node has a whole block.
KERNEL write_nodes(u8* nodes, const int3* origins, i64 count, Format format, Children children,
                   Tiles tiles, i64 lanes, i32* boxes, VALUE* ranges) {
    const bool is_upper = lanes > WARP;
    const u32 span = is_upper ? Upper::SPAN : Lower::SPAN;
    const auto slot_of = [=](int3 ijk) { return is_upper ? Upper::slot(ijk) : Lower::slot(ijk); };
    const i64 number = thread_index() >> (__ffsll(lanes) - 1), offset = number * format.bytes;
    const int lane = threadIdx.x & (lanes - 1);
    const int3 origin = origins[min(number, count - 1)];
    u8* node = nodes + offset;
    u32* child_mask = &at<u32>(node, is_upper ? UPPER_CHILD_MASK : LOWER_CHILD_MASK);
    Summary summary;
    i64 i = number < count ? count_preceding(children.origins, children.count, origin) + lane : -1;
    for (; i >= 0 && i < children.count && apart(origin, children.origins[i]) < span; i += lanes) {
        const u32 slot = slot_of(children.origins[i]);
        summary.add(children.summary(i));
        at<i64>(node, format.slot(slot)) = children.first + i * children.bytes - offset;
        atomicOr(child_mask + slot / 32, 1u << slot % 32);
    }
    i = number < count ? count_preceding(tiles.origins, tiles.count, origin) + lane : -1;
    for (; i >= 0 && i < tiles.count && apart(origin, tiles.origins[i]) < span; i += lanes) {
        const u32 slot = slot_of(tiles.origins[i]);
        summary.add(tiles.summary(i, is_upper ? Lower::SPAN : Leaf::SPAN));
        at<Value>(node, format.slot(slot)) = tiles.values[i];
        atomicOr(&at<u32>(node, NODE_TILE_MASK) + slot / 32, u32(tiles.active[i]) << slot % 32);
    }
    summary.join(lanes);
    if (number >= count || lane) return;
    const i32 *low = summary.low, *high = summary.high;
    for (int axis = 0; axis < 3; ++axis)
        boxes[6 * number + axis] = low[axis], boxes[6 * number + 3 + axis] = high[axis];
    const bool used = low[0] <= high[0];  // other readers take a node's origin from its box
    at<int4>(node, 0) = used ? make_int4(low[0], low[1], low[2], high[0])
                             : make_int4(origin.x, origin.y, origin.z, origin.x);
    at<int4>(node, 16) = used ? make_int4(high[1], high[2], NODE_HAS_BOX, 0)
                              : make_int4(origin.y, origin.z, 0, 0);
    if (ranges) write_range(node, format, summary.range, ranges + 2 * number);
}

// The header and the largest root.
struct Head {
    uint4 words[(HEADER_BYTES + 160) / 16];
};

// One block owns the header, the root and its table, in which nodes and tiles are in one order.
KERNEL write_root(u8* grid, const __grid_constant__ Head head, Format format, Children uppers,
                  Tiles tiles, i64 entry_value, i64 has_ranges) {
    if (threadIdx.x < (HEADER_BYTES + format.bytes) / 16)
        at<uint4>(grid, 16 * threadIdx.x) = head.words[threadIdx.x];
    u8* root = grid + HEADER_BYTES;
    Summary summary;
#pragma unroll 1
    for (i64 i = threadIdx.x; i < uppers.count; i += BLOCK) {
        const i64 place = i + count_preceding(tiles.origins, tiles.count, uppers.origins[i]);
        const u64 child = uppers.first + i * uppers.bytes;
        at<ulonglong2>(root, format.slot(place)) = {root_key(uppers.origins[i]), child};
        summary.add(uppers.summary(i));
    }
#pragma unroll 1
    for (i64 i = threadIdx.x; i < tiles.count; i += BLOCK) {
        const i64 place = i + count_preceding(uppers.origins, uppers.count, tiles.origins[i]);
        u8* entry = root + format.slot(place);
        at<u64>(entry, 0) = root_key(tiles.origins[i]);
        at<u32>(entry, ENTRY_ACTIVE) = tiles.active[i];
        at<Value>(entry, entry_value) = tiles.values[i];
        summary.add(tiles.summary(i, Upper::SPAN));
    }
    summary.join(BLOCK);  // its barrier also puts the head first
    if (threadIdx.x) return;
    at<u32>(root, ROOT_TABLE_SIZE) = uppers.count + tiles.count;
    if (has_ranges) write_range(root, format, summary.range, nullptr);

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
