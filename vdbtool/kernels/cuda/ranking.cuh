// How voxels are ranked by their distance from a position. cpu/ranking.py is the same in NumPy.
//
// The *anchor* is the voxel of the grid's box that the position rounds to, or is clamped to. A
// voxel's *rank* is its squared distance less the anchor's. With the large common part left out,
// neighbours still have different ranks when the position is very far away.
#pragma once
#include "layout.cuh"
#include "nan.cuh"

// As in kernels/nearness.py.
struct Metric {
    f64 products[3][3];
    f64 curvature[3];
    f64 unit;
};

// Unless IS_SKEWED, a voxel's edges are at right angles, and each axis adds a term of its own.
template <bool IS_SKEWED>
class Ranking {
  public:
    // From farther, in voxels, a squared distance could overflow. Such a position finds nothing.
    static constexpr f64 FARTHEST = 0x1p400;

    f64 limit;  // no voxel within the greatest distance has a higher rank

    __device__ Ranking(const Metric& metric, const f64 (&index)[3], const Box& box, f64 farthest) {
        f64 rest[3], own = 0;
        bool is_sound = true;
        for (int axis = 0; axis < 3; ++axis) {
            is_sound &= fabs(index[axis]) <= FARTHEST;
            anchor_[axis] = fmin(fmax(rint(index[axis]), f64(box.low[axis])), f64(box.high[axis]));
            rest[axis] = index[axis] - anchor_[axis];
        }
        for (int axis = 0; axis < 3; ++axis) {
            const f64 turned = dot(metric.products[axis], rest);
            pull_[axis] = 2 * (IS_SKEWED ? turned : rest[axis]);
            own += turned * rest[axis];
        }
        const f64 reach = farthest / metric.unit + 1;  // generous: the distance is tested at last
        limit = is_sound ? reach * reach * (1 + 0x1p-10) - own : -infinity();
    }

    __device__ f64 offset(i32 coordinate, int axis) const { return coordinate - anchor_[axis]; }

    // That of the voxel at these offsets from the anchor.
    __device__ f64 rank(const Metric& metric, f64 x, f64 y, f64 z) const {
        const auto& m = metric.products;
        if (!IS_SKEWED)
            return m[0][0] * (x * (x - pull_[0])) + m[1][1] * (y * (y - pull_[1])) +
                   m[2][2] * (z * (z - pull_[2]));
        return x * (m[0][0] * x + 2 * m[0][1] * y + 2 * m[0][2] * z - pull_[0]) +
               y * (m[1][1] * y + 2 * m[1][2] * z - pull_[1]) + z * (m[2][2] * z - pull_[2]);
    }

    // No voxel of the box has a lower rank, rounding included.
    __device__ f64 bound(const Metric& metric, const Box& box) const {
        f64 low[3], high[3], v[3];
        for (int axis = 0; axis < 3; ++axis) {
            low[axis] = offset(box.low[axis], axis), high[axis] = offset(box.high[axis], axis);
            v[axis] = low[axis] > 0 ? low[axis] : high[axis] < 0 ? high[axis] : 0;
        }
        // At right angles each term grows away from the anchor, and rounding keeps that order.
        f64 least = rank(metric, v[0], v[1], v[2]);
        if (!IS_SKEWED) return least;
        // Otherwise, the rank stays above a parabola along each axis, which touches it at v.
        for (int axis = 0; axis < 3; ++axis) {
            const f64 slope = 2 * dot(metric.products[axis], v) - pull_[axis];
            const f64 curvature = metric.curvature[axis], far = fmax(-low[axis], high[axis]);
            const f64 best = -slope / (2 * curvature);
            const f64 step = fmin(fmax(best, low[axis] - v[axis]), high[axis] - v[axis]);
            const f64 error = far * (far * metric.products[axis][axis] + fabs(pull_[axis]));
            least += step * (slope + curvature * step) - 0x1p-44 * error;
        }
        return least;
    }

  private:
    __device__ static f64 dot(const f64 (&a)[3], const f64 (&b)[3]) {
        return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
    }

    f64 anchor_[3], pull_[3];
};
