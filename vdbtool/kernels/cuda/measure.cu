// A few numbers about many rows. Each is a minimum, a maximum or a sum of integers, so the order of
// the atomics does not matter. Memory bounds their speed.
//
// variants: VALUE=u8|i8|i16|u16|i32|u32|f32|i64|u64|f64
#include "keys.cuh"

constexpr int BINS = 65;

// A block owns one column of every so many rows, and its neighbours the other columns, so they
// find each other's sectors in L2. `ends` is zero at first; it has each column's ~least, greatest.
KERNEL find_ranges(const VALUE* __restrict__ rows, i64 count, i64 width, i64 finite,
                   Keys<VALUE>::Key* ends) {
    const i64 column = blockIdx.x % width, step = gridDim.x / width * BLOCK;
    Range<VALUE> range;
#pragma unroll 4
    for (i64 row = blockIdx.x / width * BLOCK + threadIdx.x; row < count; row += step) {
        const VALUE* values = rows + row * width;
        bool kept = true;
        for (int c = 0; finite && c < width; ++c) kept &= values[c] - values[c] == 0;
        if (kept) range.add(values[column]);
    }
    const auto least = warp_min(range.least), greatest = warp_max(range.greatest);
    if (lane_index()) return;
    atomicMax(ends + column, ~least);
    atomicMax(ends + width + column, greatest);
}

// A count that no voxel of a sound grid can have is 0.
__device__ inline u64 whole(VALUE count) { return f64(count) >= 0 && count < 0x1p53 ? count : 0; }

// A block counts its rows in shared memory, by the number of their bits.
KERNEL count_by_bits(const VALUE* __restrict__ counts, i64 n, u64* histogram) {
    __shared__ u32 bins[BINS];
    if (threadIdx.x < BINS) bins[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 4
    for (i64 i = thread_index(); i < n; i += thread_count())
        atomicAdd(bins + 64 - __clzll(whole(counts[i])), 1u);
    __syncthreads();
    if (threadIdx.x < BINS && bins[threadIdx.x])
        atomicAdd(histogram + threadIdx.x, u64(bins[threadIdx.x]));
}

// A warp owns a run: the voxels of a leaf, or the children of a node.
KERNEL sum_between(const VALUE* __restrict__ counts, const i64* starts, i64 runs, u64* sums) {
    const i64 run = thread_index() / WARP;
    if (run >= runs) return;
    u64 sum = 0;
    const i64 end = starts[run + 1];
    for (i64 i = starts[run] + lane_index(); i < end; i += WARP) sum += whole(counts[i]);
    sum = warp_sum(sum);
    if (lane_index() == 0) sums[run] = sum;
}
