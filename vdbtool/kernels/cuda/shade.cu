// From what the rays hit to a lit picture: close the gaps between sparse voxels, smooth, light.
//
// In and out of each filter is an image of Samples, a thread to a pixel. Lengths are in pixels,
// with y down, and the Lens says how much depth that is. Filters are separable and read their taps
// through L1. Taps are summed in the order of cpu/shade.py, which gives the same bytes.
#include "pixels.cuh"

struct Image {
    i32 width, height;

    __device__ int2 pixel(i32 index) const { return make_int2(index % width, index / width); }
    __device__ i64 size() const { return i64(width) * height; }

    // The border repeats for ever.
    template <typename T>
    __device__ T at(const T* pixels, int x, int y) const {
        return pixels[min(max(y, 0), height - 1) * width + min(max(x, 0), width - 1)];
    }
};

// How rays fan out. Parallel ones have a base of 1 and no spread.
struct Lens {
    f32 base, spread, centre[2];

    __device__ f32 pixel_width(f32 depth) const { return base + spread * depth; }
};

// The taps from -radius to radius times (dx, dy).
struct Line {
    i32 dx, dy, radius;
};

// The nearest, or the farthest, sample on a line. Nearest along four lines and then farthest along
// them is a morphological closing by an octagon: it fills holes and leaves the outline in place.
KERNEL spread(const u64* __restrict__ samples, Image image, Line line, i64 nearest, u64* out) {
    if (thread_index() >= image.size()) return;
    const int2 p = image.pixel(thread_index());
    u64 best = samples[thread_index()];
    for (int k = -line.radius; k <= line.radius; ++k) {
        const u64 tap = image.at(samples, p.x + k * line.dx, p.y + k * line.dy);
        best = nearest ? min(best, tap) : max(best, tap);
    }
    out[thread_index()] = best;
}

// Fills a pit: a pixel that has, within `radius` in all eight directions, something at least `drop`
// nearer. It takes the lowest point of that rim. A crease or an outline is open in some direction.
KERNEL plug(const u64* __restrict__ samples, Image image, i64 radius, f32 drop, Lens lens,
            u64* out) {
    if (thread_index() >= image.size()) return;
    const int2 p = image.pixel(thread_index());
    const u64 own = samples[thread_index()];
    u64 rim = 0;
    bool enclosed = true;
    for (int direction = 0; direction < 9 && enclosed; ++direction) {
        const int dx = direction % 3 - 1, dy = direction / 3 - 1;
        if (!dx && !dy) continue;
        u64 nearest = own;
        for (int k = 1; k <= radius; ++k)
            nearest = min(nearest, image.at(samples, p.x + k * dx, p.y + k * dy));
        rim = max(rim, nearest);
        enclosed = depth_of(own) - depth_of(rim) > drop * lens.pixel_width(depth_of(rim));
    }
    out[thread_index()] = enclosed ? rim : own;
}

// A bilateral filter: taps more than 1 / `sharpness` away in depth are another surface.
// Colour takes the square of depth's weight, which keeps it crisper.
KERNEL smooth(const Sample* __restrict__ samples, Image image, Line line,
              const f32* __restrict__ weights, f32 sharpness, Lens lens, Sample* out) {
    if (thread_index() >= image.size()) return;
    const int2 p = image.pixel(thread_index());
    Sample centre = samples[thread_index()];
    if (centre.depth < FAR) {
        sharpness /= lens.pixel_width(centre.depth);
        f32 rise = 0, rise_total = 0, rgb[3] = {}, rgb_total = 0;
        for (int k = -line.radius; k <= line.radius; ++k) {
            const Sample tap = image.at(samples, p.x + k * line.dx, p.y + k * line.dy);
            const f32 step = tap.depth - centre.depth, apart = step * sharpness;
            const f32 weight = weights[k + line.radius] * max(1 - apart * apart, 0.0f);
            rise += weight * step;
            rise_total += weight;
            for (int c = 0; c < 3; ++c) rgb[c] += weight * weight * tap.rgb[c];
            rgb_total += weight * weight;
        }
        centre.depth += rise / rise_total;
        for (int c = 0; c < 3; ++c) centre.rgb[c] = u8(rgb[c] / rgb_total + 0.5f);
    }
    out[thread_index()] = centre;
}

struct Lamp {
    f32 toward[3];
    f32 rgb[3];
};

struct Lighting {
    Lamp key, fill, sky;
    f32 highlight[3];  // the normal that mirrors the key lamp into the eye
    f32 gloss;
    f32 horizon[3];  // the normal of a plane through the key lamp: what rises above it casts shadow
    f32 occlusion, shadow;  // the strength of one tap
    i32 ambient_taps, shadow_taps;
};

