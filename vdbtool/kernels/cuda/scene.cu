// What a picture needs of every leaf before a ray is cast: where the grid lies in the view, and a
// dot for each leaf whose voxels are too small for a ray to find. A box is six i32, inclusive.
#include "keys.cuh"
#include "layout.cuh"
#include "pixels.cuh"

constexpr int FACES = 6, DIGITS = 256;

// From voxel coordinates to a picture's x, y and depth.
struct Projection {
    f64 matrix[3][3], offset[3];
    f64 base, spread;  // x and y are divided by a pixel's width, base + spread * depth
    f64 nearest;       // the least depth that is seen
    i32 size[2];
};

// A thread for each leaf.
KERNEL first_voxels(const int3* origins, const u64* masks, i64 count, int3* ijk) {
    const i64 leaf = thread_index();
    if (leaf >= count) return;
    u32 slot = 0;
    for (int place = 7; place >= 0; --place)
        if (const u64 word = masks[8 * leaf + place]) slot = 64 * place + __ffsll(word) - 1;
    ijk[leaf] = Leaf::slot_origin(origins[leaf], slot);
}

// The bytes that a radix select has found so far of each face's key.
struct Prefixes {
    u32 keys[FACES];
};

// A block counts in shared memory the byte at `shift` of each key that begins with its prefix.
KERNEL count_digits(const i32* __restrict__ boxes, i64 count, Prefixes prefixes, i64 shift,
                    u32* histograms) {
    __shared__ u32 bins[FACES * DIGITS];
    for (int bin = threadIdx.x; bin < FACES * DIGITS; bin += BLOCK) bins[bin] = 0;
    __syncthreads();
    for (i64 box = thread_index(); box < count; box += thread_count())
        for (int face = 0; face < FACES; ++face) {
            const u32 key = Keys<i32>::of(boxes[FACES * box + face]);
            const u32 digit = (key ^ prefixes.keys[face]) >> shift;
            if (digit < DIGITS) atomicAdd(bins + face * DIGITS + digit, 1u);
        }
    __syncthreads();
    for (int bin = threadIdx.x; bin < FACES * DIGITS; bin += BLOCK)
        if (bins[bin]) atomicAdd(histograms + bin, bins[bin]);
}

// A thread for each box, which gives two corners of the box around its image.
KERNEL project_boxes(const i32* boxes, i64 count, Projection view, f64* corners) {
    const i64 box = thread_index();
    if (box >= count) return;
    for (int axis = 0; axis < 3; ++axis) {
        f64 centre = 0, reach = 0;
        for (int c = 0; c < 3; ++c) {
            const f64 low = boxes[FACES * box + c], high = boxes[FACES * box + 3 + c];
            centre += view.matrix[axis][c] * ((low + high) / 2);
            reach += fabs(view.matrix[axis][c]) * ((high + 1 - low) / 2);
        }
        corners[6 * box + axis] = centre - reach;
        corners[6 * box + 3 + axis] = centre + reach;
    }
}

// The greatest claim to a pixel is that of the first of its nearest dots, whatever the order of
// the atomics.
__device__ inline u64 claim(f32 depth, i64 dot) {
    return ~(u64(__float_as_uint(depth)) << 32 | dot);
}

// From here on, a thread for each dot.

KERNEL claim_pixels(const int3* ijk, i64 count, Projection view, i64* pixels, f32* depths,
                    u64* claims) {
    const i64 dot = thread_index();
    if (dot >= count) return;
    const auto along = [&](int axis) {
        const f64* row = view.matrix[axis];
        return row[0] * ijk[dot].x + row[1] * ijk[dot].y + row[2] * ijk[dot].z + view.offset[axis];
    };
    const f64 depth = along(2), pixel_width = view.base + view.spread * depth;
    const f64 x = along(0) / pixel_width, y = along(1) / pixel_width;
    const bool seen =
        x >= 0 && x < view.size[0] && y >= 0 && y < view.size[1] && depth >= view.nearest;
    pixels[dot] = seen ? i64(y) * view.size[0] + i64(x) : 0;
    depths[dot] = seen ? f32(min(fabs(depth), f64(FAR / 10))) : FAR;
    if (seen) atomicMax(claims + pixels[dot], claim(depths[dot], dot));
}

KERNEL hide_dots(i64 count, const i64* pixels, f32* depths, const u64* claims) {
    const i64 dot = thread_index();
    if (dot < count && claims[pixels[dot]] != claim(depths[dot], dot)) depths[dot] = FAR;
}
