// Marching cubes: from blocks of a sound grid to vertices and triangles. kernels/meshing.py has the
// terms, and kernels/cube_cases.py makes the tables.
//
// Each vertex and each triangle is first a bit in a mask, and its number is that bit's rank. So
// nothing is appended or merged, and the order is the same on every run.
#include "accessor.cuh"
#include "around.cuh"
#include "transform.cuh"

constexpr int MOST_TRIANGLES = 5;
constexpr f64 MARGIN = 0x1p-10, LEAST_HEIGHT = 0x1p-126, GREATEST_HEIGHT = 0x1p127;

// A warp owns a block, and the last warp the row for no block. With no `heights`, what is active is
// inside. Reading the leaves and writing the heights bound its speed.
KERNEL read_blocks(const __grid_constant__ Tree tree, const int3* origins, i64 count, f64 iso,
                   f64 sign, f64 empty, u32* inside, u32* known, f32* heights) {
    const i64 block = thread_index() / WARP;
    if (block == count && heights)
        for (int slot = lane_index(); slot < Leaf::SLOTS; slot += WARP)
            heights[block * Leaf::SLOTS + slot] = empty;
    if (block >= count) return;
    Place place = Accessor<CACHE_NONE>(tree).find(origins[block]);
    u32 own_inside = 0, own_known = 0;
#pragma unroll 4
    for (int word = 0; word < Leaf::WORDS; ++word) {
        const int slot = WARP * word + lane_index();
        if (place.depth == AT_LEAF) place.slot = slot;
        bool is_inside = tree.is_active(place), is_known = true;
        if (heights) {
            const f64 exact = (tree.number(place) - iso) * sign;
            const bool has_value = is_inside && exact == exact;
            const f64 height = exact < 0 ? max(min(exact, -LEAST_HEIGHT), -GREATEST_HEIGHT)
                                         : min(exact, GREATEST_HEIGHT);
            heights[block * Leaf::SLOTS + slot] = has_value ? height : empty;
            is_known = has_value || empty == empty;
            is_inside = exact < 0 && (has_value || !is_known);
        }
        const u32 are_inside = __ballot_sync(ALL_LANES, is_inside);
        const u32 are_known = __ballot_sync(ALL_LANES, is_known);
        if (lane_index() == word) own_inside = are_inside, own_known = are_known;
    }
    if (lane_index() >= Leaf::WORDS) return;
    inside[block * Leaf::WORDS + lane_index()] = own_inside;
    known[block * Leaf::WORDS + lane_index()] = own_known;
}

// The 64 voxels of a block that have one x: a word of its mask, with a byte for each y.
struct Plane {
    const i32* around;
    int x;

    // The word in which each voxel has the bit of the voxel a step away, or 0 if there is none.
    __device__ u64 shifted(const u64* masks, int3 step) const {
        const u64 own = along_z(masks, step, 0);
        if (!step.y) return own;
        const u64 beyond = along_z(masks, step, step.y);
        return step.y > 0 ? own >> 8 | beyond << 56 : own << 8 | beyond >> 56;
    }

    __device__ u64 along_z(const u64* masks, int3 step, int y) const {
        constexpr u64 FIRST_Z = 0x0101010101010101, LAST_Z = FIRST_Z << 7;
        const u64 own = word(masks, x + step.x, y, 0);
        if (!step.z) return own;
        const u64 beyond = word(masks, x + step.x, y, step.z);
        return step.z > 0 ? (own >> 1 & ~LAST_Z) | (beyond << 7 & LAST_Z)
                          : (own << 1 & ~FIRST_Z) | (beyond >> 7 & FIRST_Z);
    }

    __device__ u64 word(const u64* masks, int at, int y, int z) const {
        const i64 block = around[CENTRE + 9 * (at >> 3) + 3 * y + z];
        return block < 0 ? 0 : masks[8 * block + (at & 7)];
    }
};

