// Unite leaves, and dilate them by a voxel on the way: the passes that search.cuh asks for.
//
// In: origins and masks, in any order and with repeats. A leaf sends a piece of its dilated mask
// to each of up to 27 places. The pieces are never stored: each pass works them out again.
// A mask's word is a plane of constant x, in which a byte is a y and a bit of it a z.
#define REAL i32
#include "search.cuh"

constexpr int PLACES = 27, OWN_PLACE = 13;  // a place is 9 (dx + 1) + 3 (dy + 1) + (dz + 1)
constexpr u64 LOW_Z = 0x0101010101010101ull, HIGH_Z = LOW_Z << 7;
constexpr u64 LOW_Y = 0xFFull, HIGH_Y = LOW_Y << 56;

__device__ inline int3 offset_of(int place) {
    return {place / 9 - 1, place / 3 % 3 - 1, place % 3 - 1};
}

__device__ inline int3 origin_at(int3 origin, int place) {
    const int3 d = offset_of(place);
    return {origin.x + 8 * d.x, origin.y + 8 * d.y, origin.z + 8 * d.z};
}

// The bits of a plane that land in the leaf `d` further along, once each has moved by 1 either way.
__device__ inline u64 moved_in_z(u64 plane, int d) {
    if (d) return d > 0 ? (plane & HIGH_Z) >> 7 : (plane & LOW_Z) << 7;
    return (plane & ~HIGH_Z) << 1 | (plane & ~LOW_Z) >> 1;
}

__device__ inline u64 moved_in_y(u64 plane, int d) {
    if (d) return d > 0 ? plane >> 56 : plane << 56;
    return plane << 8 | plane >> 8;
}

// The same for bits that may move along up to `axes` of y and z, or stay.
__device__ inline u64 spread_in_plane(u64 plane, int dy, int dz, int axes) {
    const u64 still = dz ? 0 : plane, shifted = axes > 0 ? moved_in_z(plane, dz) : 0;
    const u64 movable = axes > 1 ? still | shifted : axes > 0 ? still : 0;
    return (dy ? 0 : still | shifted) | moved_in_y(movable, dy);
}

struct LeafInput {
    const int3* origins;
    const Mask* masks;  // null where only the nodes above the origins are wanted
    i64 count;
    int axes;  // 0 to unite; 1, 2 or 3 to dilate by 6, 18 or 26 neighbours

    // A bit for each place that gets a piece. None lies outside int32.
    __device__ u32 reach(i64 leaf, int3 origin) const {
        if (!masks) return 1 << OWN_PLACE;
        const Mask mask = masks[leaf];
        u64 planes[8], any = 0;
        memcpy(planes, &mask, sizeof planes);
        for (u64 plane : planes) any |= plane;
        if (!axes) return u32(any != 0) << OWN_PLACE;
        const auto sides = [](i32 at, int d, u64 low, u64 middle, u64 high) {
            if (d < 0) return at < I32_MIN + 8 ? 0 : low;
            return !d ? middle : at > I32_MAX - 8 ? 0 : high;
        };
        u32 places = 0;
#pragma unroll
        for (int place = 0; place < PLACES; ++place) {
            const int3 d = offset_of(place);
            const u64 facing = sides(origin.x, d.x, planes[0], any, planes[7]) &
                               sides(origin.y, d.y, LOW_Y, ~0ull, HIGH_Y) &
                               sides(origin.z, d.z, LOW_Z, ~0ull, HIGH_Z);
            places |= u32(facing && abs(d.x) + abs(d.y) + abs(d.z) <= axes) << place;
        }
        return places;
    }

    // Calls visit(a leaf's origin, that of a piece of it). A thread owns a leaf.
    template <typename Visit>
    __device__ void for_each_piece(Visit visit) const {
        for (i64 leaf = thread_index(); leaf < count; leaf += thread_count()) {
            const int3 origin = origins[leaf];
            for (u32 places = reach(leaf, origin); places; places &= places - 1)
                visit(origin, origin_at(origin, __ffs(places) - 1));
        }
    }

    __device__ void mark_lowers(const Levels& tree, Scratch* scratch) const {
        u32 added = 0;
        for_each_piece([&](int3 origin, int3 piece) {
            const u32 bits = apart(origin, piece);
            if (!bits || bits >= Lower::SPAN) added += insert_lower(tree, piece, scratch);
        });
        add_up(added, &scratch->totals.lowers);
    }

    __device__ void mark_leaves(const Levels& tree) const {
        for_each_piece([&](int3, int3 piece) {
            u32* const word = &tree.lower[tree.lower_word(piece)].bits;
            const u32 bit = 1u << Lower::slot(piece) % 32;
            if (!(*word & bit)) post_or(word, bit);  // a stale word only costs a needless atomic
        });
    }

    // A team of 8 lanes owns a leaf and a lane one plane, so a piece's atomics fill two sectors.
    __device__ void mark_voxels(const Levels& tree, Mask* united, u32) const {
        const int x = threadIdx.x % 8;
        for (i64 leaf = thread_index() / 8; leaf < count; leaf += thread_count() / 8) {
            const int3 origin = origins[leaf];
            const u64* const planes = reinterpret_cast<const u64*>(masks + leaf);
            const u64 own = planes[x], opposite = axes ? planes[7 - x] : 0;
            const u64 beside = axes ? (x > 0 ? planes[x - 1] : 0) | (x < 7 ? planes[x + 1] : 0) : 0;
            u32 places = axes ? reach(leaf, origin) : 1 << OWN_PLACE;
            for (; places; places &= places - 1) {
                const int place = __ffs(places) - 1;
                const int3 d = offset_of(place);
                const u64 moved_in_x = !d.x ? beside : x == (d.x > 0 ? 0 : 7) ? opposite : 0;
                const u64 word = spread_in_plane(d.x ? 0 : own, d.y, d.z, axes) |
                                 spread_in_plane(moved_in_x, d.y, d.z, axes - 1);
                if (!word) continue;
                Mask* const target = united + tree.leaf_number(origin_at(origin, place));
                post_or(reinterpret_cast<u64*>(target) + x, word);
            }
        }
    }
};

KERNEL __launch_bounds__(BLOCK, 5)
    find_tree(const __grid_constant__ Searching job, i64 step, i64 only_lowers) {
    const int3* origins = reinterpret_cast<const int3*>(job.points.xyz);
    const LeafInput input{origins, job.masks, job.points.count, int(job.axes)};
    search_and_report(input, job, step, only_lowers);
}
