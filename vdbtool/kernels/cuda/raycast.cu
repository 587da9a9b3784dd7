// Cast rays that are given in world space. cpu/raycast.py is the same, operation for operation.
//
// A direction is scaled by a power of two and turned by the grid's inverse matrix over its largest
// number, which for cubic voxels is the identity. So it is not rounded, and a ray that is aimed
// through corners goes through them.
//
// variants: LEVEL_SET=0|1
#include "answers.cuh"
#include "map.cuh"
#include "tracer.cuh"

constexpr f64 NEAR = 0x1p20;  // voxels: a ray from farther is first brought up to the box
constexpr int MOST_MOVES = 64;  // each gains 40 bits

struct Aim {
    Positions origins;     // with the grid's transform
    Positions directions;  // with its inverse matrix over `scale`
    f64 scale;
    f64 max_distance;
};

struct WorldRay {
    f64 origin[3], direction[3];  // the direction's largest number is from 1 up to 2
    f64 heading[3];               // that direction, along the grid's axes
    f64 moved = 0;                // directions from the origin that was given

    __device__ WorldRay(const Aim& aim, i64 row) {
        aim.origins.read(row, origin);
        aim.directions.read(row, direction);
        int exponent;
        frexp(largest(direction), &exponent);
        for (f64& part : direction) part = ldexp(part, 1 - exponent);
        aim.directions.turn(direction, heading);
    }

    // Far away, neighbouring planes would be reached at the same rounded time. Each move stops just
    // short of the box, and adds its product's rounding error back so as to stay on the ray.
    __device__ void approach(const Aim& aim, const Box& box) {
        const f64 pace = largest(heading) * aim.scale;
        for (int move = 0; move < MOST_MOVES; ++move) {
            f64 offset[3], at[3], time = 0;
            for (int axis = 0; axis < 3; ++axis)
                offset[axis] = origin[axis] - aim.origins.origin[axis];
            aim.directions.turn(offset, at);
            for (int axis = 0; axis < 3; ++axis) {
                const f64 side = heading[axis] < 0 ? box.high[axis] + 2.0 : box.low[axis] - 2.0;
                if (heading[axis]) time = fmax(time, (side / aim.scale - at[axis]) / heading[axis]);
            }
            if (!(time * pace > NEAR)) return;
            time *= 1 - 0x1p-40;
            for (int axis = 0; axis < 3; ++axis) {
                const f64 step = time * direction[axis];
                origin[axis] = origin[axis] + step + fma(time, direction[axis], -step);
            }
            moved += time;
        }
    }

    __device__ f64 length() const {
        return sqrt(direction[0] * direction[0] + direction[1] * direction[1] +
                    direction[2] * direction[2]);
    }

    __device__ static f64 largest(const f64 (&v)[3]) {
        return fmax(fmax(fabs(v[0]), fabs(v[1])), fabs(v[2]));
    }
};

// A thread for each ray. The latency of dependent loads bounds its speed.
KERNEL cast(const __grid_constant__ Target target, const __grid_constant__ Aim aim, i64 count,
            const __grid_constant__ Answers answers) {
    const i64 row = thread_index();
    if (row >= count) return;
    WorldRay world(aim, row);
    world.approach(aim, target.box);
    f64 from[3];
    aim.origins.to_index(world.origin, from);
    for (f64& coordinate : from) coordinate += 0.5;
    // The limit is generous, and the distance itself is tested below.
    const f64 length = world.length();
    const f64 limit = (aim.max_distance / length * (1 + 0x1p-40) - world.moved) * aim.scale + 1;

    Traversal ray(from, world.heading, target.box, limit);
    int3 ijk;
    if (trace<LEVEL_SET>(target, ray, ijk)) {
        const f64 time = ray.t / aim.scale, distance = (world.moved + time) * length;
        f64 at[3];
        for (int axis = 0; axis < 3; ++axis)
            at[axis] = world.origin[axis] + time * world.direction[axis];
        if (distance <= aim.max_distance) return answers.found(target.tree, row, ijk, distance, at);
    }
    answers.missed(target.tree, row);
}
