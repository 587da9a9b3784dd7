// A stable radix sort of (key, value) pairs that reads and writes each pair once per digit.
//
// In: u32 keys that lie within `passes * digit_bits` bits of `base`. Out: the pairs by key.
// count_digits makes every pass's histogram. Then a block of scatter_pairs owns a batch of
// consecutive pairs, orders them in shared memory, and learns where they go by looking back at
// what earlier batches have published (Adinets and Merrill's "Onesweep").
#include "common.cuh"

constexpr int MAX_DIGIT_BITS = 8;
constexpr int DIGITS = 1 << MAX_DIGIT_BITS;
constexpr int MAX_PASSES = 32 / MAX_DIGIT_BITS;
constexpr int ITEMS = 16;  // pairs to a thread
constexpr int BATCH = BLOCK * ITEMS;
static_assert(DIGITS == BLOCK, "thread d looks after digit d");

// Zeroed before the sort. `status` has DIGITS entries for each batch: | tag: 32 | count: 32 |.
// In pass p, tag 2p + 1 marks the batch's own count and 2p + 2 the place after its last pair, so
// the entries of earlier passes read as not yet published and need no clearing.
struct Progress {
    u32 histogram[MAX_PASSES][DIGITS];
    u32 next_batch[MAX_PASSES];
    u64 status[1];
};

KERNEL count_digits(const u32* __restrict__ keys, i64 n, i64 base, i64 digit_bits, i64 passes,
                    Progress* progress) {
    __shared__ u32 counts[MAX_PASSES][DIGITS];
    for (int pass = 0; pass < MAX_PASSES; ++pass) counts[pass][threadIdx.x] = 0;
    __syncthreads();
    const int bits = digit_bits;
    for (i64 first = i64(blockIdx.x) * BATCH; first < n; first += i64(gridDim.x) * BATCH) {
        const int size = min(n - first, i64(BATCH));
        u32 held[ITEMS];
#pragma unroll
        for (int item = 0; item < ITEMS; ++item)
            held[item] = keys[first + min(int(item * BLOCK + threadIdx.x), size - 1)] - u32(base);
        for (int pass = 0; pass < passes; ++pass)
#pragma unroll
            for (int item = 0; item < ITEMS; ++item)
                if (item * BLOCK + threadIdx.x < size)
                    atomicAdd(&counts[pass][bits_below(held[item] >> pass * bits, bits)], 1u);
    }
    __syncthreads();
    for (int pass = 0; pass < passes; ++pass)
        if (const u32 count = counts[pass][threadIdx.x])
            atomicAdd(&progress->histogram[pass][threadIdx.x], count);
}

// The lanes that hold the same digit. A vote for each bit beats __match_any_sync on varied digits.
__device__ inline u32 same_digit(u32 digit) {
    u32 peers = ALL_LANES;
#pragma unroll
    for (int bit = 0; bit < MAX_DIGIT_BITS; ++bit) {
        const i32 raised = digit << (31 - bit);  // as a sign, which spreads in one instruction
        peers &= ~(__ballot_sync(ALL_LANES, raised < 0) ^ raised >> 31);
    }
    return peers;
}

// Where this batch's pairs of one digit begin. `status` is that digit's entry for batch 0.
__device__ inline u32 look_back(const volatile u64* status, int batch, u32 own_tag) {
    u32 place = 0;
    for (status += i64(batch - 1) * DIGITS;;) {
        const u64 seen = *status;
        if (seen >> 32 < own_tag) continue;  // not published yet
        place += u32(seen);
        if (seen >> 32 > own_tag) return place;
        status -= DIGITS;
    }
}

