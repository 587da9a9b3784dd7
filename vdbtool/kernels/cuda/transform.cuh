// The one rule from a position to a voxel. grid/transform.py is the same rule in NumPy.
//
//     ijk = floor((p - origin) * (1 / voxel_size) + 0.5)      float64, no fused multiply-add
#pragma once
#include "common.cuh"

__device__ inline f64 nearest_voxel(f64 index) { return floor(index + 0.5); }

// Whether a whole number can be a voxel coordinate. NaN cannot.
__device__ inline bool fits_i32(f64 voxel) { return voxel >= I32_MIN && voxel <= I32_MAX; }

// The same rounding, straight to an integer. False if the voxel does not fit in one.
// Doubles from 2^52 up are whole numbers, so one addition rounds down and leaves the voxel in the
// low word, and any other high word means that it is out of range. A conversion is slower.
__device__ inline bool nearest_voxel(f64 index, i32& voxel) {
    const f64 biased = __dadd_rd(index + 0.5, 0x1p52 + 0x1p31);
    voxel = __double2loint(biased) ^ I32_MIN;
    return __double2hiint(biased) == 0x43300000;
}

// Axis-aligned voxels: the transform of every grid that we build.
struct Lattice {
    f64 origin[3];
    f64 inverse[3];  // of the voxel size

    __device__ f64 to_index(f64 world, int axis) const {
        return (world - origin[axis]) * inverse[axis];
    }
};

// A 3 x 4 matrix. Products are summed from left to right, as kernels/cpu/choose.py sums them.
struct Motion {
    f64 rows[3][4];

    __device__ f64 turned(const f64 (&v)[3], int axis) const {
        return v[0] * rows[axis][0] + v[1] * rows[axis][1] + v[2] * rows[axis][2];
    }
    __device__ f64 moved(const f64 (&v)[3], int axis) const {
        return turned(v, axis) + rows[axis][3];
    }
};
