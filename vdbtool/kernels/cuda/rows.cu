// Move rows of WIDTH numbers into their place in a grid: reordered, converted or encoded.
//
// A thread owns single numbers and not whole rows, so stores are coalesced for any row size.
// Reordering is bound by scattered reads, so each thread keeps several of them in flight.
//
// variants: FROM=f32|f64|u8|i8|u16|i64|u64|f64|u32 TO=f32|u16|u8|i16|u32|f64|i64|f32|f32 WIDTH=3|1
#include "nan.cuh"
#include "transform.cuh"

constexpr int ITEMS = 4;

// out[row] = convert(in[order[row]]), for each number of the row.
template <typename Convert>
__device__ inline void reorder(const FROM* __restrict__ in, const u32* __restrict__ order,
                               i64 rows, TO* __restrict__ out, Convert convert) {
    const i64 first = i64(blockIdx.x) * BLOCK * ITEMS + threadIdx.x, count = rows * WIDTH;
    FROM held[ITEMS];
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const u64 i = min(first + item * BLOCK, count - 1);
        held[item] = in[u64(order[i / WIDTH]) * WIDTH + i % WIDTH];
    }
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const u64 i = first + item * BLOCK;
        if (i < count) out[i] = convert(held[item], i % WIDTH);
    }
}

KERNEL gather_rows(const FROM* in, const u32* order, i64 rows, TO* out) {
    reorder(in, order, rows, out, [](FROM value, int) { return TO(value); });
}

// Positions in voxel coordinates: whole, or as the offset from their voxel's centre.
// grid/encodings.py has the rules.
KERNEL encode_positions(const FROM* xyz, const u32* order, i64 rows, TO* out,
                        const __grid_constant__ Lattice lattice, i64 within_voxel) {
    reorder(xyz, order, rows, out, [&](FROM world, int axis) {
        const f64 index = lattice.to_index(world, axis);
        if (!within_voxel) return TO(index);
        const f64 offset = index - nearest_voxel(index);
        return IS_FLOAT<TO> ? TO(offset) : TO(f64(TO(-1)) * (offset + 0.5));
    });
}

// The whole numbers that a channel's type holds. `high` is below `low` for a float type.
struct Limits {
    i64 low;
    i64 high;
};

__device__ inline bool fit(f64 value, Limits range, TO& out) {
    if (range.low <= range.high) {
        value = rint(value);
        out = TO(value);
        return value >= f64(range.low) && value < f64(u64(range.high) + 1);
    }
    if constexpr (IS_FLOAT<TO>) {  // only infinity may stay infinite
        out = with_plain_nan<TO>(value);
        return out - out == 0 || value - value != 0;
    }
    return false;
}

// A thread owns one number. `misfit` receives the greatest complemented index of those that do
// not fit, which names the first of them whatever the order of the atomics.
KERNEL store_rows(const FROM* __restrict__ in, i64 count, Limits range, TO* __restrict__ out,
                  u64* misfit) {
    const i64 i = thread_index();
    if (i >= count) return;
    const FROM value = in[i];
    TO stored = TO(value);
    bool fits = true;
    if (IS_FLOAT<FROM>)
        fits = fit(value, range, stored);
    else if (range.low <= range.high)
        fits = value < 0 ? i64(value) >= range.low : u64(value) <= u64(range.high);
    out[i] = stored;
    if (!fits && ~u64(i) > *misfit) atomicMax(misfit, ~u64(i));
}
