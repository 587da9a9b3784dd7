// From points with radii to distances or fog. kernels/balls.py has the terms, and
// kernels/cpu/balls.py the same arithmetic in NumPy.
//
// Voxels gather and balls do not scatter, so a value is made in a register and stored once. Atomics
// only deal out room, and minima and whole sums do not mind the order that this leaves.
//
// variants: SHAPE=SKIN|FOG|SHEET
#include "layout.cuh"

enum Shape { SKIN, FOG, SHEET };

constexpr f32 WEIGHT_STEPS = 65536;
constexpr f32 VOXEL_STEPS = 256;
constexpr f32 FAR = 3e38f;
constexpr i64 NO_KEY = 0x7FFFFFFFFFFFFFFF;
constexpr int COLUMNS = Leaf::SLOTS / Leaf::SPAN;  // of voxels along x, in a leaf

__device__ inline f32 square(f32 value) { return value * value; }

// A ball, as seen from the centre of a cell whose voxels are at most `half` away along each axis.
struct alignas(16) Ball {
    f32 x, y, z, radius;

    __device__ f32 nearest_squared(f32 half) const {
        const auto along = [&](f32 offset) { return square(fmaxf(fabs(offset) - half, 0.0f)); };
        return along(x) + (along(y) + along(z));
    }
    __device__ f32 farthest_squared(f32 half) const {
        const auto along = [&](f32 offset) { return square(fabs(offset) + half); };
        return along(x) + (along(y) + along(z));
    }
};

struct Cell {
    f64 center[3];
    f32 half;

    __device__ Cell(int3 origin, i64 span) : half(0.5f * (span - 1)) {
        center[0] = origin.x + f64(half), center[1] = origin.y + f64(half);
        center[2] = origin.z + f64(half);
    }
};

struct BallSet {
    const f64* centers;
    const f32* radii;  // null if all are `largest`
    const f32* normals;
    f32 largest, half_width, voxel_size;

    __device__ Ball seen_from(const Cell& cell, u32 row) const {
        const f64* p = centers + 3ull * row;
        return {f32(p[0] - cell.center[0]), f32(p[1] - cell.center[1]), f32(p[2] - cell.center[2]),
                radii ? radii[row] : largest};
    }
    __device__ bool reaches(const Ball& ball, f32 half) const {
        const f32 reach_squared = SHAPE == SHEET
                                      ? square(ball.radius) + (square(largest) + square(half_width))
                                      : square(ball.radius + half_width);
        return ball.nearest_squared(half) < reach_squared;
    }
};

// Less is nearer.
__device__ inline f32 score(f32 squared, f32 radius) {
    if (SHAPE == SKIN) return sqrt(squared) - radius;
    return SHAPE == FOG ? squared / square(radius) : squared;
}

// An integer that sorts as the float does.
__device__ inline i32 ordered(f32 value) {
    const i32 bits = __float_as_int(value);
    return bits ^ (bits >> 31 & I32_MAX);
}

// Two balls' squared distances differ by a linear function, so its least in a cell is at a corner.
__device__ inline bool may_matter(const BallSet& balls, const Ball& own, const Ball& best,
                                  f32 half) {
    if (!balls.reaches(own, half)) return false;
    const auto along = [&](f32 a, f32 b) { return (a - b) * (a + b) - 2 * half * fabs(a - b); };
    const f32 excess = along(own.x, best.x) + (along(own.y, best.y) + along(own.z, best.z));
    if (SHAPE == SHEET) return excess <= square(own.radius);
    if (!balls.radii) return excess <= 0;
    const auto bound = [&](const Ball& ball) {
        return own.radius > best.radius ? ball.farthest_squared(half) : ball.nearest_squared(half);
    };
    if (SHAPE == FOG) return excess <= (square(own.radius) / square(best.radius) - 1) * bound(best);
    return excess <= (own.radius - best.radius) * (sqrt(bound(own)) + sqrt(bound(best)));
}

struct CellSet {
    int3* origins;
    const i64* lists;  // `width` for each cell
    i64 *begins, *ends;
    u32* members;
    i64 span, width;
};

// A cell's lists end to end, so that a block's threads all have work however short each is.
struct Candidates {
    i64 starts[WARP], shifts[WARP], count;

