// The steps of query/hierarchy.py: put boxes in Morton order, and enclose runs of them.
#include "morton.cuh"

// Two keys for each box's least voxel: first all those within a root tile, then those of the tiles.
KERNEL morton_keys(const Box* boxes, i64 count, u64* keys) {
    if (thread_index() >= count) return;
    const auto [x, y, z] = boxes[thread_index()].low;
    const auto raised = [](u32 coordinate) { return i32(coordinate << (32 - TILE_SHIFT)); };
    keys[thread_index()] = tile_code({raised(x), raised(y), raised(z)});
    keys[count + thread_index()] = tile_code({x, y, z});
}

// The box around each run of boxes. A thread has one of a box's six numbers.
KERNEL enclose(const i32* boxes, i64 box_count, const i64* starts, i64 count, i32* around) {
    const i64 run = thread_index() / 6, part = thread_index() % 6;
    if (run >= count) return;
    const i32 flip = part < 3 ? 0 : -1;  // the greatest number has the least complement
    i32 least = I32_MAX;
    for (i64 box = starts[run]; box < (run + 1 < count ? starts[run + 1] : box_count); ++box)
        least = min(least, boxes[6 * box + part] ^ flip);
    around[thread_index()] = least ^ flip;
}
