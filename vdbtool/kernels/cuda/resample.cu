// Between fine leaves and coarse ones: their masks, and the rows of their voxels.
//
// Fine voxel ijk is a child of coarse voxel floor(ijk / factor), for a factor from 1 to 2^31. All
// the parents of a fine leaf are in one coarse leaf, its *holder*. Masks come out as *pieces*, in
// any order and with repeats, for unite.cu.
// A mask's word is a plane of constant x, in which a byte is a y and a bit of it a z.
#include "masks.cuh"
#include "order.cuh"

constexpr u64 LOW_Z = 0x0101010101010101ull;
constexpr int TEAM = 8;  // lanes that share a leaf, with a plane each
constexpr int TEAMS = BLOCK / TEAM;

// As in grid/volume.py.
struct Leaves {
    const int3* origins;
    const u64* masks;
    const i64* starts;
    i64 count;
};

__device__ inline i32 parent_of(i32 index, u32 factor) {
    const i32 sign = index >> 31;
    return u32(index ^ sign) / factor ^ sign;
}

__device__ inline int3 parent_of(int3 ijk, u32 factor) {
    return {parent_of(ijk.x, factor), parent_of(ijk.y, factor), parent_of(ijk.z, factor)};
}

// Along one axis, the layer of the holder that each of a fine leaf's 8 layers lies in.
struct Layers {
    u32 nibbles;

    // Each lane of a team gives that of its own layer.
    __device__ explicit Layers(u32 own) : nibbles((own & 7) << 4 * (threadIdx.x % TEAM)) {
        for (int step = 1; step < TEAM; step *= 2)
            nibbles |= __shfl_xor_sync(ALL_LANES, nibbles, step);
    }
    __device__ u32 operator[](int layer) const { return nibbles >> 4 * layer & 7; }
};

// The parent of a leaf's voxel on the diagonal, which tells a lane of its layer along each axis.
__device__ inline int3 own_parent(int3 origin, u32 factor) {
    const int own = threadIdx.x % TEAM;
    return parent_of(int3{origin.x + own, origin.y + own, origin.z + own}, factor);
}

// A team owns a fine leaf and its one piece. Each lane squeezes its plane, and then collects the
// planes that land on its own x.
KERNEL coarsen_masks(Leaves fine, i64 factor, int3* origins, u64* masks) {
    const i64 leaf = min(thread_index() / TEAM, fine.count - 1);
    const int x = threadIdx.x % TEAM;
    const int3 parent = own_parent(fine.origins[leaf], factor);
    const Layers xs(parent.x), ys(parent.y), zs(parent.z);
    const u64 plane = fine.masks[8 * leaf + x];
    u64 in_z = 0, in_yz = 0, word = 0;
    for (int z = 0; z < 8; ++z) in_z |= (plane >> z & LOW_Z) << zs[z];
    for (int y = 0; y < 8; ++y) in_yz |= (in_z >> 8 * y & 0xFF) << 8 * ys[y];
    for (int from = 0; from < 8; ++from) {
        const u64 other = __shfl_sync(ALL_LANES, in_yz, from, TEAM);
        if (xs[from] == x) word |= other;
    }
    if (thread_index() >= 8 * fine.count) return;
    masks[thread_index()] = word;
    if (x == 0) origins[leaf] = {parent.x & -8, parent.y & -8, parent.z & -8};
}

// One of the factor^3 places for a fine leaf within a coarse one.
struct Place {
    u32 holder;
    u32 x, y, z;  // in fine voxels from the holder's corner
};

__device__ inline bool has_children(const Leaves& coarse, Place place, u32 factor) {
    const u64 zs = (2u << (place.z + 7) / factor) - (1u << place.z / factor);
    const u64 ys = ~0ull >> 8 * (7 - (place.y + 7) / factor) & ~0ull << 8 * (place.y / factor);
    u64 planes = 0;
    for (u32 x = place.x / factor; x <= (place.x + 7) / factor; ++x)
        planes |= coarse.masks[8ull * place.holder + x];
    return planes & ys & zs * LOW_Z;
}

