// Find the tree of a point cloud without sorting it, in one cooperative launch.
//
// In: points, or the origins and masks of leaves to unite. Out: each level's origins in order, its
// ranked child masks (see masks.cuh), and the leaves' masks. For each level, the points set their
// bits in the masks of the level above, and a prefix sum of popcounts numbers the nodes.
// Bits are only ever set, so no result depends on the order of the atomics.
//
// The host gives each level room before its size is known. A launch stops at a level that needs
// more, and the next goes on from there. So a small cloud takes one launch and one read-back.
//
// variants: REAL=f32|f64|i32|f32 DEFERRED=0|0|0|1
#include "dense.cuh"


// A launch begins with one of these, and reports the first that it has not done.
enum Step { COUNT_LOWERS, LIST_LOWERS, LIST_LEAVES, DONE };

// Where the results go, and how many nodes that has room for.
struct Room {
    int3* lowers;
    int3* uppers;
    i64 lower_count, upper_count;
    Mask* masks;
    i64* starts;
    int3* leaves;
    i64 leaf_count;
    i64 cached_leaves;  // whose masks can stay in the L2 cache
};

struct Searching {
    Points points;
    const Mask* masks;
    Dense dense;
    Levels tree;
    Room room;
    Scratch* scratch;
    Totals* report;  // in pinned host memory
};

// The points to make passes over. With `masks` they stand for leaves, and empty ones do not count.
struct Input {
    Points points;
    const Mask* masks;

    __device__ bool has_masks() const { return !IS_FLOAT<REAL> && masks; }
    __device__ bool counts(const Batch& batch, int item) const {
        return batch.kept[item] && (!has_masks() || masks[batch.row(item)].population());
    }
};

__device__ inline void clear(void* memory, i64 bytes) {
    for (i64 i = thread_index(); i < bytes / 16; i += thread_count())
        static_cast<uint4*>(memory)[i] = {};
}

// ---- The three passes ---------------------------------------------------------------------------

__device__ inline void mark_lowers(const Input& input, const Levels& tree, Scratch* scratch,
                                   bool counts_losses) {
    LossCounter losses;
    u32 added = 0;
    for_each_batch(input.points, [&](const Batch& batch) {
        if (counts_losses) losses.add(input.points, batch);
        FOR_EACH_ITEM
        if (input.counts(batch, item)) added += insert_lower(tree, batch.ijk[item], scratch);
    });
    losses.report(&scratch->totals.losses);
    add_up(added, &scratch->totals.lowers);
}

__device__ inline void mark_leaves(const Input& input, const Levels& tree) {
    u32* const words = &tree.lower->bits;
    for_each_batch(input.points, [&](const Batch& batch) {
        PendingBit bits[POINTS_PER_THREAD];
        FOR_EACH_ITEM {  // every other u32 is a rank
            if (!input.counts(batch, item)) continue;
            const int3 ijk = batch.ijk[item];
            bits[item] = {words, 64 * u64(tree.lower_word(ijk)) + Lower::slot(ijk) % 32};
        }
        FOR_EACH_ITEM bits[item].set(words);
    });
}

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

// `shares` is how many times over the masks would fill the L2 cache.
__device__ inline void mark_voxels(const Points& points, const Levels& tree, Mask* masks,
                                   u32 shares) {
    constexpr u32 MOST_SHARES = 8;  // each reads all the points again
    if (shares < 2 || shares > MOST_SHARES || count_near_neighbours(points) > BLOCK / 32)
        return mark_share<true>(points, tree, masks, 0, 1);
    for (u32 share = 0; share < shares; ++share)
        mark_share<false>(points, tree, masks, share, shares);
}

// In place of mark_voxels, to unite leaves. A thread owns a 64-bit word of one of them.
__device__ inline void merge_masks(const Input& input, const Levels& tree, Mask* masks) {
    for (i64 i = thread_index(); i < 8 * input.points.count; i += thread_count()) {
        const int3 origin = reinterpret_cast<const int3*>(input.points.xyz)[i / 8];
        if (const u64 word = reinterpret_cast<const u64*>(input.masks)[i])
            post_or(reinterpret_cast<u64*>(masks + tree.leaf_number(origin)) + i % 8, word);
    }
}

