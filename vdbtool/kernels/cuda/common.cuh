// Types, and the warp and block primitives that every kernel shares.
//
// Kernels include nothing but our own headers, which keeps the first compile short. They are
// compiled without fused multiply-add and without flush-to-zero, so arithmetic rounds as NumPy's
// does. A file's `// variants:` line lists the -D values that it takes; the tests compile them all.
#pragma once

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

#define KERNEL extern "C" __global__ void

constexpr int BLOCK = 256;  // threads, unless a kernel says otherwise
constexpr int WARP = 32;
constexpr int WARPS = BLOCK / WARP;
constexpr u32 ALL_LANES = 0xFFFFFFFFu;
constexpr i32 I32_MAX = 0x7FFFFFFF;
constexpr i32 I32_MIN = -I32_MAX - 1;

__device__ inline i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline i64 thread_count() { return i64(gridDim.x) * blockDim.x; }
__device__ inline int lane_index() { return threadIdx.x % WARP; }
__device__ inline int warp_index() { return threadIdx.x / WARP; }

// The bits of a word that lie below bit n, for n in 0..31.
__device__ inline u32 bits_below(u32 word, int n) { return word & ((1u << n) - 1); }

template <typename T>
__device__ inline T warp_sum(T value) {
    for (int step = WARP / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

template <typename T>
__device__ inline T warp_min(T value) {
    for (int step = WARP / 2; step; step /= 2)
        value = min(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

template <typename T>
__device__ inline T warp_max(T value) {
    for (int step = WARP / 2; step; step /= 2)
        value = max(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

__device__ inline u32 warp_inclusive_sum(u32 value) {
    for (int step = 1; step < WARP; step *= 2) {
        const u32 before = __shfl_up_sync(ALL_LANES, value, step);
        if (lane_index() >= step) value += before;
    }
    return value;
}

// The sum of `value` over the threads before this one in a block of BLOCK, and over all of them.
__device__ inline u32 block_exclusive_sum(u32 value, u32& total) {
    __shared__ u32 warp_totals[WARPS];
    const u32 inclusive = warp_inclusive_sum(value);
    if (lane_index() == WARP - 1) warp_totals[warp_index()] = inclusive;
    __syncthreads();
    u32 before = inclusive - value;
    total = 0;
    for (int warp = 0; warp < WARPS; ++warp) {
        if (warp < warp_index()) before += warp_totals[warp];
        total += warp_totals[warp];
    }
    __syncthreads();  // the next call writes warp_totals again
    return before;
}
