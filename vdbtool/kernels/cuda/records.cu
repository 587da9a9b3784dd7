// Take columns out of a file's fixed-size records, which were uploaded as they are.
#include "common.cuh"

struct Column {
    u32 record_bytes;
    u32 number_bytes;
    u32 row_bytes;  // one number, or three
    u32 big_endian;
    u32 mask;        // the bits of each byte that are the column's
    u32 offsets[3];  // of each number in a record
};

// Numbers that are stored as little-endian i32, and wanted as f64.
struct Scaled {
    u32 record_bytes;
    u32 width;  // the numbers in a row
    u32 offsets[3];
    f64 scaling[3][2];  // each number's scale, and what is then added
};

// A thread owns an output byte, since records need not be aligned. The bus is slower than this.
KERNEL unpack_column(const u8* __restrict__ records, i64 out_bytes,
                     const __grid_constant__ Column column, u8* __restrict__ out) {
    const u32 i = thread_index();
    if (i >= out_bytes) return;
    const u32 row = i / column.row_bytes, number = i % column.row_bytes / column.number_bytes;
    const u32 byte = i % column.number_bytes;
    const u32 stored = records[row * column.record_bytes + column.offsets[number] +
                               (column.big_endian ? column.number_bytes - 1 - byte : byte)];
    out[i] = (stored & column.mask) >> (__ffs(column.mask) - 1);
}

// A thread owns a number. The product is rounded before the sum, as NumPy's is.
KERNEL unpack_scaled(const u8* __restrict__ records, i64 numbers,
                     const __grid_constant__ Scaled column, f64* __restrict__ out) {
    const u32 i = thread_index();
    if (i >= numbers) return;
    const u32 row = i / column.width, number = i % column.width;
    i32 steps;
    memcpy(&steps, records + row * column.record_bytes + column.offsets[number], sizeof steps);
    out[i] = steps * column.scaling[number][0] + column.scaling[number][1];
}

// A thread owns a record, and a warp adds to the total.
KERNEL count_flagged(const u8* __restrict__ records, i64 count, i64 record_bytes, i64 offset,
                     i64 mask, u64* total) {
    const i64 i = thread_index();
    const u32 flagged = warp_sum<u32>(i < count && (records[i * record_bytes + offset] & mask));
    if (lane_index() == 0 && flagged) atomicAdd(total, u64(flagged));
}