__device__ inline f32 dot(const f32* a, const f32* b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

// The surface around a pixel, as its ray meets it.
struct Sight {
    const Sample* samples;
    Image image;
    int2 p;
    f32 scale;    // from depth to pixels
    f32 lean[2];  // how far the ray goes sideways for each unit of depth
    f32 spread;   // and how much farther the next pixel's does

    // In perspective nothing lies beyond the border: were it repeated, a room would have a rim.
    __device__ f32 depth(int dx, int dy) const {
        const int x = p.x + dx, y = p.y + dy;
        const bool is_outside = x < 0 || x >= image.width || y < 0 || y >= image.height;
        return spread != 0 && is_outside ? FAR : image.at(samples, x, y).depth;
    }
};

// Depth's slope on whichever side of the pixel is flatter, so never across an edge or a crease.
__device__ inline f32 slope(const Sight& sight, int dx, int dy) {
    f32 z[5];
    for (int k = 0; k < 5; ++k) z[k] = sight.depth((k - 2) * dx, (k - 2) * dy);
    const f32 before = z[2] - z[1], after = z[3] - z[2];
    const f32 bend_before = fabsf(before - (z[1] - z[0])), bend_after = fabsf(z[4] - z[3] - after);
    const f32 chosen = bend_before < bend_after ? before : after;
    return fabsf(chosen) < FAR / 2 ? chosen * sight.scale : 0;
}

// How far the surface at the taps rises above a plane through the pixel. A tap counts less the
// farther it is in depth for its distance on screen, or every outline would cast a halo.
__device__ inline f32 occlusion(const Sight& sight, const f32* normal, const int2* taps,
                                int tap_count) {
    const f32 depth = sight.depth(0, 0);
    f32 sum = 0;
    for (int k = 0; k < tap_count; ++k) {
        const int2 tap = taps[k];
        const f32 dx = tap.x, dy = tap.y, rise = (sight.depth(tap.x, tap.y) - depth) * sight.scale;
        const f32 to[3] = {dx + (sight.lean[0] + dx * sight.spread) * rise,
                           dy + (sight.lean[1] + dy * sight.spread) * rise, rise};
        const f32 flat = dx * dx + dy * dy, squared = dot(to, to);
        const f32 sine = dot(normal, to) / sqrtf(squared);
        sum += max(sine - 0.1f, 0.0f) * (flat / (flat + squared / 16));
    }
    return sum;
}

__device__ inline f32 passed(f32 blocked) { return 1 / ((1 + blocked) * (1 + blocked)); }

// Colours are squared to add light to them, and the root taken after: a gamma of 2.
KERNEL light(const Sample* __restrict__ samples, Image image, Lighting lighting,
             const int2* __restrict__ taps, Lens lens, uchar4* out) {
    if (thread_index() >= image.size()) return;
    const int2 p = image.pixel(thread_index());
    const Sample centre = samples[thread_index()];
    if (centre.depth >= FAR) {
        out[thread_index()] = make_uchar4(0, 0, 0, 0);
        return;
    }
    const Sight sight = {
        samples, image, p, 1 / lens.pixel_width(centre.depth),
        {(p.x - lens.centre[0]) * lens.spread, (p.y - lens.centre[1]) * lens.spread},
        lens.spread};
    const f32 dx = slope(sight, 1, 0), dy = slope(sight, 0, 1);
    const f32 dz = -1 - (sight.lean[0] * dx + sight.lean[1] * dy);
    const f32 length = sqrtf(dx * dx + dy * dy + dz * dz);
    const f32 normal[3] = {dx / length, dy / length, dz / length};

    const f32 enclosed = occlusion(sight, normal, taps, lighting.ambient_taps);
    const f32 shadowed =
        occlusion(sight, lighting.horizon, taps + lighting.ambient_taps, lighting.shadow_taps);
    const f32 open = passed(enclosed * lighting.occlusion);
    const f32 sunlit = passed(shadowed * lighting.shadow) * sqrtf(open);
    const f32 key = max(dot(normal, lighting.key.toward), 0.0f) * sunlit;
    const f32 fill = max(dot(normal, lighting.fill.toward), 0.0f) * open;
    const f32 sky = (dot(normal, lighting.sky.toward) * 0.35f + 0.65f) * open;
    f32 shine = max(dot(normal, lighting.highlight), 0.0f);
    for (int k = 0; k < 5; ++k) shine *= shine;
    shine *= lighting.gloss * sunlit;

    u8 rgb[3];
    for (int c = 0; c < 3; ++c) {
        const f32 albedo = centre.rgb[c] / 255.0f;
        const f32 lit =
            key * lighting.key.rgb[c] + fill * lighting.fill.rgb[c] + sky * lighting.sky.rgb[c];
        rgb[c] = u8(sqrtf(min(albedo * albedo * lit + shine, 1.0f)) * 255 + 0.5f);
    }
    out[thread_index()] = make_uchar4(rgb[0], rgb[1], rgb[2], 255);
}
