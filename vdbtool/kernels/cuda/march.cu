// Cast a ray through each pixel. Nothing about the grid need hold: see accessor.cuh.
//
// variants: LEVEL_SET=0|1
#include "pixels.cuh"
#include "tracer.cuh"

// A vector for each pixel (x, y).
struct Sweep {
    f64 corner[3], right[3], down[3];

    __device__ void at(int x, int y, f64 (&v)[3]) const {
        for (int axis = 0; axis < 3; ++axis)
            v[axis] = corner[axis] + x * right[axis] + y * down[axis];
    }
};

// A pixel at depth t is at start + t * direction, where voxel i runs from i to i + 1.
struct Rays {
    Sweep start, direction;
    i32 width, height;
};

// A thread owns a pixel, and a warp a patch of 8 by 4, whose rays meet the same nodes and so stay
// in step. The latency of dependent loads bounds its speed.
KERNEL march(const __grid_constant__ Target target, const __grid_constant__ Rays rays, f32* depths,
             int3* voxels) {
    const int patch = thread_index() / WARP, patches_across = (rays.width + 7) / 8;
    const int x = patch % patches_across * 8 + lane_index() % 8;
    const int y = patch / patches_across * 4 + lane_index() / 8;
    if (x >= rays.width || y >= rays.height) return;
    f64 from[3], direction[3];
    rays.start.at(x, y, from);
    rays.direction.at(x, y, direction);
    Tracer<LEVEL_SET> tracer(target);
    for (tracer.start(from, direction, FAR); tracer.going();) tracer.step();
    const f32 depth = tracer.ray.t;
    const bool is_hit = tracer.hit && depth < FAR;
    depths[y * rays.width + x] = is_hit ? depth : FAR;
    voxels[y * rays.width + x] = is_hit ? tracer.ijk : make_int3(0, 0, 0);
}
