// Choose the point of each voxel that is nearest to its centre.
//
// In: `order`, which lists rows by voxel, and starts[r], where run r begins in it. Out: a row for
// each run. As for reduce.cu, the host cuts long runs into groups, and then takes their choices.
//
// variants: REAL=f32|f64
#include "transform.cuh"

// A thread owns a run. Of equally near points it keeps the first. An empty group repeats the point
// before it, which changes nothing.
KERNEL choose_nearest(const REAL* __restrict__ xyz, const u32* __restrict__ order,
                      const u32* __restrict__ starts, i64 runs,
                      const __grid_constant__ Lattice lattice, f64 size_x, f64 size_y, f64 size_z,
                      u32* __restrict__ chosen) {
    const i64 run = thread_index();
    if (run >= runs) return;
    const f64 size[3] = {size_x, size_y, size_z};
    const i64 end = starts[run + 1], begin = min(i64(starts[run]), end - 1);
    f64 least = 0;
    u32 nearest = 0;
    for (i64 i = begin; i < end; ++i) {
        const u32 row = order[i];
        f64 squared = 0;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const f64 world = xyz[3ll * row + axis];
            const f64 voxel = nearest_voxel(lattice.to_index(world, axis));
            const f64 offset = world - (voxel * size[axis] + lattice.origin[axis]);
            squared += offset * offset;
        }
        if (i == begin || squared < least) least = squared, nearest = row;
    }
    chosen[run] = nearest;
}
