// Move positions by a 3 x 4 matrix, and turn normals with them.
//
// variants: REAL=f32|f64
#include "chosen.cuh"
#include "transform.cuh"

// Moves only the chosen rows, and packs them. It is bound by its stores, so a warp lays its results
// out in shared memory and writes whole lines.
KERNEL move_positions(const REAL* __restrict__ xyz, i64 count,
                      const __grid_constant__ Motion motion,
                      const __grid_constant__ Choice choice, f64* __restrict__ out) {
    __shared__ f64 staged[WARPS][3 * ROWS_PER_WARP];
    const WarpRows rows(count);
    if (rows.first >= count) return;
    REAL stored[ROWS_PER_THREAD][3];
    FOR_EACH_ROW for (int axis = 0; axis < 3; ++axis)
        stored[item][axis] = __ldcs(xyz + 3 * rows.clamped(item) + axis);

    const WarpChoice chosen(choice, rows);
    f64* own = staged[warp_index()];
    int numbers = 0;
    FOR_EACH_ROW {
        numbers += 3 * __popc(chosen.bits[item]);
        if (!chosen.has(item, lane_index())) continue;
        const f64 p[3] = {stored[item][0], stored[item][1], stored[item][2]};
        const int place = chosen.place(item, lane_index()) - chosen.before[0];
        for (int axis = 0; axis < 3; ++axis)
            own[3 * place + axis] = motion.moved(p, axis);
    }
    __syncwarp();
    for (int i = lane_index(); i < numbers; i += WARP) out[3 * chosen.before[0] + i] = own[i];
}

__device__ inline f64 length_of(const f64 (&v)[3]) {
    return sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
}

// A thread owns a normal, which keeps its length. One that has no direction stays as it is.
KERNEL turn_normals(const REAL* __restrict__ normals, i64 count,
                    const __grid_constant__ Motion motion, REAL* __restrict__ out) {
    const i64 i = thread_index();
    if (i >= count) return;
    const REAL stored[3] = {normals[3 * i], normals[3 * i + 1], normals[3 * i + 2]};
    const f64 n[3] = {stored[0], stored[1], stored[2]};
    const f64 turned[3] = {motion.turned(n, 0), motion.turned(n, 1), motion.turned(n, 2)};
    const f64 scale = length_of(n) / length_of(turned);
    const bool has_direction = scale > 0 && scale - scale == 0;
    for (int axis = 0; axis < 3; ++axis)
        out[3 * i + axis] = has_direction ? REAL(turned[axis] * scale) : stored[axis];
}
