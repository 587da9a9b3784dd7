// What a ray or a search for the nearest voxel finds: the arrays of `Reached`, a row for each.
#pragma once
#include "accessor.cuh"
#include "nan.cuh"

struct Answers {
    bool* hit;
    f64* distance;
    int3* ijk;
    f64* position;  // (n, 3)
    u8* values;

    __device__ void found(const Tree& tree, i64 row, int3 voxel, f64 length,
                          const f64 (&at)[3]) const {
        write(row, true, voxel, length, at);
        tree.store_value(Accessor<CACHE_NONE>(tree).find(voxel), values, row);
    }

    __device__ void missed(const Tree& tree, i64 row) const {
        const f64 never = infinity();
        const f64 nowhere = with_plain_nan<f64>(never - never);
        write(row, false, make_int3(I32_MIN, I32_MIN, I32_MIN), never, {nowhere, nowhere, nowhere});
        tree.store_value({tree.start, 0, AT_BACKGROUND}, values, row);
    }

  private:
    __device__ void write(i64 row, bool is_hit, int3 voxel, f64 length, const f64 (&at)[3]) const {
        hit[row] = is_hit;
        distance[row] = length;
        ijk[row] = voxel;
        for (int axis = 0; axis < 3; ++axis) position[3 * row + axis] = at[axis];
    }
};
