// Find a tree without sorting, in one cooperative launch. For tree.cu, unite.cu and beams.cu.
//
// Out: each level's origins in order, its ranked child masks (see masks.cuh), and the leaves'
// masks. For each level, the input sets its bits in the masks of the level above, and a prefix sum
// of popcounts numbers the nodes. Bits are only ever set, so no result depends on the order of
// the atomics.
//
// The host gives each level room before its size is known. A launch stops at a level that needs
// more, and the next goes on from there. So a small input takes one launch and one read-back.
#pragma once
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
    const Mask* masks;  // if the points are the origins of leaves
    i64 axes;           // how many of a voxel's coordinates may then change by 1
    Dense dense;
    Levels tree;
    Room room;
    Scratch* scratch;
    Totals* report;  // in pinned host memory
};

__device__ inline void clear(void* memory, i64 bytes) {
    for (i64 i = thread_index(); i < bytes / 16; i += thread_count())
        static_cast<uint4*>(memory)[i] = {};
}

// Does the steps from `step` on, as far as there is room, and gives the next. An Input makes the
// three passes: mark_lowers, mark_leaves and mark_voxels.
template <typename Input>
__device__ inline Step search(const Input& input, const Levels& tree, const Room& room,
                              Scratch* scratch, Step step, bool only_lowers) {
    Totals& totals = scratch->totals;
    if (step <= COUNT_LOWERS) {
        input.mark_lowers(tree, scratch);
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
        input.mark_leaves(tree);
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

    input.mark_voxels(tree, room.masks, 1 + leaves / room.cached_leaves);
    sync_grid(&scratch->arrivals);
    const u64 voxels =
        find_starts(room.masks, leaves, scratch->populations, &scratch->arrivals, room.starts);
    if (thread_index() == 0) totals.voxels = voxels;
    return DONE;
}

// A search that goes on has the same blocks as before.
template <typename Input>
__device__ inline void search_and_report(const Input& input, const Searching& job, i64 step,
                                         bool only_lowers) {
    const Step next = search(input, job.tree, job.room, job.scratch, Step(step), only_lowers);
    if (thread_index()) return;
    *job.report = job.scratch->totals;
    job.report->step = next;
}