// ---- The whole search ---------------------------------------------------------------------------

// Does the steps from `step` on, as far as there is room, and gives the next.
__device__ inline Step search(Input input, const Dense& dense, const Levels& tree, const Room& room,
                              Scratch* scratch, Step step, bool only_lowers) {
    Totals& totals = scratch->totals;
    const bool is_dense = dense.masks && totals.strays <= dense.stray_room;
    if (is_dense) {
        input.points.xyz = dense.strays, input.points.count = totals.strays;
        input.points.chosen = nullptr;
    }

    if (step <= COUNT_LOWERS) {
        mark_lowers(input, tree, scratch, !dense.masks && input.points.stride == 1);
        sync_grid(&scratch->arrivals);
    }
    if (totals.table_full || totals.losses.out_of_range) return COUNT_LOWERS;
    if (totals.tiles > room.upper_count || totals.lowers > room.lower_count) return LIST_LOWERS;

    Quad* const quads = reinterpret_cast<Quad*>(tree.lower);
    const i64 quad_count = i64(totals.lowers) * Lower::WORDS / 4;
    if (step <= LIST_LOWERS) {
        list_lowers(tree, scratch, room.uppers, room.lowers);
        if (only_lowers) return DONE;
        clear(quads, quad_count * sizeof(Quad));
        sync_grid(&scratch->arrivals);
        if (is_dense) dense.mark_leaves(tree);
        mark_leaves(input, tree);
        sync_grid(&scratch->arrivals);
        count_bits(quads, quad_count, scratch->populations);
        sync_grid(&scratch->arrivals);
    }

    u64 leaves;
    const u64 before = bits_before_warp(scratch->populations, leaves);
    if (thread_index() == 0) totals.leaves = leaves;
    if (leaves > room.leaf_count) return LIST_LEAVES;
    static_assert(Lower::WORDS == 4 * WARP, "a warp owns a node");
    scan(quads, quad_count, before, [&](i64 i, Quad quad, u64 rank) {
        quad.rank_from(rank);
        quad.list<Lower>(i, room.lowers[i / WARP], room.leaves);
        if (quad.population()) quads[i] = quad;  // most are empty, and are never read
    });
    clear(room.masks, leaves * sizeof(Mask));
    sync_grid(&scratch->arrivals);

    if (is_dense) dense.copy_masks(tree, room.masks);
    if (input.has_masks()) merge_masks(input, tree, room.masks);
    else mark_voxels(input.points, tree, room.masks, 1 + leaves / room.cached_leaves);
    sync_grid(&scratch->arrivals);
    const u64 voxels =
        find_starts(room.masks, leaves, scratch->populations, &scratch->arrivals, room.starts);
    if (thread_index() == 0) totals.voxels = voxels;
    return DONE;
}

// A search that goes on has the same blocks as before.
KERNEL __launch_bounds__(BLOCK, 4)
    find_tree(const __grid_constant__ Searching searching, i64 step, i64 only_lowers) {
    const auto& [points, masks, dense, tree, room, scratch, report] = searching;
    const Step next = search({points, masks}, dense, tree, room, scratch, Step(step), only_lowers);
    if (thread_index()) return;
    *report = scratch->totals;
    report->step = next;
}

// An ordinary launch, between the search of a sample and that of the strays.
KERNEL __launch_bounds__(BLOCK, 5) mark_dense(const __grid_constant__ Searching searching) {
    const auto& [points, masks, dense, sample, room, scratch, report] = searching;
    if (count_near_neighbours(points) > BLOCK / 2)
        take_short_cut<true>(points, sample, dense, scratch);
    else
        take_short_cut<false>(points, sample, dense, scratch);
}
