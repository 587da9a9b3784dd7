// Count the positions that are exactly 0,0,0. Every file that is read needs this, and it is apart
// from measure.cu so that a first build need not compile that.
//
// variants: REAL=f32|f64
#include "common.cuh"

KERNEL count_zeros(const REAL* __restrict__ xyz, i64 n, u64* total) {
    u64 zeros = 0;
#pragma unroll 4
    for (i64 i = thread_index(); i < n; i += thread_count())
        zeros += xyz[3 * i] == 0 && xyz[3 * i + 1] == 0 && xyz[3 * i + 2] == 0;
    zeros = warp_sum(zeros);
    if (lane_index() == 0 && zeros) atomicAdd(total, zeros);
}
