// Put columns into the fixed-size records of a point file, which are then downloaded as they are.
#include "common.cuh"

// A thread for each number.
KERNEL widen(const f32* __restrict__ floats, i64 count, f64* __restrict__ doubles) {
    const i64 i = thread_index();
    if (i < count) doubles[i] = floats[i];
}

// A thread owns one record's field, and moves bytes, since records need not be aligned. A batch
// stays in L2 from one field to the next, and the bus is slower than this.
KERNEL fill_field(const u8* __restrict__ values, i64 stride, i64 bytes, i64 count,
                  u8* __restrict__ records, i64 offset, i64 record_bytes) {
    const i64 row = thread_index();
    if (row >= count) return;
    for (int byte = 0; byte < bytes; ++byte)
        records[row * record_bytes + offset + byte] = values[row * stride + byte];
}
