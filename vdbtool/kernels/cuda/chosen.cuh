// A warp's rows, and where those of them that were chosen go once the others are left out.
#pragma once
#include "common.cuh"

constexpr int ROWS_PER_THREAD = 4;
constexpr int ROWS_PER_WARP = ROWS_PER_THREAD * WARP;

#define FOR_EACH_ROW _Pragma("unroll") for (int item = 0; item < ROWS_PER_THREAD; ++item)

// Consecutive rows. An item is 32 of them, one for each lane.
struct WarpRows {
    i64 first, count;

    __device__ WarpRows(i64 count) : first(thread_index() / WARP * ROWS_PER_WARP), count(count) {}
    __device__ i64 row(int item) const { return first + item * WARP + lane_index(); }
    __device__ bool exists(int item) const { return row(item) < count; }
    __device__ i64 clamped(int item) const { return min(row(item), count - 1); }
};

struct Choice {
    const u32* words;   // a bit for each row, in masks of 512. Null chooses every row
    const i64* starts;  // the bits before each mask
};

// The part of a Choice that concerns a warp's rows, at least one of which exists.
struct WarpChoice {
    u32 bits[ROWS_PER_THREAD];
    i64 before[ROWS_PER_THREAD];

    __device__ WarpChoice(const Choice& choice, const WarpRows& rows) {
        i64 kept = rows.first;
        if (choice.words) {
            const i64 mask = rows.first / 512;
            const int own = rows.first % 512 / WARP;
            const u32 word = choice.words[16 * mask + lane_index() % 16];
            kept = choice.starts[mask] + warp_sum(lane_index() < own ? __popc(word) : 0);
            FOR_EACH_ROW bits[item] = __shfl_sync(ALL_LANES, word, own + item);
        } else {
            FOR_EACH_ROW bits[item] = __ballot_sync(ALL_LANES, rows.exists(item));
        }
        FOR_EACH_ROW before[item] = kept, kept += __popc(bits[item]);
    }

    __device__ bool has(int item, int lane) const { return bits[item] >> lane & 1; }
    __device__ i64 place(int item, int lane) const {
        return before[item] + __popc(bits_below(bits[item], lane));
    }
};