    __device__ void gather(const CellSet& cells, i64 cell) {
        if (const int lane = threadIdx.x; lane < WARP) {
            const i64 list = lane < cells.width ? cells.lists[cell * cells.width + lane] : -1;
            const i64 begin = list < 0 ? 0 : cells.begins[list];
            const i64 length = list < 0 ? 0 : cells.ends[list] - begin;
            const i64 through = warp_inclusive_sum(length);
            starts[lane] = through - length, shifts[lane] = begin - (through - length);
            if (lane == WARP - 1) count = through;
        }
        __syncthreads();
    }

    __device__ u32 row(const CellSet& cells, i64 i) const {
        int list = 0;
        for (int step = WARP / 2; step; step /= 2)
            if (starts[list + step] <= i) list += step;
        return cells.members ? cells.members[shifts[list] + i] : shifts[list] + i;
    }
};

struct Taken {
    u64 kept, inside, members;
};

// Where a kept cell came from, and the row of its leader.
struct Outcome {
    i64 cell, leader;
};

// A block owns a cell. It finds the leader, counts the candidates that may matter beside it, and
// takes room for the cell and its list. `taken` starts as zero.
KERNEL survey_cells(const __grid_constant__ BallSet balls, const __grid_constant__ CellSet cells,
                    const __grid_constant__ CellSet kept, Outcome* outcomes, int3* insides,
                    Taken* taken) {
    __shared__ Candidates candidates;
    __shared__ i64 leader;
    __shared__ u32 count;
    if (threadIdx.x == 0) leader = NO_KEY, count = 0;
    candidates.gather(cells, blockIdx.x);
    const int3 origin = cells.origins[blockIdx.x];
    const Cell cell(origin, cells.span);

    i64 key = NO_KEY;
    for (i64 i = threadIdx.x; i < candidates.count; i += blockDim.x) {
        const u32 row = candidates.row(cells, i);
        const Ball ball = balls.seen_from(cell, row);
        if (!balls.reaches(ball, cell.half)) continue;
        const i64 worst = ordered(score(ball.farthest_squared(cell.half), ball.radius));
        key = min(key, worst * (1ll << 32) + row);
    }
    key = warp_min(key);
    if (lane_index() == 0) atomicMin(&leader, key);
    __syncthreads();
    if (leader == NO_KEY) return;
    if (SHAPE == SKIN && leader >> 32 <= ordered(-balls.half_width)) {
        if (threadIdx.x == 0) insides[atomicAdd(&taken->inside, 1ull)] = origin;
        return;
    }

    const Ball best = balls.seen_from(cell, u32(leader));
    u32 share = 0;
    for (i64 i = threadIdx.x; i < candidates.count; i += blockDim.x) {
        const u32 row = candidates.row(cells, i);
        share += may_matter(balls, balls.seen_from(cell, row), best, cell.half);
    }
    share = warp_sum(share);
    if (lane_index() == 0) atomicAdd(&count, share);
    __syncthreads();
    if (threadIdx.x) return;
    const u64 place = atomicAdd(&taken->kept, 1ull), begin = atomicAdd(&taken->members, u64(count));
    kept.origins[place] = origin, kept.begins[place] = begin, kept.ends[place] = begin + count;
    outcomes[place] = {i64(blockIdx.x), i64(u32(leader))};
}

// A block owns a kept cell, and lists the candidates that were counted.
KERNEL list_members(const __grid_constant__ BallSet balls, const __grid_constant__ CellSet cells,
                    const __grid_constant__ CellSet kept, const Outcome* outcomes) {
    __shared__ Candidates candidates;
    __shared__ u32 count;
    const Outcome outcome = outcomes[blockIdx.x];
    if (threadIdx.x == 0) count = 0;
    candidates.gather(cells, outcome.cell);
    const Cell cell(kept.origins[blockIdx.x], cells.span);
    const Ball best = balls.seen_from(cell, outcome.leader);
    u32* const members = kept.members + kept.begins[blockIdx.x];
    for (i64 i = threadIdx.x; i < candidates.count; i += blockDim.x) {
        const u32 row = candidates.row(cells, i);
        if (may_matter(balls, balls.seen_from(cell, row), best, cell.half))
            members[atomicAdd(&count, 1u)] = row;
    }
}

// The step from a ball to a layer of a leaf's voxels.
__device__ inline f32 step_to(int layer, f32 offset) { return (layer - 3.5f) - offset; }

