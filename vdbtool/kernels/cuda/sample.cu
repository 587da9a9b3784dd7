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

struct Corners {
    Place place[CORNERS];
    f64 weight[CORNERS];
};

__device__ inline Corners find_corners(const Tree& tree, const f64 (&index)[3], bool active_only) {
    Accessor<CACHE_LOWER> accessor(tree);
    Corners corners;
    int nearest = 0;
    for (int axis = 0; axis < 3; ++axis)
        nearest = 2 * nearest + (nearest_voxel(index[axis]) > floor(index[axis]));
    bool has_weight = false;
#pragma unroll
    for (int c = 0; c < CORNERS; ++c) {
        f64 weight = 1, voxel[3];
        for (int axis = 0; axis < 3; ++axis) {
            const int further = c >> (2 - axis) & 1;
            const f64 low = floor(index[axis]), fraction = index[axis] - low;
            weight *= further ? fraction : 1 - fraction;
            voxel[axis] = low + further;
        }
        Place place = {nullptr, 0, AT_BACKGROUND};
        if (weight > 0 && fits_i32(voxel[0]) && fits_i32(voxel[1]) && fits_i32(voxel[2]))
            place = accessor.find(make_int3(voxel[0], voxel[1], voxel[2]));
        corners.place[c] = place;
        corners.weight[c] = active_only && !tree.is_active(place) ? 0 : weight;
        has_weight |= corners.weight[c] > 0;
    }
#pragma unroll
    for (int c = 0; c < CORNERS; ++c)
        if (!has_weight && c == nearest) corners.weight[c] = 1;
    return corners;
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

// A thread for each position, which finds the corners once for all the components.
KERNEL sample_linear(Tree tree, Positions positions, i64 count, Bounds bounds, i64 active_only,
                     Samples samples, u8* results, i64 result_bytes, u64* stray_child,
                     u64* missing_row) {
    const i64 row = thread_index();
    if (row >= count) return;
    f64 index[3];
    positions.to_index(row, index);
    for (int axis = 0; axis < 3; ++axis)
        index[axis] = min(max(index[axis], bounds.low[axis]), bounds.high[axis]);
    const Corners corners = find_corners(tree, index, active_only);

    for (i64 component = 0; component < samples.components; ++component) {
        Blend blend;
#pragma unroll
        for (int c = 0; c < CORNERS; ++c) {
            const Place place = corners.place[c];
            if (place.depth == DAMAGED) return report(stray_child, row);
            if (corners.weight[c] == 0) continue;
            if (!samples.rows) {
                blend.add(corners.weight[c], tree.number(place, component));
                continue;
            }
            const u64 source = tree.integer(place);
            if (source >= samples.length) return report(missing_row, row);
            const i64 item = source * samples.components + component;
            blend.add(corners.weight[c], load_number(samples.rows, item, samples.scalar));
        }
        store_float(results, row * samples.components + component, result_bytes, blend.mean());
    }
}
