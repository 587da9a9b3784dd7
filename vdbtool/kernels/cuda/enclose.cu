// The box around each run of boxes, for a level of query/hierarchy.py.
#include "common.cuh"

// A thread has one of a box's six numbers.
KERNEL enclose(const i32* boxes, i64 box_count, const i64* starts, i64 count, i32* around) {
    const i64 run = thread_index() / 6, part = thread_index() % 6;
    if (run >= count) return;
    const i32 flip = part < 3 ? 0 : -1;  // the greatest number has the least complement
    i32 least = I32_MAX;
    for (i64 box = starts[run]; box < (run + 1 < count ? starts[run + 1] : box_count); ++box)
        least = min(least, boxes[6 * box + part] ^ flip);
    around[thread_index()] = least ^ flip;
}
