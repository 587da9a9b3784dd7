// From positions of any type to fractional voxel coordinates, for any grid's transform. This is
// `Transform.to_index`, operation for operation.
#pragma once
#include "accessor.cuh"
#include "transform.cuh"

struct Positions {
    const u8* rows;  // (n, 3)
    Scalar scalar;
    f64 inverse[3][3];
    f64 origin[3];
    i64 axis_aligned;

    __device__ void read(i64 row, f64 (&v)[3]) const {
        if (scalar.kind == 'f' && scalar.bytes == 4) {  // the usual type: three loads in flight
            for (int axis = 0; axis < 3; ++axis) v[axis] = load<f32>(rows + 12 * row, axis);
        } else {
            for (int axis = 0; axis < 3; ++axis)
                v[axis] = load_number(rows, 3 * row + axis, scalar);
        }
    }

    // A direction, along the grid's axes.
    __device__ void turn(const f64 (&v)[3], f64 (&turned)[3]) const {
        for (int axis = 0; axis < 3; ++axis) {
            const f64* m = inverse[axis];
            turned[axis] =
                axis_aligned ? v[axis] * m[axis] : v[0] * m[0] + v[1] * m[1] + v[2] * m[2];
        }
    }

    __device__ void to_index(const f64 (&v)[3], f64 (&index)[3]) const {
        turn({v[0] - origin[0], v[1] - origin[1], v[2] - origin[2]}, index);
    }

    __device__ void to_index(i64 row, f64 (&index)[3]) const {
        f64 v[3];
        read(row, v);
        to_index(v, index);
    }
};
