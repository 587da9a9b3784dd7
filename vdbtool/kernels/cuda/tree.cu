// Find the tree of a point cloud: the passes over the points that search.cuh asks for.
//
// variants: REAL=f32|f64|f32 DEFERRED=0|0|1
#include "search.cuh"

template <bool CACHES>
__device__ inline void mark_share(const Points& points, const Levels& tree, Mask* masks, u32 share,
                                  u32 shares) {
    constexpr int CACHED = 512;
    __shared__ MaskCache<CACHES ? CACHED : 1> cache;
    if (CACHES) cache.clear();
    u32* const words = reinterpret_cast<u32*>(masks);
    int batches = 0;
    for_each_batch(points, [&](Batch batch) {
        Word above[POINTS_PER_THREAD];
        PendingBit bits[POINTS_PER_THREAD];
        if (!CACHES) keep_share(batch, share, shares);
        FOR_EACH_ITEM
        if (batch.kept[item]) above[item] = tree.lower[tree.lower_word(batch.ijk[item])];
        FOR_EACH_ITEM {
            if (!batch.kept[item]) continue;
            const u32 leaf = above[item].number(Lower::slot(batch.ijk[item]));
            const u32 slot = Leaf::slot(batch.ijk[item]);
            if (!CACHES || !cache.add(leaf % CACHED, leaf, slot))
                bits[item] = {words, u64(leaf) * Leaf::SLOTS + slot};
        }
        FOR_EACH_ITEM bits[item].set(words);
        if (CACHES && ++batches % cache.BATCHES == 0) cache.flush(words);
    });
    if (batches % cache.BATCHES) cache.flush(words);
}

// All the points, or after the short cut of dense.cuh only its strays.
struct PointInput {
    Points points;
    const Dense& dense;
    bool is_dense;

    __device__ void mark_lowers(const Levels& tree, Scratch* scratch) const {
        const bool counts_losses = !dense.masks && points.stride == 1;
        LossCounter losses;
        u32 added = 0;
        for_each_batch(points, [&](const Batch& batch) {
            if (counts_losses) losses.add(points, batch);
            FOR_EACH_ITEM
            if (batch.kept[item]) added += insert_lower(tree, batch.ijk[item], scratch);
        });
        losses.report(&scratch->totals.losses);
        add_up(added, &scratch->totals.lowers);
    }

    __device__ void mark_leaves(const Levels& tree) const {
        if (is_dense) dense.mark_leaves(tree);
        u32* const words = &tree.lower->bits;
        for_each_batch(points, [&](const Batch& batch) {
            PendingBit bits[POINTS_PER_THREAD];
            FOR_EACH_ITEM {  // every other u32 is a rank
                if (!batch.kept[item]) continue;
                const int3 ijk = batch.ijk[item];
                bits[item] = {words, 64 * u64(tree.lower_word(ijk)) + Lower::slot(ijk) % 32};
            }
            FOR_EACH_ITEM bits[item].set(words);
        });
    }

    // `shares` is how many times over the masks would fill the L2 cache.
    __device__ void mark_voxels(const Levels& tree, Mask* masks, u32 shares) const {
        constexpr u32 MOST_SHARES = 8;  // each reads all the points again
        if (is_dense) dense.copy_masks(tree, masks);
        if (shares < 2 || shares > MOST_SHARES || count_near_neighbours(points) > BLOCK / 32)
            return mark_share<true>(points, tree, masks, 0, 1);
        for (u32 share = 0; share < shares; ++share)
            mark_share<false>(points, tree, masks, share, shares);
    }
};

KERNEL __launch_bounds__(BLOCK, 4)
    find_tree(const __grid_constant__ Searching job, i64 step, i64 only_lowers) {
    const u32 strays = job.scratch->totals.strays;
    PointInput input{job.points, job.dense, job.dense.masks && strays <= job.dense.stray_room};
    if (input.is_dense) {
        input.points.xyz = job.dense.strays, input.points.count = strays;
        input.points.chosen = nullptr;
    }
    search_and_report(input, job, step, only_lowers);
}

// An ordinary launch, between the search of a sample and that of the strays.
KERNEL __launch_bounds__(BLOCK, 5) mark_dense(const __grid_constant__ Searching job) {
    if (count_near_neighbours(job.points) > BLOCK / 2)
        take_short_cut<true>(job.points, job.tree, job.dense, job.scratch);
    else
        take_short_cut<false>(job.points, job.tree, job.dense, job.scratch);
}