__device__ inline int3 corner_offset(int corner, int sign = 1) {
    return make_int3(sign * (corner >> 2), sign * (corner >> 1 & 1), sign * (corner & 1));
}

// A thread owns a plane, and decides its 64 cubes at once. `cases` starts as zeros.
KERNEL find_cubes(const u64* __restrict__ inside, const u64* __restrict__ known,
                  const i32* __restrict__ around, i64 count, const u8* __restrict__ case_counts,
                  u64* meshed, u8* cases, u64* triangles) {
    const i64 i = thread_index(), block = i / 8;
    if (block >= count) return;
    const Plane plane{around + DIRECTIONS * block, int(i % 8)};
    u64 is_inside[8], is_known[8], crossed = 0, spoiled = 0;
#pragma unroll
    for (int corner = 0; corner < 8; ++corner) {
        is_inside[corner] = plane.shifted(inside, corner_offset(corner));
        is_known[corner] = plane.shifted(known, corner_offset(corner));
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const int other = corner & ~(4 >> axis);
            const u64 differ = is_inside[corner] ^ is_inside[other];
            crossed |= differ;
            spoiled |= differ & ~(is_known[corner] & is_known[other]);
        }
    }
    u64 more_than[MOST_TRIANGLES] = {};
    for (u64 cubes = meshed[i] = crossed & ~spoiled; cubes; cubes &= cubes - 1) {
        const int bit = __ffsll(cubes) - 1;
        u32 found = 0;
#pragma unroll
        for (int corner = 0; corner < 8; ++corner)
            found |= (is_inside[corner] >> bit & 1) << corner;
        cases[64 * i + bit] = found;
#pragma unroll
        for (int k = 0; k < MOST_TRIANGLES; ++k) more_than[k] |= u64(case_counts[found] > k) << bit;
    }
#pragma unroll
    for (int k = 0; k < MOST_TRIANGLES; ++k)
        triangles[8 * (MOST_TRIANGLES * block + k) + plane.x] = more_than[k];
}

// A thread owns a plane. A crossed edge has a vertex if any of its four cubes is meshed.
KERNEL find_edges(const u64* __restrict__ inside, const u64* __restrict__ meshed,
                  const i32* __restrict__ around, i64 count, u64* edges) {
    const i64 i = thread_index(), block = i / 8;
    if (block >= count) return;
    const Plane plane{around + DIRECTIONS * block, int(i % 8)};
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        u64 used = 0;
#pragma unroll
        for (int corner = 0; corner < 8; ++corner)
            if (!(corner & 4 >> axis)) used |= plane.shifted(meshed, corner_offset(corner, -1));
        const u64 crossed = inside[i] ^ plane.shifted(inside, corner_offset(4 >> axis));
        edges[8 * (3 * block + axis) + plane.x] = used & crossed;
    }
}

__device__ inline int3 stepped(int3 at, int axis, int step) {
    return {at.x + step * (axis == 0), at.y + step * (axis == 1), at.z + step * (axis == 2)};
}

// The heights in and around a block, by voxel from its origin.
struct Heights {
    const u32* inside;
    const f32* heights;
    i64 count;
    const i32* around;

    __device__ f64 at(int3 voxel) const {
        const i64 block = __ldg(around + direction_of(voxel));
        const u32 slot = Leaf::slot(voxel);
        if (heights) return __ldg(heights + (block < 0 ? count : block) * Leaf::SLOTS + slot);
        return block >= 0 && inside[block * Leaf::WORDS + slot / 32] >> slot % 32 & 1 ? -1 : 1;
    }

    // The central difference, or a one-sided one where a height is not known, or else 0.
    __device__ f64 slope(int3 voxel, f64 here, int axis) const {
        const f64 before = at(stepped(voxel, axis, -1)), after = at(stepped(voxel, axis, 1));
        if (after != after) return before != before ? 0 : here - before;
        return before != before ? after - here : (after - before) * 0.5;
    }
};

