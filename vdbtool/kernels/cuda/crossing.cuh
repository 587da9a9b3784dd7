// Where a ray crosses a level set's zero. cpu/crossing.py is the same, operation for operation.
//
// Between eight voxel centres, a *cell*, the interpolated value is a cubic in t. The ray is
// followed a piece at a time, each within one voxel and one cell, and a piece's least value is
// found as well as its last. So a ray that goes in and out within one voxel is a hit too.
#pragma once
#include "accessor.cuh"
#include "traversal.cuh"

// a + b s + c s^2 + d s^3, where s goes from 0 to 1 along a piece.
struct Cubic {
    f64 a, b, c, d;

    __device__ f64 operator()(f64 s) const { return a + s * (b + s * (c + s * d)); }

    // This blended with `other`, whose share is u + v s. Neither has a cubic term yet.
    __device__ Cubic blended(const Cubic& other, f64 u, f64 v) const {
        const f64 da = other.a - a, db = other.b - b, dc = other.c - c;
        return {a + da * u, b + db * u + da * v, c + dc * u + db * v, dc * v};
    }

    // The first s at which it is not positive, or -1.
    __device__ f64 first_zero() const {
        if (a <= 0) return 0;
        const f64 root = sqrt(c * c - 3 * d * b);
        const f64 dip = c > 0 ? -b / (c + root) : (root - c) / (3 * d);  // the local minimum
        f64 low = 0, high = dip > 0 && dip < 1 && (*this)(dip) <= 0 ? dip : 1;
        if (!((*this)(high) <= 0)) return -1;
        for (int halving = 0; halving < 20; ++halving) {
            const f64 middle = (low + high) / 2;
            ((*this)(middle) > 0 ? low : high) = middle;
        }
        const f64 above = (*this)(low);
        return low + (high - low) * (above / (above - (*this)(high)));
    }
};

// Follows one ray through a run of active voxels. The sign that it met first is kept from piece to
// piece, so that rounding cannot lose a zero that lies just between two.
class Crossing {
  public:
    __device__ void end_run() { side_ = 0; }

    // Moves the ray, which is in the active voxel `ijk`, to the zero or else to its piece's end.
    template <typename Reader>
    __device__ bool follow(const Tree& tree, Reader& accessor, Traversal& ray, int3 ijk) {
        const i32 voxel[3] = {ijk.x, ijk.y, ijk.z};
        const f64 from = ray.t;
        ray.t = ray.leaves(ijk, 0);
        u32 base[3];
        f64 share[3];
        for (int axis = 0; axis < 3; ++axis) {
            const i32 own = ray.mirrored(voxel[axis], axis);
            const f64 centre = own + 0.5, at_centre = ray.reaches(centre, axis);
            const bool before = at_centre > from;
            if (before) ray.t = min(ray.t, at_centre);
            base[axis] = u32(own) - before;
            share[axis] = ray.start(axis) - (centre - before) + from * ray.speed(axis);
        }

        f64 values[8];
        bool is_clear = true;
#pragma unroll
        for (int corner = 0; corner < 8; ++corner) {
            const int3 at = make_int3(ray.mirrored(base[0] + (corner >> 2), 0),
                                      ray.mirrored(base[1] + (corner >> 1 & 1), 1),
                                      ray.mirrored(base[2] + (corner & 1), 2));
            values[corner] = tree.number(accessor.find(at));
            is_clear &= values[corner] * side_ > 0;
        }
        if (is_clear) return false;

        const f64 length = ray.t - from;
        Cubic parts[8];
        for (int corner = 0; corner < 8; ++corner) parts[corner] = {values[corner]};
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const int half = 4 >> axis;
            for (int i = 0; i < half; ++i)
                parts[i] = parts[i].blended(parts[i + half], share[axis], length * ray.speed(axis));
        }
        const auto [a, b, c, d] = parts[0];
        if (a != a) side_ = 0;
        else if (!side_) side_ = a < 0 ? -1 : 1;
        const f64 s = Cubic{a * side_, b * side_, c * side_, d * side_}.first_zero();
        if (s >= 0) ray.t = from + s * length;
        return s >= 0;
    }

  private:
    f64 side_ = 0;  // 1, -1, or 0 at the start of a run
};
