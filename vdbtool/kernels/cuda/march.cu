// Cast a ray through each pixel, and find the first active voxel or a level set's zero crossing.
//
// This is a hierarchical DDA. A lookup ends at a cube of one state: a voxel, or a tile 8, 128 or
// 4096 wide. The ray leaves that cube in one step, and the accessor's cache makes the next lookup
// begin at the lowest node that the step did not leave.
//
// Rays are parallel, so each axis that they run down is mirrored once, on the host (voxel i
// becomes ~i), and every step is upwards. The voxel is tracked as integers and each step moves it
// on, so no rounding can stall a ray. Nothing about the grid need hold: see accessor.cuh.
//
// variants: LEVEL_SET=0|1
#include "accessor.cuh"
#include "pixels.cuh"

// In mirrored coordinates, where voxel i runs from i to i + 1. Pixel (x, y) at depth t is at
// corner + x * right + y * down + t * forward.
struct Rays {
    f64 corner[3], right[3], down[3];
    f64 forward[3], inverse[3];  // positive and finite
    i32 low[3], high[3];         // the voxels to search, inclusive
    i32 mirror[3];               // 0, or every bit
    i32 width, height;

    __device__ int3 unmirrored(i32 i, i32 j, i32 k) const {
        return make_int3(i ^ mirror[0], j ^ mirror[1], k ^ mirror[2]);
    }
};

struct Ray {
    const Rays& rays;
    f64 start[3];

    __device__ f64 at(f64 t, int axis) const { return start[axis] + t * rays.forward[axis]; }
    __device__ f64 reaches(f64 plane, int axis) const {
        return (plane - start[axis]) * rays.inverse[axis];
    }

    // The voxel at depth t along one axis, which is known to lie from `least` to `greatest`.
    __device__ i32 voxel(f64 t, int axis, i32 least, i32 greatest) const {
        return min(max(__double2int_rd(at(t, axis)), least), greatest);
    }
};

// The level set at depth t, interpolated between the eight voxel centres around.
__device__ inline f64 distance(const Tree& tree, Accessor<CACHE_ALL>& accessor, const Ray& ray,
                               f64 t) {
    i32 base[3];
    f64 fraction[3];
    for (int axis = 0; axis < 3; ++axis) {
        const f64 centred = ray.at(t, axis) - 0.5;
        base[axis] = min(__double2int_rd(centred), I32_MAX - 1);
        fraction[axis] = centred - base[axis];
    }
    f64 sum = 0;
#pragma unroll 1
    for (int corner = 0; corner < 8; ++corner) {
        const int i = corner >> 2, j = corner >> 1 & 1, k = corner & 1;
        const f64 weight = (i ? fraction[0] : 1 - fraction[0]) *
                           (j ? fraction[1] : 1 - fraction[1]) *
                           (k ? fraction[2] : 1 - fraction[2]);
        const int3 ijk = ray.rays.unmirrored(base[0] + i, base[1] + j, base[2] + k);
        sum += weight * tree.number(accessor.find(ijk));
    }
    return sum;
}

// The depth of the hit, and its voxel in `ijk`; or FAR.
__device__ inline f32 trace(const Tree& tree, const Ray& ray, int3& ijk) {
    const Rays& rays = ray.rays;
    f64 t = 0, end = FAR;
    for (int axis = 0; axis < 3; ++axis) {
        t = max(t, ray.reaches(rays.low[axis], axis));
        end = min(end, ray.reaches(rays.high[axis] + 1.0, axis));
    }
    i32 voxel[3];
    for (int axis = 0; axis < 3; ++axis)
        voxel[axis] = ray.voxel(t, axis, rays.low[axis], rays.high[axis]);

    Accessor<CACHE_ALL> accessor(tree);
    while (t < end) {
        ijk = rays.unmirrored(voxel[0], voxel[1], voxel[2]);
        const Place place = accessor.find(ijk);
        const bool active = tree.is_active(place);
        if (active && !LEVEL_SET) return t;

        i32 last[3];
        f64 leaves[3];
        for (int axis = 0; axis < 3; ++axis) {
            last[axis] = voxel[axis] | (place.span() - 1);
            leaves[axis] = ray.reaches(last[axis] + 1.0, axis);
        }
        const f64 next = min(min(leaves[0], leaves[1]), leaves[2]);
        if (active) {
            if (const f64 after = distance(tree, accessor, ray, next); after <= 0) {
                const f64 before = distance(tree, accessor, ray, t);
                const f64 share = before / (before - after);
                return before > 0 && share <= 1 ? t + (next - t) * share : t;
            }
        }
        t = next;
        for (int axis = 0; axis < 3; ++axis)  // a voxel that wraps around is past `end`
            voxel[axis] = leaves[axis] == t ? i32(u32(last[axis]) + 1)
                                            : ray.voxel(t, axis, voxel[axis], last[axis]);
    }
    ijk = make_int3(0, 0, 0);
    return FAR;
}

// A thread owns a pixel, and a warp a patch of 8 by 4, whose rays meet the same nodes and so stay
// in step. The latency of dependent loads bounds its speed.
KERNEL march(const __grid_constant__ Tree tree, const __grid_constant__ Rays rays, f32* depths,
             int3* voxels) {
    const int patch = thread_index() / WARP, patches_across = (rays.width + 7) / 8;
    const int x = patch % patches_across * 8 + lane_index() % 8;
    const int y = patch / patches_across * 4 + lane_index() / 8;
    if (x >= rays.width || y >= rays.height) return;
    Ray ray = {rays};
    for (int axis = 0; axis < 3; ++axis)
        ray.start[axis] = rays.corner[axis] + x * rays.right[axis] + y * rays.down[axis];
    int3 ijk;
    depths[y * rays.width + x] = trace(tree, ray, ijk);
    voxels[y * rays.width + x] = ijk;
}
