// Take one column out of a file's fixed-size records, which were uploaded as they are.
#include "common.cuh"

struct Column {
    u32 record_bytes;
    u32 number_bytes;
    u32 row_bytes;  // one number, or three
    u32 big_endian;
    u32 offsets[3];  // of each number in a record
};

// A thread owns an output byte, since records need not be aligned. The bus is slower than this.
KERNEL unpack_column(const u8* __restrict__ records, i64 out_bytes,
                     const __grid_constant__ Column column, u8* __restrict__ out) {
    const u32 i = thread_index();
    if (i >= out_bytes) return;
    const u32 row = i / column.row_bytes, number = i % column.row_bytes / column.number_bytes;
    const u32 byte = i % column.number_bytes;
    out[i] = records[row * column.record_bytes + column.offsets[number] +
                     (column.big_endian ? column.number_bytes - 1 - byte : byte)];
}
