// What `bench access` times, all of it through accessor.cuh. Each kernel writes a result that
// depends on every value read, so that no load can be compiled away and the host can check it.
//
// variants: CACHE=0|1|2|3 FALLS=1|0
#include "map.cuh"

// A thread owns one accessor and one column of `ijk`, which is (run, threads) so that a warp reads
// its coordinates from consecutive addresses. It sums the bits of the values, as float64.
KERNEL sum_runs(Tree tree, const int3* ijk, i64 threads, i64 run, i64 count, u64* sums) {
    const i64 thread = thread_index();
    if (thread >= threads) return;
    Accessor<CACHE, FALLS> accessor(tree);
    const int steps = min(run, count - thread * run);
    u64 sum = 0;
    int3 next = ijk[thread];
    for (int step = 1; step <= steps; ++step) {
        const int3 voxel = next;
        if (step < steps) next = ijk[step * threads + thread];  // in flight during the descent
        const f64 value = tree.number(accessor.find(voxel));
        if (value == value) sum += __double_as_longlong(value);
    }
    sums[thread] = sum;
}

__device__ inline int3 voxel_of(const Positions& positions, i64 row) {
    f64 index[3];
    positions.to_index(row, index);
    return make_int3(nearest_voxel(index[0]), nearest_voxel(index[1]), nearest_voxel(index[2]));
}

// A thread for each position, in an INDEX grid. In random order the cost is the sectors that come
// from L2: one of the lower node's table and two of the leaf.
KERNEL index_at_points(Tree tree, Positions positions, i64 count, u64* indices) {
    const i64 row = thread_index();
    if (row >= count) return;
    const Place place = Accessor<CACHE_NONE>(tree).find(voxel_of(positions, row));
    indices[row] = tree.integer(place);
}

// The three voxels around a coordinate lie in one leaf or in two: this is the part in one of them.
struct Reach {
    i32 first, count;

    __device__ Reach(i32 centre, bool second) {
        const u32 low = u32(centre) - 1;
        const u32 in_first = min(3u, Leaf::SPAN - low % Leaf::SPAN);
        first = second ? low + in_first : low;
        count = second ? 3 - in_first : in_first;
    }
};

// Along z, active voxels have consecutive indices, so a row's sum follows from two popcounts.
__device__ inline u64 sum_in_leaf(const IndexLeaf& leaf, u32 slot, int3 size) {
    const u32 corner = slot % 64, row_mask = (1u << size.z) - 1;
    u64 words[3], sum = 0;
#pragma unroll
    for (int x = 0; x < 3; ++x) words[x] = x < size.x ? leaf.word(slot / 64 + x) : 0;
#pragma unroll
    for (int x = 0; x < 3; ++x) {
        const u32 rows = words[x] >> corner;
        u32 active = 0, ranks = 0;
#pragma unroll
        for (int y = 0; y < 3; ++y) {
            const u32 n = y < size.y ? __popc(rows >> 8 * y & row_mask) : 0;
            ranks += n * __popc(bits_below(rows, 8 * y)) + n * (n - 1) / 2;
            active += n;
        }
        const u32 skipped = __popcll(words[x] & ((1ull << corner) - 1));
        sum += active * (leaf.first_in_word((slot / 64 + x) % 8) + skipped) + ranks;
    }
    return sum;
}

// A thread for each position, in an INDEX grid: the sum of the 27 indices around it. They lie in
// two leaves on average and in eight at most, and each of those costs one descent.
KERNEL stencil_at_points(Tree tree, Positions positions, i64 count, u64* sums) {
    const i64 row = thread_index();
    if (row >= count) return;
    const int3 centre = voxel_of(positions, row);
    const u32 split = (Reach(centre.x, true).count > 0) << 2 |
                      (Reach(centre.y, true).count > 0) << 1 | (Reach(centre.z, true).count > 0);
    Accessor<CACHE_LOWER> accessor(tree);
    u64 sum = 0;
    u32 part = 0;
    do {
        const Reach x(centre.x, part & 4), y(centre.y, part & 2), z(centre.z, part & 1);
        const Place place = accessor.find(make_int3(x.first, y.first, z.first));
        const int3 size = make_int3(x.count, y.count, z.count);
        sum += place.depth == AT_LEAF ? sum_in_leaf(IndexLeaf(place.node), place.slot, size)
                                      : tree.integer(place) * (size.x * size.y * size.z);
        part = (part - split) & split;  // the next subset of the split axes
    } while (part);
    sums[row] = sum;
}
