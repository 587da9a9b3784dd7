// *Keys*: unsigned integers that sort as values of type T do, with -0 below 0 and NaN last.
#pragma once
#include "common.cuh"

template <int BYTES> struct UnsignedFor { using Type = u32; };
template <> struct UnsignedFor<8> { using Type = u64; };

template <typename T>
struct Keys {
    using Key = typename UnsignedFor<sizeof(T)>::Type;
    static constexpr Key LAST = ~Key(0);
    static constexpr Key SIGN = T(-1) < T(0) ? Key(1) << (8 * sizeof(T) - 1) : 0;

    __device__ static Key of(T value) {
        if (!IS_FLOAT<T>) return Key(value) + SIGN;
        if (value != value) return LAST;
        const Key bits = sizeof(T) > 4 ? Key(__double_as_longlong(value)) : __float_as_uint(value);
        return bits & SIGN ? ~bits : bits | SIGN;
    }

    __device__ static T value(Key key) {
        if (!IS_FLOAT<T>) return T(key - SIGN);
        const Key bits = key & SIGN ? key ^ SIGN : ~key;
        return sizeof(T) > 4 ? T(__longlong_as_double(bits)) : T(__uint_as_float(bits));
    }
};

// The least and the greatest of some values. NaN is passed over.
template <typename T>
struct Range {
    typename Keys<T>::Key least = Keys<T>::LAST, greatest = 0;

    __device__ bool is_empty() const { return least > greatest; }
    __device__ void add(T value) {
        if (value != value) return;
        least = min(least, Keys<T>::of(value));
        greatest = max(greatest, Keys<T>::of(value));
    }
};
