// A dense cloud's short cut, for tree.cu: one pass over the points in place of three.
//
// A sample finds nearly all the lower nodes. Every slot of those gets a leaf mask, so that a point
// needs no leaf number to set its bit. Only the occupied masks are touched, and they stay in the L2
// cache. The *strays*, whose node the sample missed, are left for the usual passes.
#pragma once
#include "marks.cuh"
#include "tiles.cuh"

struct Dense {
    u32* masks;          // zeroed; null if there is no short cut
    u32* occupied;       // zeroed: a bit for each mask
    const int3* lowers;  // the sample's
    i64 lower_count;
    REAL* strays;
    i64 stray_room;

    __device__ void mark_leaves(const Levels& tree) const {
        for (i64 i = thread_index(); i < lower_count * Lower::WORDS; i += thread_count())
            word_of(tree, i).bits = occupied[i];
    }

    // A thread owns a quarter of a mask.
    __device__ void copy_masks(const Levels& tree, Mask* leaves) const {
        for (i64 i = thread_index(); i < 4 * lower_count * Lower::WORDS; i += thread_count()) {
            const Word word = word_of(tree, i / 4);
            const Mask* from = reinterpret_cast<const Mask*>(masks) + i / 4 * 32;
            for (u32 bits = word.bits, leaf = word.rank; bits; bits &= bits - 1)
                leaves[leaf++].quarters[i % 4] = from[__ffs(bits) - 1].quarters[i % 4];
        }
    }

    // The word of the whole tree that word i of `occupied` stands for.
    __device__ Word& word_of(const Levels& tree, i64 i) const {
        const u32 number = tree.lower_number(lowers[i / Lower::WORDS]);
        return tree.lower[i64(number) * Lower::WORDS + i % Lower::WORDS];
    }
};

// Atomics on one word of shared memory run one at a time, and sorted points all want the same.
__device__ inline bool repeats_lane_before(const Batch& batch, int item) {
    const int3 own = batch.ijk[item];
    const int3 before = {__shfl_up_sync(ALL_LANES, own.x, 1), __shfl_up_sync(ALL_LANES, own.y, 1),
                         __shfl_up_sync(ALL_LANES, own.z, 1)};
    const u32 has_one_before = __ballot_sync(ALL_LANES, batch.kept[item]) << 1;
    return has_one_before >> lane_index() & 1 && !apart(own, before);
}

template <bool CACHES>
__device__ inline void take_short_cut(const Points& points, const Levels& sample,
                                      const Dense& dense, Scratch* scratch) {
    constexpr int CACHED = 128;  // more would take L1 cache from a cloud that has no use for them
    __shared__ MaskCache<CACHED> cache;
    LossCounter losses;
    int batches = 0;
    if (CACHES) cache.clear();
    for_each_batch(points, [&](const Batch& batch) {
        PendingBit bits[POINTS_PER_THREAD];
        FOR_EACH_ITEM {
            const int3 ijk = batch.ijk[item];
            if ((CACHES && repeats_lane_before(batch, item)) || !batch.kept[item]) continue;
            if (const u32 lower = sample.lower_number(ijk); lower != NONE) {
                const u32 mask = lower * Lower::SLOTS + Lower::slot(ijk), slot = Leaf::slot(ijk);
                if (!CACHES || !cache.add(__umulhi(mask * 0x9E3779B1u, CACHED), mask, slot))
                    bits[item] = {dense.masks, u64(mask) * Leaf::SLOTS + slot};
            } else if (const i64 i = atomicAdd(&scratch->totals.strays, 1u); i < dense.stray_room) {
                for (int axis = 0; axis < 3; ++axis)
                    dense.strays[3 * i + axis] = points.xyz[3 * batch.row(item) + axis];
            }
        }
        losses.add(points, batch);
        FOR_EACH_ITEM
        if (bits[item].set(dense.masks) && !bits[item].seen)
            set_bit(dense.occupied, bits[item].position / Leaf::SLOTS);
        if (CACHES && ++batches % cache.BATCHES == 0) cache.flush(dense.masks, dense.occupied);
    });
    if (batches % cache.BATCHES) cache.flush(dense.masks, dense.occupied);
    losses.report(&scratch->totals.losses);
}
