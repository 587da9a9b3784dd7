// Pool the rows of each voxel's points, column by column, straight into a grid.
//
// In: rows in input order, `order`, which lists them by voxel, and starts[r], where run r begins in
// that list. Out: a row of type TO for each run. A row is read once, and is never copied. If
// WEIGHTED, each row counts as often as its weight says, and one of weight 0 is left out.
//
// A thread owns COLUMNS neighbouring columns of one run, so a row's threads read it in whole
// sectors. The latency of those scattered reads bounds the speed, so each thread has AHEAD of them
// in flight. Sums are added in the order of sum_runs in reduce.cu. Likewise the host cuts long runs
// into groups, whose *tallies* are then pooled as if they were rows.
//
// variants: HOW=MEAN|STD|SUM|MIN|MAX|FIRST|LAST COLUMNS=4|1|1|4|1|4|1 PACKS=8|1|5|2|7|256|33
// variants: VALUE=f32|u16|f64|u8|f32|f64|i64 TO=f32|f32|f64|u8|f64|f64|i64 WEIGHTED=0|1|1|0|0|0|0
#include "keys.cuh"
#include "nan.cuh"

enum Pooling { MIN, MAX, FIRST, LAST, SUM, MEAN, STD };

constexpr int GROUP = 128;  // SUM_GROUP
constexpr int AHEAD = 4;
static_assert(GROUP % AHEAD == 0);

#if WEIGHTED
using Weight = f64;
#else
using Weight = u32;
#endif

// What is known of some values of one column. NaN is left out.
template <bool IS_SUM>
struct TallyOf;

template <>
struct alignas(16) TallyOf<true> {
    f64 sum;
    Weight count;

    __device__ void add(VALUE value, f64 mean, Weight weight) {
        const f64 term = HOW == STD ? (value - mean) * (value - mean) : value;
        if (value == value && weight > 0) sum += term * weight, count += weight;
    }
    __device__ void add(const TallyOf& later, f64, Weight) {
        sum += later.sum, count += later.count;
    }
    __device__ TO result() const {
        return with_plain_nan<TO>(HOW == SUM ? sum : HOW == MEAN ? sum / count : sqrt(sum / count));
    }
};

template <>
struct alignas(16) TallyOf<false> {
    Keys<VALUE>::Key key;
    bool found;

    __device__ void add(VALUE value, f64, Weight) {
        add(TallyOf{Keys<VALUE>::of(value), value == value}, 0, 1);
    }
    __device__ void add(const TallyOf& later, f64, Weight) {
        const bool better = HOW == MIN   ? later.key < key
                            : HOW == MAX ? later.key > key
                                         : HOW == LAST;
        if (later.found && (better || !found)) *this = later;
    }
    __device__ TO result() const {
        const VALUE value = Keys<VALUE>::value(found ? key : Keys<VALUE>::LAST);
        return IS_FLOAT<VALUE> ? with_plain_nan<TO>(value) : TO(value);
    }
};

using Tally = TallyOf<(HOW >= SUM)>;

// One thread's columns of a row, which it loads or stores at once. A row is PACKS of these.
template <typename T>
struct alignas(sizeof(T) * COLUMNS < 16 ? sizeof(T) * COLUMNS : 16) Pack {
    T at[COLUMNS];
};

// Writes `tallies` if they are wanted, and otherwise `out`. `means` has a row for each run, and
// is for the deviations of values. `row_at` gives the row at a place in the order.
template <int IN_FLIGHT, typename T, typename Order>
__device__ inline void pool(const Pack<T>* __restrict__ rows, const f64* __restrict__ weights,
                            Order row_at, const u32* __restrict__ starts, i64 runs,
                            const Pack<f64>* __restrict__ means, Pack<Tally>* __restrict__ tallies,
                            Pack<TO>* __restrict__ out) {
    const u64 own = thread_index(), run = own / PACKS;
    if (run >= runs) return;
    rows += own % PACKS;
    const Pack<f64> mean = HOW == STD && means ? means[own] : Pack<f64>{};
    Pack<Tally> total{};
    for (u32 begin = starts[run], left = starts[run + 1] - begin; left;) {
        const u32 length = min(left, u32(GROUP));
        Pack<Tally> group{};
#pragma unroll 1
        for (u32 first = 0; first < length; first += IN_FLIGHT) {
            Pack<T> held[IN_FLIGHT];
            Weight often[IN_FLIGHT];
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) {  // the last row again costs less than a branch
                const u64 row = row_at(begin + min(first + i, length - 1));
                held[i] = rows[row * PACKS], often[i] = WEIGHTED && weights ? weights[row] : 1;
            }
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i)
                for (int c = 0; c < COLUMNS; ++c)
                    if (first + i < length) group.at[c].add(held[i].at[c], mean.at[c], often[i]);
        }
        for (int c = 0; c < COLUMNS; ++c) total.at[c].add(group.at[c], 0, 1);
        begin += length, left -= length;
    }
    if (tallies) {
        tallies[own] = total;
        return;
    }
    Pack<TO> results;
    for (int c = 0; c < COLUMNS; ++c) results.at[c] = total.at[c].result();
    out[own] = results;
}

KERNEL pool_rows(const Pack<VALUE>* __restrict__ rows, const f64* weights,
                 const u32* __restrict__ order, const u32* starts, i64 runs, const Pack<f64>* means,
                 Pack<Tally>* tallies, Pack<TO>* out) {
    const auto row_at = [=](u32 place) { return order[place]; };
    pool<AHEAD>(rows, weights, row_at, starts, runs, means, tallies, out);
}

KERNEL pool_tallies(const Pack<Tally>* rows, const u32* starts, i64 runs, Pack<Tally>* tallies,
                    Pack<TO>* out) {
    pool<1>(rows, nullptr, [](u32 place) { return place; }, starts, runs, nullptr, tallies, out);
}
