// The fifteen workloads as loops in C, for `estimate_neon.py`. It runs the one that its argument names, between `begin` and `end`.
// Sums may be reordered, as frit's are, so that the compiler can vectorise them.
#include <math.h>
#include <stdlib.h>
#include <string.h>

// The sizes of `frit-bench --once`.
enum { LEN = 1 << 16, SIDE = 512, BODIES = 512, POINTS = 8192, HEAT_SIDE = 2048, ALL = HEAT_SIDE * HEAT_SIDE };
typedef float *restrict F;
typedef double *restrict D;
#define WORKLOAD(name) __attribute__((noinline)) void name(F a, F b, F c, F d, F out, F more)
#define EACH(i, n) for (int i = 0; i < (n); i++)
// Lets clang vectorise a sum. `-DREORDERED=` leaves it with plain -O3.
#ifndef REORDERED
#define REORDERED _Pragma("clang fp reassociate(on)")
#endif

WORKLOAD(triad) { EACH(i, LEN) out[i] = a[i] * b[i] + c[i]; }

WORKLOAD(black_scholes) {
    const float r = 0.02f, v = 0.3f;
    EACH(i, LEN) {
        float vt = v * sqrtf(c[i]), d1 = (logf(a[i] / b[i]) + (r + 0.5f * v * v) * c[i]) / vt;
        float n1 = 0.5f + 0.5f * erff(d1 * (float)M_SQRT1_2), n2 = 0.5f + 0.5f * erff((d1 - vt) * (float)M_SQRT1_2);
        float discounted = b[i] * expf(-r * c[i]);
        out[i] = a[i] * n1 - discounted * n2;
        more[i] = discounted * (1 - n2) - a[i] * (1 - n1);
    }
}

WORKLOAD(haversine) {
    D lat1 = (D)a, lon1 = (D)b, lat2 = (D)c, lon2 = (D)d;
    EACH(i, LEN / 4) {
        double north = sin((lat2[i] - lat1[i]) / 2), east = sin((lon2[i] - lon1[i]) / 2);
        ((D)out)[i] = 12742 * asin(sqrt(north * north + cos(lat1[i]) * cos(lat2[i]) * east * east));
    }
}

WORKLOAD(bias_gelu) {
    EACH(i, SIDE) EACH(j, SIDE) {
        float y = a[i * SIDE + j] + b[j];
        out[i * SIDE + j] = 0.5f * y * (1 + tanhf(0.7978846f * (y + 0.044715f * y * y * y)));
    }
}

WORKLOAD(transpose_add) { EACH(i, SIDE) EACH(j, SIDE) out[i * SIDE + j] = a[i * SIDE + j] + b[j * SIDE + i]; }

WORKLOAD(distance) {
    REORDERED
    float sum = 0;
    EACH(i, LEN) sum += (a[i] - b[i]) * (a[i] - b[i]);
    *out = sum;
}

WORKLOAD(column_sums) {
    EACH(j, SIDE) out[j] = 0;
    EACH(i, SIDE) EACH(j, SIDE) out[j] += a[i * SIDE + j] * a[i * SIDE + j];
}

WORKLOAD(softmax) {
    REORDERED
    EACH(i, SIDE) {
        float most = -INFINITY, sum = 0, *row = a + i * SIDE, *e = out + i * SIDE;
        EACH(j, SIDE) most = fmaxf(most, row[j]);
        EACH(j, SIDE) sum += e[j] = expf(row[j] - most);
        EACH(j, SIDE) e[j] /= sum;
    }
}

WORKLOAD(layer_norm) {
    REORDERED
    EACH(i, SIDE) {
        float sum = 0, squares = 0, *row = a + i * SIDE;
        EACH(j, SIDE) sum += row[j];
        float mean = sum / SIDE;
        EACH(j, SIDE) squares += (row[j] - mean) * (row[j] - mean);
        float deviation = sqrtf(squares / SIDE + 1e-5f);
        EACH(j, SIDE) out[i * SIDE + j] = (row[j] - mean) / deviation * b[j] + c[j];
    }
}

static void smooth(F u, F next, int side) {
    EACH(i, side - 2) EACH(j, side - 2) {
        int at = (i + 1) * side + j + 1;
        next[at] = 0.2f * (u[at] + u[at - side] + u[at + side] + u[at - 1] + u[at + 1]);
    }
}

WORKLOAD(stencil) { smooth(a, out, SIDE); }

WORKLOAD(heat) { EACH(step, 16) smooth(a, out, HEAT_SIDE), smooth(out, a, HEAT_SIDE); }

WORKLOAD(mandelbrot) {
    EACH(i, LEN / 8) {
        float zr = a[i], zi = b[i], n = 0;
#pragma clang loop unroll(full)
        EACH(step, 32) {
            float rr = zr * zr, ii = zi * zi, next = 2 * zr * zi + b[i];
            int live = rr + ii < 4;
            zr = live ? rr - ii + a[i] : zr, zi = live ? next : zi, n = live ? n + 1 : n;
        }
        out[i] = n;
    }
}

WORKLOAD(nearest) {
    REORDERED
    EACH(i, POINTS) {
        float least = INFINITY;
        long best = 0;
        EACH(j, 64) {
            float sum = 0;
            EACH(k, 16) sum += (a[16 * i + k] - b[16 * j + k]) * (a[16 * i + k] - b[16 * j + k]);
            if (sum < least) least = sum, best = j;
        }
        ((long *)out)[i] = best;
    }
}

WORKLOAD(nbody) {
    EACH(i, BODIES) {
        REORDERED
        float ax = 0, ay = 0, az = 0;
        EACH(j, BODIES) {
            float dx = a[j] - a[i], dy = b[j] - b[i], dz = c[j] - c[i], r2 = dx * dx + dy * dy + dz * dz + 1e-4f;
            float s = d[j] / (r2 * sqrtf(r2));
            ax += dx * s, ay += dy * s, az += dz * s;
        }
        out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
    }
}

WORKLOAD(small) {
    EACH(i, 1000) {
        float x = a[i];
        EACH(step, 5) x = sqrtf(x * x + b[i]) * 0.5f;
        out[i] = x;
    }
}

__attribute__((noinline)) void begin(void) { __asm__ volatile("nop"); }
__attribute__((noinline)) void end(void) { __asm__ volatile("nop"); }

int main(int argc, char **argv) {
    static float arrays[6][ALL] __attribute__((aligned(64)));
    if (argc != 2) return 2;
    // No branch of heat depends on its values.
    EACH(nth, 4) EACH(i, SIDE * SIDE) arrays[nth][i] = 0.1f + (i * 2654435761u + nth * 40503u * i) % 9973 / 9973.0f;
    if (!strcmp(argv[1], "haversine")) EACH(nth, 4) EACH(i, LEN / 4) ((D)arrays[nth])[i] = 3 * drand48() - 1.5;
#define RUN(name) \
    if (!strcmp(argv[1], #name)) begin(), name(arrays[0], arrays[1], arrays[2], arrays[3], arrays[4], arrays[5]), end();
    RUN(triad) RUN(black_scholes) RUN(haversine) RUN(bias_gelu) RUN(transpose_add) RUN(distance) RUN(column_sums) RUN(softmax)
    RUN(layer_norm) RUN(stencil) RUN(heat) RUN(mandelbrot) RUN(nearest) RUN(nbody) RUN(small)
}
