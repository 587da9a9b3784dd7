// Find leaves and voxels among other leaves, whose origins are in order. `unite` is in tree.cu.
#include "masks.cuh"
#include "order.cuh"

// The number of the leaf that holds a voxel, or -1. Neighbouring threads mostly ask for
// neighbouring leaves, so all but the last steps of their searches are the same loads.
__device__ inline i64 find_leaf(const int3* origins, i64 count, int3 ijk) {
    const i64 number = count_preceding(origins, count, ijk);
    return number < count && apart(origins[number], ijk) < Leaf::SPAN ? number : -1;
}

// A thread for each of `wanted`. Unless `exact`, it gives the place where such a leaf would be.
KERNEL search(const int3* origins, i64 count, const int3* wanted, i64 n, i64 exact, i64* numbers) {
    const i64 i = thread_index();
    if (i >= n) return;
    const int3 ijk = wanted[i];
    numbers[i] = exact ? find_leaf(origins, count, ijk) : count_preceding(origins, count, ijk);
}

// A thread owns a 64-bit word of a new leaf, and the rows of its voxels.
KERNEL map_voxels(const u64* masks, const i64* starts, const i64* old_numbers, i64 count,
                  const u64* old_masks, const i64* old_starts, i64* rows) {
    const i64 leaf = min(thread_index() / 8, count), old = leaf < count ? old_numbers[leaf] : -1;
    u64 word = leaf < count ? masks[thread_index()] : 0;
    const u64 old_word = old < 0 ? 0 : old_masks[8 * old + threadIdx.x % 8];
    const i64 old_first = (old < 0 ? 0 : old_starts[old]) + bits_before(old_word);
    rows += starts[leaf] + bits_before(word);
    for (; word; word &= word - 1) {
        const u64 bit = word & -word;
        *rows++ = old_word & bit ? old_first + __popcll(old_word & (bit - 1)) : -1;
    }
}
