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

constexpr int THREADS = 128;
constexpr int RESIDENT_BLOCKS = 5;  // with more, the registers would not hold a step's state
constexpr int FEW = 20;             // rays going, at which a warp takes more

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
    f64 moved;                    // directions from the origin that was given

    __device__ void read(const Aim& aim, i64 row) {
        aim.origins.read(row, origin);
        aim.directions.read(row, direction);
        int exponent;
        frexp(largest(direction), &exponent);
        for (f64& part : direction) part = ldexp(part, 1 - exponent);
        moved = 0;
    }

    // Far away, neighbouring planes would be reached at the same rounded time. Each move stops just
    // short of the box, and adds its product's rounding error back so as to stay on the ray.
    __device__ void approach(const Aim& aim, const f64 (&heading)[3], const Box& box) {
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

__device__ inline WorldRay begin(const Aim& aim, const Box& box, i64 row,
                                 Tracer<LEVEL_SET>& tracer) {
    WorldRay world;
    f64 heading[3], from[3];
    world.read(aim, row);
    aim.directions.turn(world.direction, heading);
    world.approach(aim, heading, box);
    aim.origins.to_index(world.origin, from);
    for (f64& coordinate : from) coordinate += 0.5;
    // The limit is generous, and `finish` tests the distance itself.
    const f64 longest = aim.max_distance / world.length() * (1 + 0x1p-40) - world.moved;
    tracer.start(from, heading, longest * aim.scale + 1);
    return world;
}

__device__ inline void finish(const Aim& aim, const Tree& tree, i64 row, const WorldRay& world,
                              const Tracer<LEVEL_SET>& tracer, const Answers& answers) {
    const f64 time = tracer.ray.t / aim.scale, distance = (world.moved + time) * world.length();
    f64 at[3];
    for (int axis = 0; axis < 3; ++axis)
        at[axis] = world.origin[axis] + time * world.direction[axis];
    if (tracer.hit && distance <= aim.max_distance)
        answers.found(tree, row, tracer.ijk, distance, at);
    else answers.missed(tree, row);
}

// The longest of 32 rays takes three times the steps of the average one, so with a thread for each
// ray most lanes would idle. Here a warp steps only until it has few rays going. Its other lanes
// then give their answers and take new rays, by the counter `taken`, which starts as zero.
KERNEL __launch_bounds__(THREADS, RESIDENT_BLOCKS)
cast(const __grid_constant__ Target target, const __grid_constant__ Aim aim, i64 count, u64* taken,
     const __grid_constant__ Answers answers) {
    __shared__ WorldRay worlds[THREADS];  // no step needs them, so they do not take registers
    Tracer<LEVEL_SET> tracer(target);
    for (i64 row = -1; __any_sync(ALL_LANES, row < count);) {
        if (!tracer.going() && row < count) {
            if (row >= 0) finish(aim, target.tree, row, worlds[threadIdx.x], tracer, answers);
            row = atomicAdd(taken, 1);
            if (row < count) worlds[threadIdx.x] = begin(aim, target.box, row, tracer);
        }
        const int few = __all_sync(ALL_LANES, row < count) ? FEW : 0;
        while (__popc(__ballot_sync(ALL_LANES, tracer.going())) > few)
            if (tracer.going()) tracer.step();
    }
}
