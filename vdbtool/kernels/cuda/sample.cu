// Linear sampling of a grid's values, or of a channel. Each position's nearest voxel fits int32.
//
// A corner of no weight is never read, so a whole coordinate gives exactly what a lookup gives,
// whatever lies beside it. The arithmetic is that of cpu/sample.py, in the same order.
#include "map.cuh"

constexpr int CORNERS = 8;  // corner c is one voxel further along x, y, z if bit 2, 1, 0 is set

struct Bounds {
    f64 low[3], high[3];
};

// A channel's rows, or with no `rows` the grid's own values.
struct Samples {
    const u8* rows;
    u64 length;
    Scalar scalar;
    i64 components;
};

struct Corner {
    f64 voxel[3];
    f64 weight = 1;
};

__device__ inline Corner corner_of(const f64 (&index)[3], int c) {
    Corner corner;
    for (int axis = 0; axis < 3; ++axis) {
        const int further = c >> (2 - axis) & 1;
        const f64 low = floor(index[axis]), fraction = index[axis] - low;
        corner.voxel[axis] = low + further;
        corner.weight *= further ? fraction : 1 - fraction;
    }
    return corner;
}

// What stands in when no corner is active.
__device__ inline Corner nearest_of(const f64 (&index)[3]) {
    Corner corner;
    for (int axis = 0; axis < 3; ++axis) corner.voxel[axis] = nearest_voxel(index[axis]);
    return corner;
}

__device__ inline Place find(Accessor<CACHE_LOWER>& accessor, const f64 (&voxel)[3]) {
    const bool exists = fits_i32(voxel[0]) && fits_i32(voxel[1]) && fits_i32(voxel[2]);
    if (!exists) return {nullptr, 0, AT_BACKGROUND};
    return accessor.find(make_int3(voxel[0], voxel[1], voxel[2]));
}

// A weighted mean that rounding cannot take outside its terms: a constant field stays constant.
struct Blend {
    f64 sum = -0.0, total = 0, low = 0, high = 0;

    __device__ void add(f64 weight, f64 value) {
        low = total > 0 ? min(low, value) : value;
        high = total > 0 ? max(high, value) : value;
        sum += weight * value;
        total += weight;
    }

    __device__ f64 mean() const {
        const f64 value = sum / total;
        return value < low ? low : value > high ? high : value;
    }
};

// Every NaN is stored with NumPy's bit pattern.
__device__ inline void store_float(u8* floats, i64 index, int bytes, f64 value) {
    const bool is_nan = value != value;
    if (bytes == 4)
        reinterpret_cast<u32*>(floats)[index] = is_nan ? 0x7FC00000 : __float_as_uint(f32(value));
    else
        reinterpret_cast<i64*>(floats)[index] =
            is_nan ? 0x7FF8ll << 48 : __double_as_longlong(value);
}

// A thread for each component of each result. Those of one position are neighbours in a warp, so
// their descents ask for the same addresses together.
KERNEL sample_linear(Tree tree, Positions positions, i64 count, Bounds bounds, i64 active_only,
                     Samples samples, u8* results, i64 result_bytes, u64* stray_child,
                     u64* missing_row) {
    const i64 row = thread_index() / samples.components;
    const int component = thread_index() % samples.components;
    if (row >= count) return;
    f64 index[3];
    positions.to_index(row, index);
    for (int axis = 0; axis < 3; ++axis)
        index[axis] = min(max(index[axis], bounds.low[axis]), bounds.high[axis]);

    Accessor<CACHE_LOWER> accessor(tree);
    Blend blend;
#pragma unroll 1
    for (int c = 0; c < CORNERS || blend.total == 0; ++c) {
        const Corner corner = c < CORNERS ? corner_of(index, c) : nearest_of(index);
        if (corner.weight == 0) continue;
        const Place place = find(accessor, corner.voxel);
        if (place.depth == DAMAGED) return report(stray_child, row);
        if (active_only && c < CORNERS && !tree.is_active(place)) continue;
        if (!samples.rows) {
            blend.add(corner.weight, tree.number(place, component));
            continue;
        }
        const u64 source = tree.integer(place);
        if (source >= samples.length) return report(missing_row, row);
        const i64 item = source * samples.components + component;
        blend.add(corner.weight, load_number(samples.rows, item, samples.scalar));
    }
    store_float(results, thread_index(), result_bytes, blend.mean());
}
