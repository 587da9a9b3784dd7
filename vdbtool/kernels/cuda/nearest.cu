// Find the active voxel that is nearest to each position, by branch and bound.
//
// A warp takes one position at a time. Its lanes bound a node's 64 children together, enter them
// from the nearest on, and share out a leaf's 512 voxels. So it never diverges, its loads are
// whole lines, and a position that needs many leaves holds up no other.
//
// The answer is the least (rank, i, j, k) of all active voxels, so it does not depend on the order
// of the search, and cpu/nearest.py may take another.
//
// variants: SKEWED=0|1
#include "answers.cuh"
#include "map.cuh"
#include "ranking.cuh"

constexpr int THREADS = 128;
constexpr int WIDTH = 4, CHILDREN = WIDTH * WIDTH * WIDTH;
constexpr int MOST_LEVELS = 15;      // from a leaf up to all of int32
constexpr int MOST_TILE_LEVELS = 5;  // from a leaf up to a root tile
constexpr u64 NOTHING = ~0ull;

// As in kernels/nearness.py.
struct Hierarchy {
    const Box* boxes;
    const i64* leaves;
    const i64* starts;
    i64 cell_count, root;
};

struct Asking {
    Tree tree;
    Hierarchy hierarchy;
    Positions positions;
    Metric metric;
    Motion to_world;
    f64 max_distance;
};

// A rank as an integer of the same order.
__device__ inline u64 ordered(f64 rank) {
    const i64 bits = __double_as_longlong(rank + 0.0);
    return bits ^ (bits >> 63 | 1ull << 63);
}

__device__ inline u64 least_in_warp(u64 value) {
#if __CUDA_ARCH__ >= 800
    const u32 high = __reduce_min_sync(ALL_LANES, u32(value >> 32));
    return u64(high) << 32 | __reduce_min_sync(ALL_LANES, value >> 32 == high ? u32(value) : ~0u);
#else
    return warp_min(value);
#endif
}

struct Candidate {
    u64 rank = NOTHING;
    int3 ijk = {};

    __device__ void improve(const Candidate& other) {
        const int3 a = other.ijk, b = ijk;
        const bool is_less = a.x != b.x ? a.x < b.x : a.y != b.y ? a.y < b.y : a.z < b.z;
        if (other.rank < rank || (other.rank == rank && is_less)) *this = other;
    }
};

// A cube in an active tile, which is split as if it were a node.
struct Cube {
    int3 low;
    i32 span;

    __device__ Cube part(int slot) const {
        const i32 step = max(span / WIDTH, Leaf::SPAN);
        const int3 at = {slot / WIDTH / WIDTH * step, slot / WIDTH % WIDTH * step,
                         slot % WIDTH * step};
        if (max(max(at.x, at.y), at.z) >= span) return {low, 0};
        return {{low.x + at.x, low.y + at.y, low.z + at.z}, step};
    }

    __device__ Box box() const {
        const i32 last = span - 1;
        return {{low.x, low.y, low.z}, {low.x + last, low.y + last, low.z + last}};
    }
};

// A run of nodes that have one parent.
struct Siblings {
    i32 first, count;
};

// A warp's search for one position. Each lane keeps the best of the voxels that it has seen.
class Search {
  public:
    __device__ Search(const Asking& job, const Ranking<SKEWED>& ranking)
        : job_(job), ranking_(ranking), limit_(ordered(ranking.limit)) {}

    __device__ Candidate run() {
        if (ranking_.limit > -infinity()) descend<MOST_LEVELS>(children_of(job_.hierarchy.root));
        for (int step = WARP / 2; step; step /= 2) best_.improve(shuffled(best_, step));
        return best_;
    }

  private:
    // Depth first. A child that waits is its bound, rounded down to make room for its slot.
    template <int LEVELS, typename Node>
    __device__ void descend(Node node) {
        struct Frame {
            Node node;
            u64 waits[2];
        } above[LEVELS - 1];
        const auto open = [&](Node parent) {
            const int slot = lane_index();
            return Frame{parent, {waiting(parent, slot), waiting(parent, slot + WARP)}};
        };
        Frame frame = open(node);
        for (int depth = 0;;) {
            const u64 next = least_in_warp(min(frame.waits[0], frame.waits[1]));
            if (next - next % CHILDREN > limit_) {
                if (!depth) return;
                frame = above[--depth];
                continue;
            }
            for (u64& wait : frame.waits) wait = wait == next ? NOTHING : wait;
            if (!enter(frame.node, next % CHILDREN, node)) continue;
            above[depth++] = frame;
            frame = open(node);
        }
    }