// Calls visit(x, squared distance, height above the ball's plane, radius) for each of the leaf's
// balls and each voxel of this thread's column. The block stages COLUMNS balls at a time.
template <typename Visit>
__device__ inline void for_each_pair(const BallSet& balls, const CellSet& leaves, Visit visit) {
    __shared__ Ball staged[COLUMNS];
    __shared__ f32 normals[COLUMNS][3];
    const Cell cell(leaves.origins[blockIdx.x], Leaf::SPAN);
    const i64 end = leaves.ends[blockIdx.x];
    for (i64 first = leaves.begins[blockIdx.x]; first < end; first += COLUMNS) {
        const int count = min(end - first, i64(COLUMNS));
        if (threadIdx.x < count) {
            const u32 row = leaves.members[first + threadIdx.x];
            staged[threadIdx.x] = balls.seen_from(cell, row);
            for (int axis = 0; SHAPE == SHEET && axis < 3; ++axis)
                normals[threadIdx.x][axis] = balls.normals[3ull * row + axis];
        }
        __syncthreads();
        for (int i = 0; i < count; ++i) {
            const Ball ball = staged[i];
            const f32* n = normals[i];
            const f32 dy = step_to(threadIdx.x / 8, ball.y), dz = step_to(threadIdx.x % 8, ball.z);
#pragma unroll
            for (int x = 0; x < Leaf::SPAN; ++x) {
                const f32 dx = step_to(x, ball.x);
                const f32 height = SHAPE == SHEET ? dx * n[0] + (dy * n[1] + dz * n[2]) : 0;
                visit(x, dx * dx + (dy * dy + dz * dz), height, ball.radius);
            }
        }
        __syncthreads();
    }
}

using Column = f32[Leaf::SPAN];

__device__ inline void find_least_scores(const BallSet& balls, const CellSet& leaves,
                                         Column& least) {
    for (f32& value : least) value = FAR;
    if (balls.radii) {
        for_each_pair(balls, leaves, [&](int x, f32 squared, f32, f32 radius) {
            least[x] = fminf(least[x], score(squared, radius));
        });
        return;
    }
    for_each_pair(balls, leaves,
                  [&](int x, f32 squared, f32, f32) { least[x] = fminf(least[x], squared); });
    // A score never falls as the distance grows.
    for (f32& value : least) value = score(value, balls.largest);
}

// Gives a bit for each voxel that is within a ball's radius of it, along the sheet.
__device__ inline u32 find_mean_heights(const BallSet& balls, const CellSet& leaves, Column& mean) {
    Column least, gap;
    for (int x = 0; x < Leaf::SPAN; ++x) least[x] = gap[x] = FAR;
    for_each_pair(balls, leaves, [&](int x, f32 squared, f32, f32 radius) {
        least[x] = fminf(least[x], squared), gap[x] = fminf(gap[x], squared - square(radius));
    });
    i64 totals[Leaf::SPAN] = {}, weights[Leaf::SPAN] = {};
    for_each_pair(balls, leaves, [&](int x, f32 squared, f32 height, f32 radius) {
        const f32 nearness = 1 - (squared - least[x]) * (1 / square(radius));
        if (nearness <= 0) return;
        const f32 weight = trunc(square(nearness) * WEIGHT_STEPS);
        weights[x] += i32(weight), totals[x] += i64(weight * height * VOXEL_STEPS);
    });
    u32 near = 0;
    for (int x = 0; x < Leaf::SPAN; ++x) {
        mean[x] = f64(totals[x]) / (f64(weights[x]) * VOXEL_STEPS);
        near |= (gap[x] < square(mean[x])) << x;
    }
    return near;
}

// A block of COLUMNS threads owns a leaf, and a thread the 8 voxels of one y and z. So a warp's
// stores are coalesced, and its ballot is a word of the mask.
KERNEL fill_leaves(const __grid_constant__ BallSet balls, const __grid_constant__ CellSet leaves,
                   u32* masks, f32* values) {
    Column found;
    u32 near = ~0u;
    if (SHAPE == SHEET) near = find_mean_heights(balls, leaves, found);
    else find_least_scores(balls, leaves, found);
    const f32 background = balls.half_width * balls.voxel_size;
#pragma unroll
    for (int x = 0; x < Leaf::SPAN; ++x) {
        const f32 value = SHAPE == FOG ? 1 - found[x] : found[x] * balls.voxel_size;
        const bool is_active = SHAPE == FOG ? value > 0 : fabs(value) < background && near >> x & 1;
        const i64 voxel = i64(blockIdx.x) * Leaf::SLOTS + x * COLUMNS + threadIdx.x;
        values[voxel] = is_active ? value : value < 0 ? 0 - background : background;
        const u32 word = __ballot_sync(ALL_LANES, is_active);
        if (lane_index() == 0) masks[voxel / WARP] = word;
    }
}