// A thread tests a place, and most are empty. The block takes room for the rest with one atomic on
// `made`, which starts as zero. Then a team owns a piece, so that its mask is one coalesced store.
KERNEL refine_masks(Leaves coarse, i64 factor, u64* made, int3* origins, u64* masks) {
    __shared__ Place kept[BLOCK];
    __shared__ u64 first;
    const u32 f = factor;
    const u64 line = u64(thread_index()) / f, plane = line / f, holder = plane / f;
    const Place own{u32(holder), 8 * u32(plane - holder * f), 8 * u32(line - plane * f),
                    8 * u32(thread_index() - line * f)};
    const bool is_kept = holder < coarse.count && has_children(coarse, own, f);
    u32 count;
    const u32 rank = block_exclusive_sum(u32(is_kept), count);
    if (!count) return;
    if (is_kept) kept[rank] = own;
    if (threadIdx.x == 0) first = atomicAdd(made, u64(count));
    __syncthreads();
    for (u32 round = 0; round < count; round += TEAMS) {
        const u32 piece = round + threadIdx.x / TEAM, x = threadIdx.x % TEAM;
        const Place place = kept[min(piece, count - 1)];
        const Layers ys((place.y + x) / f), zs((place.z + x) / f);
        if (piece >= count) continue;
        const u64 source = coarse.masks[8ull * place.holder + (place.x + x) / f];
        u64 in_y = 0, word = 0;
        for (int y = 0; y < 8; ++y) in_y |= (source >> 8 * ys[y] & 0xFF) << 8 * y;
        for (int z = 0; z < 8; ++z) word |= (in_y >> zs[z] & LOW_Z) << z;
        masks[8 * (first + piece) + x] = word;
        if (x) continue;
        const int3 at = coarse.origins[place.holder];  // whose product may wrap, and come back
        origins[first + piece] = {i32(at.x * f + place.x), i32(at.y * f + place.y),
                                  i32(at.z * f + place.z)};
    }
}

// An empty fine leaf may have no holder, and then gets some other leaf. There must be one.
__device__ inline u32 holder_of(const Leaves& coarse, int3 origin, u32 factor) {
    return count_preceding(coarse.origins, coarse.count - 1, parent_of(origin, factor));
}

// A thread owns a fine leaf. The search is a chain of loads, which a team would only repeat.
KERNEL find_holders(Leaves fine, Leaves coarse, i64 factor, u32* holders) {
    const i64 leaf = thread_index();
    if (leaf < fine.count) holders[leaf] = holder_of(coarse, fine.origins[leaf], factor);
}

// The parents of the voxels of a block's fine leaves, which are one stretch of rows.
struct ParentList {
    i64 firsts[TEAMS];                 // the first row of each leaf's holder
    u16 entries[TEAMS * Leaf::SLOTS];  // | the leaf: 5 bits | the parent's rank in the holder: 9 |

    __device__ i64 row(u32 child) const {
        return firsts[entries[child] / Leaf::SLOTS] + entries[child] % Leaf::SLOTS;
    }
};

template <typename Unit>
__device__ inline void copy_rows(const ParentList& parents, i64 first, u32 count, u32 width,
                                 const void* in, void* out) {
    const Unit* __restrict__ rows = static_cast<const Unit*>(in);
    Unit* __restrict__ own = static_cast<Unit*>(out) + first * width;
#pragma unroll 4
    for (u32 i = threadIdx.x; i < count * width; i += BLOCK) {
        const u32 child = width > 1 ? i / width : i;
        own[i] = rows[parents.row(child) * width + (i - child * width)];
    }
}

// A thread lists the parents of one fine plane's voxels. Then the block copies their rows, each of
// `width` units, with coalesced stores. With no rows, it writes the parents' numbers as u32.
KERNEL inherit_rows(Leaves fine, Leaves coarse, i64 factor, const u32* holders, i64 unit_bytes,
                    i64 width, const void* in, void* out) {
    __shared__ ParentList parents;
    const i64 first_leaf = i64(blockIdx.x) * TEAMS, first = fine.starts[first_leaf];
    const u32 count = fine.starts[min(first_leaf + TEAMS, fine.count)] - first;
    const int team = threadIdx.x / TEAM, x = threadIdx.x % TEAM;
    const i64 leaf = min(first_leaf + team, fine.count - 1), holder = holders[leaf];
    const int3 parent = own_parent(fine.origins[leaf], factor);
    const Layers ys(parent.y), zs(parent.z);
    const u64 held = coarse.masks[8 * holder + x];
    const u64 source = __shfl_sync(ALL_LANES, held, parent.x & 7, TEAM);
    const u32 before = __shfl_sync(ALL_LANES, bits_before(held), parent.x & 7, TEAM);
    u64 word = first_leaf + team < fine.count ? fine.masks[thread_index()] : 0;
    u16* entry = parents.entries + (fine.starts[leaf] - first) + bits_before(word);
    for (; word; word &= word - 1) {
        const int child = __ffsll(word) - 1, bit = 8 * ys[child / 8] + zs[child % 8];
        *entry++ = team * Leaf::SLOTS + before + __popcll(source & ((1ull << bit) - 1));
    }
    if (x == 0) parents.firsts[team] = coarse.starts[holder];
    __syncthreads();
    if (!in) {
        for (u32 i = threadIdx.x; i < count; i += BLOCK)
            static_cast<u32*>(out)[first + i] = parents.row(i);
        return;
    }
    if (unit_bytes == 1) copy_rows<u8>(parents, first, count, width, in, out);
    if (unit_bytes == 2) copy_rows<u16>(parents, first, count, width, in, out);
    if (unit_bytes == 4) copy_rows<u32>(parents, first, count, width, in, out);
    if (unit_bytes == 8) copy_rows<u64>(parents, first, count, width, in, out);
    if (unit_bytes == 16) copy_rows<uint4>(parents, first, count, width, in, out);
}

