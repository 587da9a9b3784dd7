// Follow the rays from a sensor to its points, and count those that end in or pass each voxel.
//
// No step is stored. search.cuh finds the tree in three passes, in which a ray leaps by lower
// nodes, by leaves and by voxels; a fourth pass counts. cpu/beams.py gives the same result.
//
// variants: REAL=f32|f64
#include "search.cuh"
#include "traversal.cuh"

constexpr f64 LONGEST_RAY = 1 << 16;  // as in kernels/beams.py

// It is more than LONGEST_RAY from the ends of int32.
struct Sensor {
    f64 place[3];
    f64 max_range;
};

struct Beam {
    Traversal ray;
    int3 last = {};  // the voxel that it ends in, and so does not pass
    bool reaches_point = false, is_dropped = false, is_too_long = false;

    // One that is beyond the last row meets nothing.
    __device__ Beam(const Points& points, const Sensor& sensor, i64 row) {
        if (row >= points.count) return;
        f64 from[3], to[3], direction[3], squared = 0;
        for (int axis = 0; axis < 3; ++axis) {
            const f64 point = points.xyz[3 * row + axis], gap = point - sensor.place[axis];
            is_dropped |= !isfinite(point);
            squared += gap * gap;
            from[axis] = points.lattice.to_index(sensor.place[axis], axis) + 0.5;
            to[axis] = points.lattice.to_index(point, axis) + 0.5;
        }
        if (is_dropped) return;
        // A cut changes the ray's time and not its direction, which would be rounded.
        const bool is_cut = sqrt(squared) > sensor.max_range;
        int exponent;
        const f64 limit = frexp(is_cut ? sensor.max_range / sqrt(squared) : 1.0, &exponent);
        for (int axis = 0; axis < 3; ++axis) {
            direction[axis] = ldexp(to[axis] - from[axis], exponent);
            is_too_long |= fabs(direction[axis]) * limit > LONGEST_RAY;
        }
        if (is_too_long) return;
        const Box everywhere = {{I32_MIN, I32_MIN, I32_MIN}, {I32_MAX, I32_MAX, I32_MAX}};
        ray = Traversal(from, direction, everywhere, limit);
        reaches_point = !is_cut;
        last = is_cut ? ray.last_voxel() : make_int3(floor(to[0]), floor(to[1]), floor(to[2]));
    }

    // Leaves the ray's cube, 2^shift wide. True if it passes a voxel there, which is then `ijk`.
    __device__ bool step(int shift, int3& ijk) {
        ijk = ray.voxel();
        ray.t = ray.leaves(ijk, shift);
        return apart(ijk, last);
    }

    // Calls visit(a voxel) for each such cube that the ray adds a voxel to.
    template <typename Visit>
    __device__ void for_each_cube(int shift, Visit visit) {
        for (int3 ijk; ray.going();)
            if (step(shift, ijk)) visit(ijk);
        if (reaches_point) visit(last);
    }
};

// Looks a leaf up only when a ray enters it.
struct LeafCursor {
    u32 leaf = NONE;
    int3 inside = {};

    __device__ i64 find(const Levels& tree, int3 ijk) {
        if (leaf == NONE || apart(ijk, inside) >= Leaf::SPAN) leaf = tree.leaf_number(inside = ijk);
        return leaf;
    }
};

// A thread owns a ray. A bit is tested before it is set, since many rays share it.
struct BeamInput {
    const Points& points;
    const Sensor& sensor;

    __device__ void mark_lowers(const Levels& tree, Scratch* scratch) const {
        LossCounter losses;
        u32 added = 0;
        for (i64 row = thread_index(); row < points.count; row += thread_count()) {
            Beam beam(points, sensor, row);
            losses.dropped += beam.is_dropped, losses.out_of_range |= beam.is_too_long;
            beam.for_each_cube(7, [&](int3 ijk) { added += insert_lower(tree, ijk, scratch); });
        }
        losses.report(&scratch->totals.losses);
        add_up(added, &scratch->totals.lowers);
    }

    __device__ void mark_leaves(const Levels& tree) const {
        mark(3, [&](int3 ijk) { set(&tree.lower[tree.lower_word(ijk)].bits, Lower::slot(ijk)); });
    }

    __device__ void mark_voxels(const Levels& tree, Mask* masks, u32) const {
        LeafCursor cursor;
        mark(0, [&](int3 ijk) {
            const u32 slot = Leaf::slot(ijk);
            set(reinterpret_cast<u32*>(masks + cursor.find(tree, ijk)) + slot / 32, slot);
        });
    }

  private:
    template <typename Visit>
    __device__ void mark(int shift, Visit visit) const {
        for (i64 row = thread_index(); row < points.count; row += thread_count())
            Beam(points, sensor, row).for_each_cube(shift, visit);
    }

    __device__ static void set(u32* word, u32 slot) {
        if (!(*word >> slot % 32 & 1)) post_or(word, 1u << slot % 32);
    }
};

KERNEL __launch_bounds__(BLOCK, 4) find_tree(const __grid_constant__ Searching job, i64 step, i64,
                                             const __grid_constant__ Sensor sensor) {
    search_and_report(BeamInput{job.points, sensor}, job, step, false);
}

struct Counting {
    Points points;
    Levels tree;
    const u64* masks;
    const i64* starts;
    u32* counts;  // zeros at first: a row of points and passes for the background and each voxel
    u32* reached;

    __device__ u32* counts_of(LeafCursor& cursor, int3 ijk) const {
        const i64 leaf = cursor.find(tree, ijk);
        const u32 slot = Leaf::slot(ijk);
        const u64* const words = masks + 8 * leaf;
        u32 before = __popcll(__ldg(words + slot / 64) & ((1ull << slot % 64) - 1));
#pragma unroll
        for (int word = 0; word < 7; ++word)
            if (word < slot / 64) before += __popcll(__ldg(words + word));
        return counts + 2 * (1 + __ldg(starts + leaf) + before);
    }
};

// With whole warps: adds 1 to each lane's counter, unless that is null. Neighbouring rays are often
// in one voxel, and all of them begin in one, so a run of lanes shares an atomic.
__device__ inline void add_one(u32* counter) {
    const u64 address = reinterpret_cast<u64>(counter);
    const bool is_first = __shfl_up_sync(ALL_LANES, address, 1) != address || lane_index() == 0;
    const u32 later = __ballot_sync(ALL_LANES, is_first) >> lane_index() >> 1;
    if (is_first && counter) post_add(counter, later ? __ffs(later) : WARP - lane_index());
}

KERNEL count(const __grid_constant__ Counting job, const __grid_constant__ Sensor sensor) {
    Beam beam(job.points, sensor, thread_index());
    LeafCursor cursor;
    for (int3 ijk; __any_sync(ALL_LANES, beam.ray.going());)
        add_one(beam.ray.going() && beam.step(0, ijk) ? job.counts_of(cursor, ijk) + 1 : nullptr);
    add_one(beam.reaches_point ? job.counts_of(cursor, beam.last) : nullptr);
    add_up(beam.reaches_point, job.reached);
}
