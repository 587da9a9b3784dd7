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

// Bit 2, 1, 0 is set if the stencil around `centre` lies in two leaves along x, y, z.
__device__ inline u32 split_axes(int3 centre) {
    return (Reach(centre.x, true).count > 0) << 2 | (Reach(centre.y, true).count > 0) << 1 |
           (Reach(centre.z, true).count > 0);
}

// The sum of the indices in a box of at most 3 voxels a side, whose least voxel is `slot`.
//
// In one mask word the box is up to three rows, a byte apart. Their n active voxels would be
// numbered consecutively but for the active voxels in the two gaps between the rows.
__device__ inline u64 sum_in_leaf(const IndexLeaf& leaf, u32 slot, int3 size) {
    const u32 corner = slot % 64, box = ((1u << size.z) - 1) * (0x010101u >> 8 * (3 - size.y));
    u64 words[3];
#pragma unroll
    for (int x = 0; x < 3; ++x) words[x] = x < size.x ? leaf.word(slot / 64 + x) : 0;
    u32 active = 0, ranks = 0;
#pragma unroll
    for (int x = 0; x < 3; ++x) {
        const u32 rows = words[x] >> corner, inside = rows & box, gaps = rows & ~box;
        const u32 n = __popc(inside), skipped = __popcll(words[x] & ((1ull << corner) - 1));
        ranks += n * (leaf.before_word((slot / 64 + x) % 8) + skipped) + n * (n - 1) / 2;
        ranks += __popc(inside >> 8) * __popc(gaps & 0xFF);
        ranks += __popc(inside >> 16) * __popc(gaps & 0xFF00);
        active += n;
    }
    return active * leaf.first() + ranks;
}

// One descent gives all of a stencil that lies in one block of 8^3 voxels.
__device__ inline u64 sum_part(const Tree& tree, int3 centre, u32 part) {
    const Reach x(centre.x, part & 4), y(centre.y, part & 2), z(centre.z, part & 1);
    const Place place = Accessor<CACHE_NONE>(tree).find(make_int3(x.first, y.first, z.first));
    if (place.depth != AT_LEAF) return tree.integer(place) * (x.count * y.count * z.count);
    return sum_in_leaf(IndexLeaf(place.node), place.slot, make_int3(x.count, y.count, z.count));
}

// A thread for each position, in an INDEX grid: the sum of the 27 indices around it.
//
// A stencil has 1, 2, 4 or 8 parts: two on average, but the most among a warp's 32 averages more
// than five. So a block lists its parts and shares them out evenly. Integer sums have no order.
KERNEL stencil_at_points(Tree tree, Positions positions, i64 count, u64* sums) {
    __shared__ int3 centres[BLOCK];
    __shared__ u64 totals[BLOCK];
    __shared__ u16 parts[BLOCK * 8];  // 8 * the owning thread + its part

    const i64 row = thread_index();
    const int3 centre = voxel_of(positions, min(row, count - 1));
    const u32 split = split_axes(centre);
    u32 listed, at = block_exclusive_sum(1u << __popc(split), listed), part = 0;
    do {
        parts[at++] = 8 * threadIdx.x + part;
        part = (part - split) & split;  // the next subset
    } while (part);
    centres[threadIdx.x] = centre;
    totals[threadIdx.x] = 0;
    __syncthreads();

    for (u32 item = threadIdx.x; item < listed; item += BLOCK) {
        const u32 owner = parts[item] / 8;
        atomicAdd(&totals[owner], sum_part(tree, centres[owner], parts[item] % 8));
    }
    __syncthreads();
    if (row < count) sums[row] = totals[threadIdx.x];
}