// Null `values` stand for 0, 1, 2, ...
KERNEL __launch_bounds__(BLOCK, 3)
    scatter_pairs(const u32* __restrict__ keys, const u32* __restrict__ values, i64 n, i64 base,
                  i64 digit_bits, i64 pass, Progress* progress, u32* __restrict__ keys_out,
                  u32* __restrict__ values_out) {
    __shared__ uint2 ordered[BATCH];
    __shared__ u32 warp_places[WARPS][DIGITS];
    __shared__ u32 shifts[DIGITS];  // from a place in `ordered` to one in the output
    __shared__ int ticket;

    // Batches are taken in the order that blocks start, so every one that we wait for is running.
    if (threadIdx.x == 0) ticket = atomicAdd(&progress->next_batch[pass], 1u);
    for (int warp = 0; warp < WARPS; ++warp) warp_places[warp][threadIdx.x] = 0;
    __syncthreads();
    const int batch = ticket, shift = pass * digit_bits;
    const i64 first = i64(batch) * BATCH;
    const int size = min(n - first, i64(BATCH));
    const int mine = warp_index() * WARP * ITEMS + lane_index();  // then every 32nd
    const u32 digit_mask = (1u << digit_bits) - 1;
    const auto digit_of = [&](u32 key) { return (key - u32(base)) >> shift & digit_mask; };

    // The last batch is padded with the greatest digit. That sorts last, and no batch follows.
    u32 key[ITEMS], value[ITEMS], rank[ITEMS];
    const int left = size - mine;
    const u32* my_keys = keys + first + mine;
#pragma unroll
    for (int item = 0; item < ITEMS; ++item)
        key[item] = item * WARP < left ? __ldcs(my_keys + item * WARP) : u32(base) - 1;

    // Rank each pair among its warp's pairs of the same digit.
    u32* places = warp_places[warp_index()];
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const u32 digit = digit_of(key[item]), peers = same_digit(digit);
        rank[item] = places[digit] + __popc(bits_below(peers, lane_index()));
        __syncwarp();
        if (peers >> lane_index() == 1) places[digit] = rank[item] + 1;  // the last of the peers
        __syncwarp();
    }
    // The values arrive while the counts are being added up.
    const int values_left = values ? left : 0;
    const u32* my_values = values + first + mine;
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const u32 row = u32(first) + mine + item * WARP;
        value[item] = item * WARP < values_left ? __ldcs(my_values + item * WARP) : row;
    }
    __syncthreads();

    // Thread d publishes the batch's count of digit d, and gives each warp its place.
    u32 count = 0, unused;
    for (int warp = 0; warp < WARPS; ++warp) count += warp_places[warp][threadIdx.x];
    volatile u64* status = progress->status + threadIdx.x;
    const u32 own_tag = 2 * pass + 1;
    if (batch) status[i64(batch) * DIGITS] = u64(own_tag) << 32 | count;
    const u32 local_start = block_exclusive_sum(count, unused);
    for (u32 warp = 0, place = local_start; warp < WARPS; ++warp) {
        const u32 held = warp_places[warp][threadIdx.x];
        warp_places[warp][threadIdx.x] = place;
        place += held;
    }
    __syncthreads();

#pragma unroll
    for (int item = 0; item < ITEMS; ++item)
        ordered[places[digit_of(key[item])] + rank[item]] = make_uint2(key[item], value[item]);

    const u32 start = batch ? look_back(status, batch, own_tag)
                            : block_exclusive_sum(progress->histogram[pass][threadIdx.x], unused);
    status[i64(batch) * DIGITS] = u64(own_tag + 1) << 32 | (start + count);
    shifts[threadIdx.x] = start - local_start;
    __syncthreads();

#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const int i = item * BLOCK + threadIdx.x;
        const uint2 pair = ordered[i];
        const u32 place = shifts[digit_of(pair.x)] + i;
        if (i < size) keys_out[place] = pair.x, values_out[place] = pair.y;
    }
}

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

// The most points in any of `count` spans. Span i begins at run i, or, given `firsts`, at run
// firsts[i], and ends where the next begins.
KERNEL find_longest_span(const u32* __restrict__ starts, const i64* __restrict__ firsts, i64 count,
                         u32* longest) {
    auto start = [&](i64 i) { return starts[firsts ? firsts[min(i, count)] : min(i, count)]; };
    const u32 length = warp_max(start(thread_index() + 1) - start(thread_index()));
    if (lane_index() == 0 && length > *longest) atomicMax(longest, length);
}