// A thread owns a vertex. `marked` lists the bits of the edges' masks. `voxels` may be null.
KERNEL place_vertices(const i64* __restrict__ marked, i64 total, const u32* inside,
                      const f32* heights, const int3* __restrict__ origins, const i32* around,
                      i64 count, const __grid_constant__ Motion to_world,
                      const __grid_constant__ Motion to_normal, f64* positions, f32* normals,
                      int3* voxels) {
    const i64 row = thread_index();
    if (row >= total) return;
    const i64 mask = marked[row] / Leaf::SLOTS, block = mask / 3;
    const int axis = mask % 3;
    const u32 slot = marked[row] % Leaf::SLOTS;
    const Heights near{inside, heights, count, around + DIRECTIONS * block};
    const int3 start = beside(slot, CENTRE), end = stepped(start, axis, 1);
    const f64 first = near.at(start), second = near.at(end), rise = second - first;
    const f64 share = min(max(first / (first - second), MARGIN), 1 - MARGIN);

    const int3 ijk = Leaf::slot_origin(origins[block], slot);
    f64 index[3] = {f64(ijk.x), f64(ijk.y), f64(ijk.z)}, gradient[3];
#pragma unroll
    for (int along = 0; along < 3; ++along) {
        const f64 at_start = near.slope(start, first, along);
        const f64 at_end = near.slope(end, second, along);
        const f64 slope = at_start + share * (at_end - at_start);
        // Around a thin wall, the wider differences may cancel or point inward.
        gradient[along] = along == axis && slope * rise <= 0 ? rise : slope;
        if (along == axis) index[along] += share;
    }
    const f64 normal[3] = {to_normal.turned(gradient, 0), to_normal.turned(gradient, 1),
                           to_normal.turned(gradient, 2)};
    const f64 length = sqrt(normal[0] * normal[0] + normal[1] * normal[1] + normal[2] * normal[2]);
#pragma unroll
    for (int along = 0; along < 3; ++along) {
        positions[3 * row + along] = to_world.moved(index, along);
        normals[3 * row + along] = normal[along] / length;
    }
    if (voxels) voxels[row] = stepped(ijk, axis, second < 0);
}

// A thread owns a 64-bit word of the edges' masks. Afterwards, an edge's vertex is one load away.
KERNEL rank_edges(const u64* __restrict__ edges, i64 words, const i64* starts, Word* ranked) {
    const i64 i = thread_index();
    const u64 word = i < words ? edges[i] : 0;
    const u32 rank = starts[min(i, words) / 8] + bits_before(word);
    if (i >= words) return;
    ranked[2 * i] = {u32(word), rank};
    ranked[2 * i + 1] = {u32(word >> 32), rank + __popc(u32(word))};
}

// A thread owns a triangle. `marked` lists the bits of the triangles' masks.
KERNEL connect_vertices(const i64* __restrict__ marked, i64 total, const u8* __restrict__ cases,
                        const u8* __restrict__ case_edges, const Word* __restrict__ ranked,
                        const i32* __restrict__ around, i64 mirrored, i32* triangles) {
    const i64 row = thread_index();
    if (row >= total) return;
    const i64 mask = marked[row] / Leaf::SLOTS, block = mask / MOST_TRIANGLES;
    const u32 slot = marked[row] % Leaf::SLOTS;
    case_edges += 3 * (MOST_TRIANGLES * cases[block * Leaf::SLOTS + slot] + mask % MOST_TRIANGLES);
#pragma unroll
    for (int corner = 0; corner < 3; ++corner) {
        const int edge = case_edges[mirrored ? 2 - corner : corner];
        const int3 step = corner_offset(edge % 8);
        const int3 start = beside(slot, CENTRE + 9 * step.x + 3 * step.y + step.z);
        const i64 owner = around[DIRECTIONS * block + direction_of(start)];
        const u32 at = Leaf::slot(start);
        const Word word = ranked[(3 * owner + edge / 8) * Leaf::WORDS + at / 32];
        triangles[3 * row + corner] = word.number(at);
    }
}
