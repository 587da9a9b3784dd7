// Number the bits of plain masks, and list them.
#include "masks.cuh"
#include "scan.cuh"

// A cooperative launch. `scratch` is a zero, and then room for a number from each warp.
KERNEL scan_masks(const Mask* masks, i64 count, u32* scratch, i64* starts) {
    find_starts(masks, count, scratch + 1, scratch, starts);
}

// A thread owns a 64-bit word of masks whose `starts` are known.
KERNEL list_bits(const u64* __restrict__ masks, i64 words, const i64* starts, i64* positions) {
    const i64 i = thread_index();
    u64 word = i < words ? masks[i] : 0;
    positions += starts[min(i, words) / 8] + bits_before(word);
    for (; word; word &= word - 1) *positions++ = 64 * i + __ffsll(word) - 1;
}
