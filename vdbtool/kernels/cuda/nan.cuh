// Numbers that are not finite. A NaN that a grid stores has one bit pattern, which is NumPy's.
#pragma once
#include "common.cuh"

// `value` as a float or a double.
template <typename T>
__device__ inline T with_plain_nan(f64 value) {
    if (value == value) return T(value);
    return sizeof(T) > 4 ? T(__longlong_as_double(0x7FF8000000000000))
                         : T(__uint_as_float(0x7FC00000));
}

__device__ inline f64 infinity() { return __longlong_as_double(0x7FF0000000000000); }
