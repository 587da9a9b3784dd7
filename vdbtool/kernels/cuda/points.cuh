// A pass over a cloud's voxels. Every pass quantizes the points afresh, which costs less than
// writing a key and reading it back. The file that includes this defines REAL.
#pragma once
#include "layout.cuh"
#include "transform.cuh"

#ifndef REAL
#define REAL f32
#endif
#ifndef DEFERRED  // whether the points are still to be chosen and moved, which a pass then does too
#define DEFERRED 0
#endif

constexpr int POINTS_PER_THREAD = 4;
constexpr int POINTS_PER_BATCH = BLOCK * POINTS_PER_THREAD;

#define FOR_EACH_ITEM _Pragma("unroll") for (int item = 0; item < POINTS_PER_THREAD; ++item)

struct Points {
    const REAL* xyz;
    i64 count;
    i64 stride;  // in rows: more than 1 takes a sample
    Lattice lattice;
    const u32* chosen;  // if DEFERRED: a bit for each row, or null for all
    Motion motion;      // if DEFERRED

    __device__ bool is_chosen(i64 i) const {
        return !DEFERRED || !chosen || chosen[i * stride / 32] >> (i * stride & 31) & 1;
    }
    __device__ f64 position(const REAL* stored, int axis) const {
        const f64 p[3] = {f64(stored[0]), f64(stored[1]), f64(stored[2])};
        return DEFERRED ? motion.moved(p, axis) : p[axis];
    }
};

// A thread's share of a block's batch. Its items lie BLOCK rows apart, so a warp has 32 in a row.
struct Batch {
    i64 first;
    int size;
    int3 ijk[POINTS_PER_THREAD];
    bool kept[POINTS_PER_THREAD];  // the point exists, and has a voxel

    __device__ bool exists(int item) const { return item * BLOCK + threadIdx.x < size; }
    __device__ i64 row(int item) const { return first + item * BLOCK + threadIdx.x; }
};

// The loads are marked as streaming, so that they do not push the masks out of the caches.
__device__ inline Batch load_batch(const Points& points, i64 first, i64 end) {
    Batch batch{first, int(min(end - first, i64(POINTS_PER_BATCH)))};
    const u32 step = 3 * sizeof(REAL) * points.stride;
    const u8* bytes = reinterpret_cast<const u8*>(points.xyz) + first * step;
    REAL p[POINTS_PER_THREAD][3];
    FOR_EACH_ITEM {
        const u32 i = min(int(item * BLOCK + threadIdx.x), batch.size - 1);
        const REAL* row = reinterpret_cast<const REAL*>(bytes + u64(i) * step);
        p[item][0] = __ldcs(row), p[item][1] = __ldcs(row + 1), p[item][2] = __ldcs(row + 2);
        batch.kept[item] = batch.exists(item) & points.is_chosen(first + i);
    }
    FOR_EACH_ITEM {
        const auto index = [&](int axis) {
            return points.lattice.to_index(points.position(p[item], axis), axis);
        };
        int3& ijk = batch.ijk[item];
        batch.kept[item] &= nearest_voxel(index(0), ijk.x) & nearest_voxel(index(1), ijk.y) &
                            nearest_voxel(index(2), ijk.z);
    }
    return batch;
}

// Calls visit(Batch) with the whole block. A block owns one stretch of the points,
// so in an ordered cloud it meets the same nodes again, and other blocks do not race it for them.
template <typename Visit>
__device__ inline void for_each_batch(const Points& points, Visit visit) {
    const Stretch stretch = block_stretch<POINTS_PER_BATCH>(points.count);
    for (i64 first = stretch.begin; first < stretch.end; first += POINTS_PER_BATCH)
        visit(load_batch(points, first, stretch.end));
}

// How many of the block's first BLOCK points share a lower node with their neighbour in the input.
__device__ inline int count_near_neighbours(const Points& points) {
    const Stretch stretch = block_stretch<POINTS_PER_BATCH>(points.count);
    if (stretch.begin == stretch.end) return 0;
    const int3 own = load_batch(points, stretch.begin, stretch.end).ijk[0];
    return __syncthreads_count(apart(own, shuffled(own, 1)) < Lower::SPAN);
}

// Keeps the points of one of `shares` interleaved parts of space. A cloud in no order is taken a
// share at a time if what it touches would not otherwise stay in the L2 cache.
__device__ inline void keep_share(Batch& batch, u32 share, u32 shares) {
    FOR_EACH_ITEM {  // a lower node's leaves of one x have neighbouring numbers
        const int3 ijk = batch.ijk[item];
        const u32 part = (ijk.x >> 3) + (ijk.y >> 7) + (ijk.z >> 7);
        batch.kept[item] &= __umulhi(part * 0x9E3779B1u, shares) == share;
    }
}

// The points that have no voxel.
struct Losses {
    u32 dropped;       // how many are not finite, or not chosen
    u32 out_of_range;  // whether any is finite, but beyond int32
};

// One thread's part of that count.
struct LossCounter {
    u32 dropped = 0;
    bool out_of_range = false;

    __device__ void add(const Points& points, const Batch& batch) {
        FOR_EACH_ITEM {
            if (batch.kept[item] || !batch.exists(item)) continue;
            bool is_finite = points.is_chosen(batch.row(item));
            const REAL* stored = points.xyz + 3 * points.stride * batch.row(item);
            for (int axis = 0; axis < 3 && is_finite; ++axis)
                is_finite = isfinite(points.position(stored, axis));
            dropped += !is_finite, out_of_range |= is_finite;
        }
    }

    __device__ void report(Losses* losses) {
        if (out_of_range) losses->out_of_range = 1;
        add_up(dropped, &losses->dropped);
    }
};