// With a factor of 2, a holder has a fine leaf in each octant, and a voxel's children are 8 bits of
// one of those. So they can be listed by parent with no sort.

// A thread owns a fine leaf. It enters 1 + its number in its holder's `octants`, and adds its
// voxels to totals[1 + holder]. Both start as zero.
KERNEL list_octants(Leaves fine, Leaves coarse, u32* octants, u32* totals) {
    const i64 leaf = thread_index();
    if (leaf >= fine.count || fine.starts[leaf + 1] == fine.starts[leaf]) return;
    const int3 at = fine.origins[leaf];
    const i64 holder = holder_of(coarse, at, 2);
    octants[8 * holder + (at.x & 8) / 2 + (at.y & 8) / 4 + (at.z & 8) / 8] = 1 + leaf;
    post_add(totals + 1 + holder, fine.starts[leaf + 1] - fine.starts[leaf]);
}

// A warp owns a coarse leaf, whose children begin at firsts[leaf] in `order`. A lane holds two
// planes of one octant, and takes every 32nd coarse voxel, so that the stores are coalesced.
KERNEL group_children(Leaves fine, Leaves coarse, const u32* __restrict__ octants,
                      const u32* __restrict__ firsts, u32* __restrict__ order,
                      u32* __restrict__ starts) {
    const i64 leaf = thread_index() / WARP;
    const int lane = lane_index();
    if (leaf == coarse.count && lane == 0) starts[coarse.starts[leaf]] = firsts[leaf];
    if (leaf >= coarse.count) return;

    const i64 octant = i64(octants[8 * leaf + lane / 4]) - 1;
    const u64* const pair = fine.masks + 8 * max(octant, 0ll) + 2 * (lane % 4);
    const u64 even = octant < 0 ? 0 : pair[0], odd = octant < 0 ? 0 : pair[1];
    const u32 in_pair = __popcll(even) + __popcll(odd);
    const u32 pair_row = fine.starts[max(octant, 0ll)] + warp_inclusive_sum(in_pair, 4) - in_pair;

    const u32 bits = reinterpret_cast<const u16*>(coarse.masks + 8 * leaf)[lane];
    const u32 rank = warp_inclusive_sum(u32(__popc(bits))) - __popc(bits);
    const u32 count = coarse.starts[leaf + 1] - coarse.starts[leaf];
    starts += coarse.starts[leaf];

    for (u32 round = 0, next = firsts[leaf]; round < count; round += WARP) {
        const u32 voxel = min(round + lane, count - 1);
        u32 owner = 0;
        for (int step = WARP / 2; step; step /= 2)
            if (__shfl_sync(ALL_LANES, rank, owner + step) <= voxel) owner += step;
        const u32 skip = voxel - __shfl_sync(ALL_LANES, rank, owner);
        const u32 slot = 16 * owner + nth_bit(__shfl_sync(ALL_LANES, bits, owner), skip);
        const u32 x = slot / 64, y = slot / 8 % 8, z = slot % 8;
        const u32 source = x / 4 * 16 + y / 4 * 8 + z / 4 * 4 + x % 4;
        const u64 planes[] = {__shfl_sync(ALL_LANES, even, source),
                              __shfl_sync(ALL_LANES, odd, source)};
        const u64 cell = round + lane < count ? 0x303ull << (y % 4 * 16 + z % 4 * 2) : 0;
        const u32 children = __popcll(planes[0] & cell) + __popcll(planes[1] & cell);
        const u32 through = warp_inclusive_sum(children);
        u32 place = next + through - children, row = __shfl_sync(ALL_LANES, pair_row, source);
        if (cell) starts[voxel] = place;
        for (const u64 plane : planes) {
            for (u64 left = plane & cell; left; left &= left - 1)
                order[place++] = row + __popcll(plane & ((left & -left) - 1));
            row += __popcll(plane);
        }
        next += __shfl_sync(ALL_LANES, through, WARP - 1);
    }
}