    __device__ u64 waiting(const Box& box, int slot) const {
        return ordered(ranking_.bound(job_.metric, box)) / CHILDREN * CHILDREN + slot;
    }

    __device__ u64 waiting(Siblings nodes, int slot) const {
        if (slot >= nodes.count) return NOTHING;
        return waiting(job_.hierarchy.boxes[nodes.first + slot], slot);
    }

    __device__ u64 waiting(Cube cube, int slot) const {
        const Cube part = cube.part(slot);
        return part.span ? waiting(part.box(), slot) : NOTHING;
    }

    // These two search a child at once, or else give true and what is `below` it.
    __device__ bool enter(Siblings nodes, int slot, Siblings& below) {
        const Hierarchy& hierarchy = job_.hierarchy;
        const i32 node = nodes.first + slot;
        if (node >= hierarchy.cell_count) return below = children_of(node), true;
        const Box box = hierarchy.boxes[node];
        const int3 low = {box.low[0] & -Leaf::SPAN, box.low[1] & -Leaf::SPAN,
                          box.low[2] & -Leaf::SPAN};
        if (const i64 leaf = hierarchy.leaves[node])
            scan(low, load<u16>(job_.tree.start + leaf + LEAF_MASK, lane_index()));
        else descend<MOST_TILE_LEVELS>(Cube{low, box.high[0] - low.x + 1});
        return false;
    }

    __device__ bool enter(Cube cube, int slot, Cube& below) {
        below = cube.part(slot);
        if (below.span == Leaf::SPAN) scan(below.low, 0xFFFF);
        return below.span > Leaf::SPAN;
    }

    __device__ Siblings children_of(i64 node) const {
        const i64* start = job_.hierarchy.starts + (node - job_.hierarchy.cell_count);
        return {i32(start[0]), i32(start[1] - start[0])};
    }

    // A lane has 16 bits of the leaf's mask: two rows along z.
    __device__ void scan(int3 low, u32 bits) {
        low.x += lane_index() / 4, low.y += lane_index() % 4 * 2;
        const f64 x = ranking_.offset(low.x, 0), y = ranking_.offset(low.y, 1);
        const f64 z = ranking_.offset(low.z, 2);
        f64 least = infinity();
        int place = 0;
#pragma unroll
        for (int bit = 0; bit < 16; ++bit) {
            const f64 rank = ranking_.rank(job_.metric, x, y + bit / 8, z + bit % 8);
            if (bits >> bit & 1 && rank < least) least = rank, place = bit;
        }
        if (bits) best_.improve({ordered(least), {low.x, low.y + place / 8, low.z + place % 8}});
        limit_ = min(limit_, least_in_warp(best_.rank));
    }

    const Asking& job_;
    const Ranking<SKEWED>& ranking_;
    u64 limit_;  // the highest rank that could still be the answer
    Candidate best_;
};

__device__ inline void answer(const Asking& job, i64 row, const Candidate& best,
                              const Answers& answers) {
    const f64 ijk[3] = {f64(best.ijk.x), f64(best.ijk.y), f64(best.ijk.z)};
    f64 given[3], centre[3], squared = 0;
    job.positions.read(row, given);
    for (int axis = 0; axis < 3; ++axis) {
        centre[axis] = job.to_world.moved(ijk, axis);
        squared += (centre[axis] - given[axis]) * (centre[axis] - given[axis]);
    }
    if (best.rank != NOTHING && sqrt(squared) <= job.max_distance)
        answers.found(job.tree, row, best.ijk, sqrt(squared), centre);
    else answers.missed(job.tree, row);
}

// A warp has `share` positions, up to 32. A lane prepares one of them, and writes its answer.
KERNEL __launch_bounds__(THREADS, 6) find(const __grid_constant__ Asking job, i64 count, i64 share,
                                          const __grid_constant__ Answers answers) {
    __shared__ __align__(8) u8 memory[THREADS * sizeof(Ranking<SKEWED>)];
    auto* const rankings = reinterpret_cast<Ranking<SKEWED>*>(memory) + warp_index() * WARP;
    const i64 first = thread_index() / WARP * share, row = first + lane_index();
    const int own = min(share, count - first);
    if (lane_index() < own) {
        f64 index[3];
        job.positions.to_index(row, index);
        const Box box = job.hierarchy.boxes[job.hierarchy.root];
        rankings[lane_index()] = {job.metric, index, box, job.max_distance};
    }
    __syncwarp();
    Candidate best;
    for (int lane = 0; lane < own; ++lane) {
        const Candidate found = Search(job, rankings[lane]).run();
        if (lane == lane_index()) best = found;
    }
    if (lane_index() < own) answer(job, row, best, answers);
}
