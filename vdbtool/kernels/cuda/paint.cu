// From the voxel that each pixel shows to a Sample. Lookups between these kernels fetch the values.
#include "accessor.cuh"
#include "pixels.cuh"

// A thread for each voxel that is too small for a ray to find. No two that are seen share a pixel.
KERNEL draw_dots(const i64* pixels, const f32* dot_depths, const int3* dot_voxels, i64 count,
                 f32* depths, int3* voxels) {
    const i64 dot = thread_index();
    if (dot >= count || dot_depths[dot] >= depths[pixels[dot]]) return;
    depths[pixels[dot]] = dot_depths[dot];
    voxels[pixels[dot]] = dot_voxels[dot];
}

enum Reading : i32 { WEIGHTED_SUM, LENGTH, COLOR };

// A row for each pixel, and how to read it. For a COLOR, each level is weight * value + offset.
struct Values {
    const u8* rows;
    Scalar scalar;
    i32 components;
    Reading reading;
    f64 weights[3], offset;

    __device__ f64 at(i64 row, int c) const {
        return load_number(rows, row * components + c, scalar);
    }

    __device__ f64 measure(i64 row) const {
        f64 sum = offset;
        for (int c = 0; c < components; ++c)
            sum += at(row, c) * (reading == LENGTH ? at(row, c) : weights[c]);
        return reading == LENGTH ? sqrt(sum) : sum;
    }
};

// How many of the ascending `keys` are below `value`; for NaN, one more than all.
__device__ inline i64 rank(const f64* keys, i64 count, f64 value) {
    if (value != value) return count + 1;
    return partition_point(0, count, [&](i64 i) { return keys[i] < value; });
}

// A thread for each pixel. A colour map and a list of classes are both a colour for each rank.
KERNEL paint(const __grid_constant__ Values values, const f32* depths, i64 count, const f64* keys,
             i64 key_count, const u8* colors, Sample* samples) {
    const i64 n = thread_index();
    if (n >= count) return;
    Sample sample = {{}, depths[n]};
    if (sample.depth < FAR && values.reading == COLOR) {
        for (int c = 0; c < 3; ++c) {
            const f64 level = values.at(n, c) * values.weights[c] + values.offset;
            sample.rgb[c] = u8((level > 0 ? min(level, 255.0) : 0) + 0.5);
        }
    } else if (sample.depth < FAR) {
        const u8* color = colors + 3 * rank(keys, key_count, values.measure(n));
        for (int c = 0; c < 3; ++c) sample.rgb[c] = color[c];
    }
    samples[n] = sample;
}
