// The runs of equal keys that a sort leaves.
#include "common.cuh"

// Sorted keys take every value below `count`, and perhaps `count` too. A thread owns the gaps
// before 4 keys; the gap after the last key starts run `count`, if no key did.
KERNEL find_run_starts(const u32* __restrict__ keys, i64 n, i64 count, u32* __restrict__ starts) {
    const i64 first = thread_index() * 4;
    if (first > n) return;
    u32 before = first ? keys[first - 1] : ~0u, held[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) held[i] = first + i < n ? keys[first + i] : u32(count);
#pragma unroll
    for (int i = 0; i < 4; before = held[i++])
        if (held[i] != before) starts[held[i]] = first + i;
}

// A thread owns a run.
KERNEL find_longest_run(const u32* __restrict__ starts, i64 count, u32* longest) {
    const i64 run = thread_index();
    const u32 length = warp_max(run < count ? starts[run + 1] - starts[run] : 0);
    if (lane_index() == 0 && length > *longest) atomicMax(longest, length);
}
