// Reduce each voxel's run of values to one.
//
// In: values in voxel order, and starts[r], where run r begins. Out: a result for each run.
// A thread walks a whole run, so the host first cuts long runs into groups (split_runs) and then
// reduces the groups' results. A float sum is added up in the same groups either way.
//
// All but sums work on keys (see keys.cuh).
//
// variants: VALUE=u8|i8|i16|u16|i32|u32|f32|i64|u64|f64
// variants: WIDE=f64|i64|i64|i64|i64|i64|f64|i64|u64|f64
#include "keys.cuh"

using Key = Keys<VALUE>::Key;

enum Pick { MIN, MAX, FIRST, LAST };
enum Term { NUMBERS, ONES, SUBTOTALS };  // a NaN is left out, unless a subtotal came to be one

__device__ inline bool is_absent(Key key) { return IS_FLOAT<VALUE> && key == Keys<VALUE>::LAST; }

KERNEL make_keys(const VALUE* __restrict__ rows, i64 n, i64 width, i64 column, Key* keys) {
    const i64 i = thread_index();
    if (i < n) keys[i] = Keys<VALUE>::of(rows[i * width + column]);
}

KERNEL read_keys(const Key* __restrict__ keys, i64 n, WIDE* values) {
    const i64 i = thread_index();
    if (i < n) values[i] = Keys<VALUE>::value(keys[i]);
}

// Run r gets the groups from r + starts[r] / size on. That leaves room for all of its values, and
// needs no prefix sum; the price is that a run may end in an empty group.
// A thread owns a run, and its warp helps with one that has several groups.
KERNEL split_runs(const u32* __restrict__ starts, i64 runs, i64 group_size, i64 groups,
                  u32* __restrict__ group_starts, u32* __restrict__ first_groups) {
    const u32 run = min(thread_index(), runs), size = group_size;
    const u32 begin = starts[run], end = starts[min(run + 1ll, runs)], first = run + begin / size;
    const u32 count = run < runs ? 1 + end / size - begin / size : groups + 1 - first;
    if (thread_index() == run) first_groups[run] = first, group_starts[first] = begin;
    const bool is_long = thread_index() == run && count > 1;
    for (u32 lanes = __ballot_sync(ALL_LANES, is_long); lanes; lanes &= lanes - 1) {
        const int owner = __ffs(lanes) - 1;
        const auto of_owner = [=](u32 own) { return __shfl_sync(ALL_LANES, own, owner); };
        const i64 from = of_owner(begin), to = of_owner(end), at = of_owner(first);
        for (i64 i = 1 + lane_index(), n = of_owner(count); i < n; i += WARP)
            group_starts[at + i] = min(from + i * size, to);
    }
}

// A thread owns one column of one run.
KERNEL sum_runs(const VALUE* __restrict__ rows, i64 width, const u32* __restrict__ starts,
                i64 runs, i64 term, i64 group, WIDE* sums) {
    const i64 run = thread_index() / width, column = thread_index() % width;
    if (run >= runs) return;
    WIDE sum = 0;
    for (i64 i = starts[run], end = starts[run + 1]; i < end;) {
        WIDE part = 0;
        for (const i64 stop = min(i + group, end); i < stop; ++i) {
            const VALUE value = rows[i * width + column];
            if (value == value || term == SUBTOTALS) part += term == ONES ? WIDE(1) : WIDE(value);
        }
        sum += part;
    }
    sums[thread_index()] = sum;
}

// An empty group repeats the key before it, which changes none of these picks.
KERNEL pick_runs(const Key* __restrict__ keys, const u32* __restrict__ starts, i64 runs, i64 pick,
                 Key* picked) {
    const i64 run = thread_index();
    if (run >= runs) return;
    const i64 end = starts[run + 1], begin = min(i64(starts[run]), end - 1);
    Key best = keys[begin];
    for (i64 i = begin + 1; i < end; ++i) {
        const Key key = keys[i];
        const bool better = pick == MIN ? key < best : pick == MAX ? key > best : pick == LAST;
        if (!is_absent(key) && (better || is_absent(best))) best = key;
    }
    picked[run] = best;
}

// From here on, each run's keys are ascending.

// The keys on either side of the place that is `fraction` of the way along each run, and how far
// that place is from the lower towards the upper.
KERNEL find_quantiles(const Key* __restrict__ keys, const u32* __restrict__ starts, i64 runs,
                      f64 fraction, Key* lower, Key* upper, f64* weights) {
    const i64 run = thread_index();
    if (run >= runs) return;
    const i64 begin = starts[run];
    const i64 end = partition_point(begin + 1, starts[run + 1], [&](i64 i) {
        return !is_absent(keys[i]);
    });
    const f64 place = f64(end - begin - 1) * fraction, below = floor(place);
    lower[run] = keys[begin + i64(below)];
    upper[run] = keys[begin + i64(below) + (place > below)];
    weights[run] = place - below;
}

// A thread owns a key. The first of equal keys measures their streak by doubling, and offers
// | length: 32 | ~place: 32 | to its run, so the longest wins, and of those the smallest key.
KERNEL vote_modes(const Key* __restrict__ keys, const u32* __restrict__ run_of, i64 n, u64* votes) {
    const i64 first = thread_index();
    if (first >= n) return;
    const Key key = keys[first];
    const u32 run = run_of[first];
    const auto same = [&](i64 i) { return keys[i] == key && run_of[i] == run; };
    if (first && same(first - 1)) return;
    i64 reach = 1;
    while (first + reach < n && same(first + reach)) reach *= 2;
    const i64 end = partition_point(first + reach / 2 + 1, min(first + reach, n), same);
    const u64 vote = u64(is_absent(key) ? 0 : end - first) << 32 | ~u32(first);
    if (vote > votes[run]) atomicMax(votes + run, vote);
}

KERNEL elect_modes(const Key* __restrict__ keys, const u64* __restrict__ votes, i64 runs,
                   Key* modes) {
    const i64 run = thread_index();
    if (run < runs) modes[run] = keys[~u32(votes[run])];
}
