// The pixel that passes between the picture kernels. kernels/pixels.py is its twin.
#pragma once
#include "common.cuh"

constexpr f32 FAR = 1e9f;  // the depth of a pixel that shows nothing

// Depth is never negative, so as a u64 a nearer sample is a smaller one, and brings its colour.
struct __align__(8) Sample {
    u8 rgb[4];
    f32 depth;
};

__device__ inline f32 depth_of(u64 sample) { return __uint_as_float(sample >> 32); }
