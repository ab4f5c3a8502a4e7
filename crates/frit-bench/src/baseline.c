// Prices argv[1] options into reused buffers on huge pages, and prints the seconds of the third call.
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static float *uniform(size_t n, float low, float high) {
    static size_t stagger;  // Buffers at equal offsets in their pages would compete for cache sets.
    size_t page = 2 << 20, bytes = (n * sizeof(float) / page + 2) * page;
    float *x = aligned_alloc(page, bytes);
    if (!x) abort();
    madvise(x, bytes, MADV_HUGEPAGE);
    x += stagger += 272;
    unsigned state = stagger;
    for (size_t i = 0; i < n; i++) {
        state = state * 1664525 + 1013904223;
        x[i] = low + (high - low) * (state >> 8) / (1 << 24);
    }
    return x;
}

__attribute__((noinline)) static void price(size_t n, const float *restrict s, const float *restrict k,
                                            const float *restrict t, float *restrict call, float *restrict put) {
    const float r = 0.02f, v = 0.3f;
#pragma omp parallel for simd
    for (size_t i = 0; i < n; i++) {
        float vt = v * sqrtf(t[i]);
        float d1 = (logf(s[i] / k[i]) + (r + 0.5f * v * v) * t[i]) / vt;
        float n1 = 0.5f + 0.5f * erff(d1 * (float)M_SQRT1_2);
        float n2 = 0.5f + 0.5f * erff((d1 - vt) * (float)M_SQRT1_2);
        float discounted = k[i] * expf(-r * t[i]);
        call[i] = s[i] * n1 - discounted * n2;
        put[i] = discounted * (1 - n2) - s[i] * (1 - n1);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    size_t n = strtoull(argv[1], NULL, 10);
    float *s = uniform(n, 5, 30), *k = uniform(n, 1, 100), *t = uniform(n, 0.25f, 10);
    float *call = uniform(n, 0, 0), *put = uniform(n, 0, 0);
    double seconds = 0;
    for (int i = 0; i < 3; i++) {
        double start = omp_get_wtime();
        price(n, s, k, t, call, put);
        seconds = omp_get_wtime() - start;
    }
    printf("%.9f\n", seconds);
    return call[n / 2] + put[n / 2] > 0 ? 0 : 1;
}
