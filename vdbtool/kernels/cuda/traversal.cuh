// The one way a ray goes through voxels: for raycast, free space and pictures.
//
//     for (Traversal ray(from, direction, box, limit); ray.going();) {
//         const int3 ijk = ray.voxel();
//         ray.t = ray.leaves(ijk, shift);     // the aligned cube, 2^shift wide, that holds ijk
//     }
//
// Voxel i runs from i up to i + 1. The ray reaches plane p at t = (p - from) / direction, rounded
// as float64 division rounds, and *passes through* a voxel if by those times it enters before it
// leaves. So an edge or a corner that it only touches does not count, and along a face it is in the
// voxel above. The loop visits exactly those voxels, in order, whatever cubes it leaps over.
//
// Its whole state is t. The voxel follows from t, so no error builds up, and every step raises t.
// cpu/traversal.py is the same in NumPy.
#pragma once
#include "layout.cuh"

class Traversal {
  public:
    // A speed this low crosses no plane, so it stands for zero and no division is a special case.
    static constexpr f64 STILL = 0x1p-500;
    // From farther, float64 is too coarse for `voxel`. Such a ray passes through nothing.
    static constexpr f64 FARTHEST = 0x1p40;

    f64 t = 0;

    Traversal() = default;  // one that has ended

    // An axis that the ray runs down is mirrored (voxel i becomes ~i), so every step is upwards.
    __device__ Traversal(const f64 (&from)[3], const f64 (&direction)[3], const Box& box, f64 limit)
        : end_(limit) {
        bool moves = false, is_sound = true;
        for (int axis = 0; axis < 3; ++axis) {
            const bool down = direction[axis] < 0;
            mirror_[axis] = down ? -1 : 0;
            start_[axis] = down ? -from[axis] : from[axis];
            speed_[axis] = max(fabs(direction[axis]), STILL);
            inverse_[axis] = 1 / speed_[axis];
            moves |= speed_[axis] > STILL;
            is_sound &= fabs(from[axis]) <= FARTHEST && fabs(direction[axis]) <= FARTHEST;
            t = max(t, reaches(down ? ~box.high[axis] : box.low[axis], axis));
            end_ = min(end_, reaches((down ? ~box.low[axis] : box.high[axis]) + 1.0, axis));
        }
        if (!moves || !is_sound) end_ = 0;
    }

    __device__ bool going() const { return t < end_; }

    // The voxel that the ray is in just after t.
    __device__ int3 voxel() const { return voxel_at<false>(t); }

    // The one that holds its end, which if it is on a face is the one above, as for any point.
    __device__ int3 last_voxel() const { return voxel_at<true>(end_); }

    // When the ray leaves the aligned cube, 2^shift voxels wide, that holds `ijk`.
    __device__ f64 leaves(int3 ijk, int shift) const {
        const i32 last = (1u << shift) - 1;
        const auto along = [&](i32 i, int axis) {
            return reaches((mirrored(i, axis) | last) + 1.0, axis);
        };
        return min(min(along(ijk.x, 0), along(ijk.y, 1)), along(ijk.z, 2));
    }

    // The rest is in mirrored coordinates.
    __device__ i32 mirrored(i32 i, int axis) const { return i ^ mirror_[axis]; }
    __device__ f64 start(int axis) const { return start_[axis]; }
    __device__ f64 speed(int axis) const { return speed_[axis]; }

    // A correctly rounded quotient, in three operations (Markstein). The product alone would be off
    // by a bit, so that a ray through a corner would clip one of the voxels beside it.
    __device__ f64 reaches(f64 plane, int axis) const {
        const f64 gap = plane - start_[axis], rough = gap * inverse_[axis];
        return fma(fma(-rough, speed_[axis], gap), inverse_[axis], rough);
    }

  private:
    // Arithmetic on the position can only be trusted to find the nearest plane; the time of that
    // plane then says which side the ray is on.
    template <bool STOPS>
    __device__ int3 voxel_at(f64 time) const {
        constexpr f64 ROUNDER = 0x1.8p52;  // a sum with it is whole, and its low word that integer
        i32 ijk[3];
        for (int axis = 0; axis < 3; ++axis) {
            const f64 nearest = fma(time, speed_[axis], start_[axis]) + ROUNDER;
            const f64 reached = reaches(nearest - ROUNDER, axis);
            const u32 before = reached > time || (STOPS && mirror_[axis] && reached == time);
            ijk[axis] = i32(u32(__double2loint(nearest)) - before) ^ mirror_[axis];
        }
        return make_int3(ijk[0], ijk[1], ijk[2]);
    }

    f64 start_[3], speed_[3], inverse_[3], end_ = 0;
    i32 mirror_[3];
};
