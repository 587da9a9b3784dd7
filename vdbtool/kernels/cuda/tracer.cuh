// The first thing that a ray hits in a grid. gpu/tracer.py makes the `Target` argument.
//
// A lookup ends at a cube of one state: a voxel, a tile 8, 128 or 4096 wide, or the void between
// the root's tiles. The ray leaves that cube in one step, and the accessor's cache makes the next
// lookup begin at the lowest node that the step did not leave.
#pragma once
#include "crossing.cuh"
#include "morton.cuh"

struct Target {
    Tree tree;
    const u64* tiles;  // the Morton codes of the root tiles that hold something, ascending
    i64 tile_count;
    Box box;  // around all that a ray may hit

    // The shift of the largest aligned cube around `ijk` that has none of those tiles. Of all the
    // codes, the two beside its own share the most leading bits with it.
    __device__ int void_shift(int3 ijk) const {
        const u64 code = tile_code(ijk);
        const i64 next = partition_point(0, tile_count - 1, [&](i64 i) { return tiles[i] < code; });
        const u64 difference = min(code ^ tiles[next], code ^ tiles[max(next - 1, 0ll)]);
        return TILE_SHIFT + (63 - __clzll(difference | 1)) / 3;
    }
};

// Takes a ray to its first active voxel, or with ZERO to a level set's first zero in one.
template <bool ZERO>
class Tracer {
  public:
    Traversal ray;
    int3 ijk;
    bool hit = false;

    __device__ explicit Tracer(const Target& target) : target_(target), accessor_(target.tree) {}

    __device__ void start(const f64 (&from)[3], const f64 (&direction)[3], f64 limit) {
        ray = Traversal(from, direction, target_.box, limit);
        hit = false;
        crossing_.end_run();
    }

    __device__ bool going() const { return !hit && ray.going(); }

    __device__ void step() {
        ijk = ray.voxel();
        const Place place = accessor_.find(ijk);
        if (target_.tree.is_active(place)) {
            hit = !ZERO || crossing_.follow(target_.tree, accessor_, ray, ijk);
        } else {
            const int shift = place.depth < AT_ROOT ? place.shift() : target_.void_shift(ijk);
            ray.t = ray.leaves(ijk, shift);
            crossing_.end_run();
        }
    }

  private:
    const Target& target_;
    Accessor<CACHE_ALL, true, EXPECT_TILE> accessor_;
    Crossing crossing_;
};
