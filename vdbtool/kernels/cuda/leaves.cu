// Find leaves and voxels among other leaves, whose origins are in order.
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

// A thread owns a word of the mask of one of the leaves that `search` found, or 0 for none.
KERNEL take_masks(const u64* masks, const i64* numbers, i64 n, u64* taken) {
    const i64 i = thread_index();
    if (i < 8 * n) taken[i] = numbers[i / 8] < 0 ? 0 : masks[8 * numbers[i / 8] + i % 8];
}

// The leaves of an index grid that we packed, which are in order and number their voxels from 1.
// A team of 8 lanes owns one.
KERNEL read_leaves(const u8* leaves, i64 count, i64 voxel_count, i32* origins, u64* masks,
                   i64* starts) {
    const i64 i = thread_index(), number = i / 8, x = i % 8;
    if (i == 0) starts[count] = voxel_count;
    if (number >= count) return;
    const u8* leaf = leaves + number * LEAF_VALUES;
    masks[i] = reinterpret_cast<const u64*>(leaf + LEAF_MASK)[x];
    if (x < 3) origins[3 * number + x] = reinterpret_cast<const i32*>(leaf)[x] & -Leaf::SPAN;
    if (x == 3) starts[number] = *reinterpret_cast<const i64*>(leaf + LEAF_FIRST) - 1;
}

// Where the voxels of some new leaves find their rows. Row 0 is the background.
struct Carrying {
    const u64* masks;
    const i64* starts;
    i64 count;
    const u64* old_masks;
    const i64* old_starts;
    const i64* old_numbers;  // for each new leaf, or -1
    const i64* tile_rows;    // for each new leaf: that of the old tile around it, or 0. May be null
    i64 width;               // a row's units
    i64 fills;               // whether a voxel with no old row gets the background
};

// A block fills its leaves' rows as one stretch, which is most of the work after a dilation. Then
// a thread owns a 64-bit word of a leaf, and copies the rows that its voxels had.
template <typename Unit>
__device__ inline void carry_units(const Carrying& job, const Unit* __restrict__ in, Unit* out) {
    const auto& [masks, starts, count, old_masks, old_starts, old_numbers, tile_rows, width,
                 fills] = job;
    if (fills) {
        const i64 first = i64(blockIdx.x) * BLOCK / 8;
        Unit* const own = out + (1 + starts[first]) * width;
        const u32 units = (starts[min(first + BLOCK / 8, count)] - starts[first]) * width;
        for (u32 i = threadIdx.x; i < units; i += BLOCK)
            own[i] = in[width > 1 ? i % u32(width) : 0];
        __syncthreads();
    }
    const i64 leaf = min(thread_index() / 8, count), old = leaf < count ? old_numbers[leaf] : -1;
    const i64 tile_row = leaf < count && tile_rows ? tile_rows[leaf] : 0;
    const u64 word = leaf < count ? masks[thread_index()] : 0;
    const u64 old_word = old < 0 ? 0 : old_masks[8 * old + threadIdx.x % 8];
    const i64 first = 1 + starts[leaf] + bits_before(word);
    const i64 old_first = 1 + (old < 0 ? 0 : old_starts[old]) + bits_before(old_word);
    for (u64 left = tile_row ? word : word & old_word; left; left &= left - 1) {
        const u64 below = (left & -left) - 1;
        const i64 from = tile_row ? tile_row : old_first + __popcll(old_word & below);
        const i64 to = first + __popcll(word & below);
        for (int i = 0; i < width; ++i) out[to * width + i] = in[from * width + i];
    }
}

KERNEL carry_rows(const __grid_constant__ Carrying job, i64 unit_bytes, const void* in, void* out) {
    if (unit_bytes == 1) carry_units(job, (const u8*)in, (u8*)out);
    if (unit_bytes == 2) carry_units(job, (const u16*)in, (u16*)out);
    if (unit_bytes == 4) carry_units(job, (const u32*)in, (u32*)out);
    if (unit_bytes == 8) carry_units(job, (const u64*)in, (u64*)out);
    if (unit_bytes == 16) carry_units(job, (const uint4*)in, (uint4*)out);
}
