// Find each point's voxel number in a finished tree (see tree.cu), or count each voxel's points.
//
// In a cloud with no order, each level that is not in the L1 cache costs a random L2 access, and
// those bound the time.
//
// variants: REAL=f32|f64 DEFERRED=0|1
#include "levels.cuh"
#include "points.cuh"

// The points, and their tree with the leaves' masks as ranked words.
struct Ranks {
    Points points;
    Levels tree;
    const u64* masks;
    const i64* starts;
    Word* words;  // null for a small cloud, whose points would sooner count bits than wait for them
    i64 by_slot;  // every slot of a lower node has room for a leaf, which spares one access

    __device__ i64 slot_place(int3 ijk) const {
        return tree.lower_number(ijk) * Lower::SLOTS + Lower::slot(ijk);
    }

    __device__ Word ranked(i64 leaf, u32 word) const {
        const u32* bits = reinterpret_cast<const u32*>(masks + 8 * leaf);
        u32 rank = starts[leaf];
        for (int i = 0; i < Leaf::WORDS - 1; ++i) rank += i < word ? __popc(bits[i]) : 0;
        return {bits[word], rank};
    }

    // NONE for an item that is not kept. A level's loads are all in flight together.
    __device__ void look_up(const Batch& batch, u32 (&numbers)[POINTS_PER_THREAD]) const {
        Word found[POINTS_PER_THREAD];
        FOR_EACH_ITEM {
            if (!batch.kept[item] || by_slot) continue;
            found[item] = tree.lower[tree.lower_word(batch.ijk[item])];
        }
        FOR_EACH_ITEM {
            const int3 ijk = batch.ijk[item];
            if (!batch.kept[item]) continue;
            const i64 place = by_slot ? slot_place(ijk) : found[item].number(Lower::slot(ijk));
            const u32 word = Leaf::slot(ijk) / 32;
            found[item] = words ? words[place * Leaf::WORDS + word] : ranked(place, word);
        }
        FOR_EACH_ITEM
        numbers[item] = batch.kept[item] ? found[item].number(Leaf::slot(batch.ijk[item])) : NONE;
    }
};

// A thread owns a 64-bit word of a leaf's mask.
KERNEL rank_voxels(const __grid_constant__ Ranks ranks, const int3* origins, i64 count) {
    const i64 leaf = min(thread_index() / 8, count);
    const u64 word = leaf < count ? ranks.masks[thread_index()] : 0;
    const u32 rank = ranks.starts[leaf] + bits_before(word);
    if (leaf == count) return;
    const i64 place = ranks.by_slot ? ranks.slot_place(origins[leaf]) : leaf;
    reinterpret_cast<uint4*>(ranks.words)[8 * place + threadIdx.x % 8] =
        make_uint4(word, rank, word >> 32, rank + __popc(word));
}

// A dropped point gets the number after the last voxel.
KERNEL number_points(const __grid_constant__ Ranks ranks,
                     i64 voxel_count, u32* __restrict__ out) {
    for_each_batch(ranks.points, [&](const Batch& batch) {
        u32 numbers[POINTS_PER_THREAD];
        ranks.look_up(batch, numbers);
        FOR_EACH_ITEM
        if (batch.exists(item)) __stcs(out + batch.row(item), min(numbers[item], u32(voxel_count)));
    });
}

// Counts the points of one share of space.
//
// Atomics on one address run one at a time. So lanes in the same voxel add as one, and a voxel
// that a warp meets twice is counted in a register until another such voxel displaces it.
KERNEL count_points(const __grid_constant__ Ranks ranks,
                    i64 share, i64 shares, u32* counts) {
    u32 held = NONE, held_count = 0;
    for_each_batch(ranks.points, [&](Batch batch) {
        keep_share(batch, share, shares);
        u32 numbers[POINTS_PER_THREAD];
        ranks.look_up(batch, numbers);
        FOR_EACH_ITEM {
            const u32 number = numbers[item], peers = __match_any_sync(ALL_LANES, number);
            if (number == NONE || bits_below(peers, lane_index())) continue;
            if (number == held) {
                held_count += __popc(peers);
            } else if (__popc(peers) == 1) {
                atomicAdd(counts + number, 1u);
            } else {
                if (held_count) atomicAdd(counts + held, held_count);
                held = number, held_count = __popc(peers);
            }
        }
    });
    if (held_count) atomicAdd(counts + held, held_count);
}

// A block looks at a batch from its stretch of the cloud, and notes how many of BLOCK points lie
// over `reach` voxel numbers from their neighbour in the input.
KERNEL count_jumps(const __grid_constant__ Ranks ranks,
                   i64 reach, u32* jumps) {
    const i64 first = ranks.points.count * blockIdx.x / gridDim.x;
    u32 numbers[POINTS_PER_THREAD];
    ranks.look_up(load_batch(ranks.points, first, ranks.points.count), numbers);
    const u32 own = numbers[0], other = __shfl_xor_sync(ALL_LANES, own, 1);
    const bool far = max(own, other) != NONE && max(own, other) - min(own, other) > reach;
    const u32 count = __syncthreads_count(far);
    if (threadIdx.x == 0) jumps[blockIdx.x] = count;
}
