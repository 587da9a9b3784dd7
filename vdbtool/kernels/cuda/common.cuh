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
constexpr int MOST_BLOCKS = 1024;  // in a cooperative launch
constexpr u32 ALL_LANES = 0xFFFFFFFFu;
constexpr i32 I32_MAX = 0x7FFFFFFF;
constexpr i32 I32_MIN = -I32_MAX - 1;

template <typename T>
constexpr bool IS_FLOAT = T(0.5) != T(0);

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

// The value of the lane `step` away, for a struct of whole words.
template <typename T>
__device__ inline T shuffled(const T& value, int step) {
    u32 words[sizeof(T) / 4];
    memcpy(words, &value, sizeof(T));
    for (u32& word : words) word = __shfl_xor_sync(ALL_LANES, word, step);
    T other;
    memcpy(&other, words, sizeof(T));
    return other;
}

// The sum over this lane and those before it in its team of `lanes`.
template <typename T>
__device__ inline T warp_inclusive_sum(T value, int lanes = WARP) {
    for (int step = 1; step < lanes; step *= 2) {
        const T before = __shfl_up_sync(ALL_LANES, value, step, lanes);
        if (lane_index() % lanes >= step) value += before;
    }
    return value;
}

// The sum of `value` over the threads before this one in a block of so many warps, and over all.
template <int TEAMS = WARPS, typename T>
__device__ inline T block_exclusive_sum(T value, T& total) {
    __shared__ T warp_totals[TEAMS];
    const T inclusive = warp_inclusive_sum(value);
    if (lane_index() == WARP - 1) warp_totals[warp_index()] = inclusive;
    __syncthreads();
    const T own = warp_totals[lane_index() % TEAMS], through = warp_inclusive_sum(own, TEAMS);
    total = __shfl_sync(ALL_LANES, through, TEAMS - 1);
    __syncthreads();  // the next call writes warp_totals again
    return __shfl_sync(ALL_LANES, through - own, warp_index()) + inclusive - value;
}

struct Stretch {
    i64 begin, end;
};

// One of `parts` shares of `count` items, which are dealt out in order and in whole groups.
template <int GROUP>
__device__ inline Stretch stretch_of(i64 count, u32 part, u32 parts) {
    const u32 groups = (count + GROUP - 1) / GROUP;
    const i64 length = i64((groups + parts - 1) / parts) * GROUP;
    return {min(part * length, count), min((part + 1) * length, count)};
}

template <int GROUP>
__device__ inline Stretch block_stretch(i64 count) {
    return stretch_of<GROUP>(count, blockIdx.x, gridDim.x);
}

// Atomics on global memory that do not wait for a result. The compiler makes these of atomicOr and
// its like by itself, but not in a kernel that has a fence.
__device__ inline void post_or(u32* word, u32 value) {
    asm volatile("red.global.or.b32 [%0], %1;" ::"l"(word), "r"(value));
}
__device__ inline void post_or(u64* word, u64 value) {
    asm volatile("red.global.or.b64 [%0], %1;" ::"l"(word), "l"(value));
}
__device__ inline void post_add(u32* word, u32 value) {
    asm volatile("red.global.add.u32 [%0], %1;" ::"l"(word), "r"(value));
}
__device__ inline void post_min(u32* word, u32 value) {
    asm volatile("red.global.min.u32 [%0], %1;" ::"l"(word), "r"(value));
}

// Adds the threads' shares to a total, which few warps have anything to add to.
__device__ inline void add_up(u32 share, u32* total) {
    if (!__any_sync(ALL_LANES, share)) return;
    share = warp_sum(share);
    if (lane_index() == 0) post_add(total, share);
}

// Starts to bring an address into the L2 cache.
__device__ inline void prefetch(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// A barrier for all blocks of a cooperative launch, after which each sees what the others wrote.
// `arrivals` starts as zero. The blocks add 2^31 between them, so it needs no resetting.
__device__ inline void sync_grid(u32* arrivals) {
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        const u32 before = atomicAdd(arrivals, blockIdx.x ? 1 : 0x80000001u - gridDim.x);
        while (!((before ^ *static_cast<volatile u32*>(arrivals)) >> 31)) {}
        __threadfence();
    }
    __syncthreads();
}

// The first place in [low, high) where `holds` fails, given that it fails from there on.
template <typename Test>
__device__ inline i64 partition_point(i64 low, i64 high, Test holds) {
    while (low < high) {
        const i64 middle = (low + high) / 2;
        if (holds(middle)) low = middle + 1;
        else high = middle;
    }
    return low;
}
