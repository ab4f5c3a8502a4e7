// The kernels of crates/frit/examples/kernels, as an OpenCL programmer writes them.

#define KERNEL(x, y) __kernel __attribute__((reqd_work_group_size(x, y, 1))) void

// As `fast::rsqrt`. The bare estimate has 12 to 14 bits on a CPU, too few for the example's check against plain Rust.
float fast_rsqrt(float x) {
    float estimate = native_rsqrt(x);
    return estimate * fma(x * estimate, -0.5f * estimate, 1.5f);
}

KERNEL(256, 1) nbody(__global const float4 *restrict bodies, __global float *restrict out, uint n) {
    __local float4 tile[256];
    size_t i = get_global_id(0), item = get_local_id(0);
    float4 own = i < n ? bodies[i] : (float4)0;
    float x = 0, y = 0, z = 0;
    for (size_t first = 0; first < n; first += 256) {
        tile[item] = first + item < n ? bodies[first + item] : (float4)0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < 256; j++) {
            float dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
            float inverse = fast_rsqrt(fma(dx, dx, fma(dy, dy, fma(dz, dz, 0.01f))));
            float strength = tile[j].w * inverse * inverse * inverse;
            x = fma(dx, strength, x), y = fma(dy, strength, y), z = fma(dz, strength, z);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < n) out[3 * i] = x, out[3 * i + 1] = y, out[3 * i + 2] = z;
}

KERNEL(16, 16)
matmul(__global const float *restrict a, __global const float *restrict b, __global float *restrict product, uint n) {
    __local float a_tile[16][16], b_tile[16][16];
    size_t x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (size_t first = 0; first < n; first += 16) {
        a_tile[y][x] = row < n && first + x < n ? a[row * n + first + x] : 0;
        b_tile[y][x] = first + y < n && column < n ? b[(first + y) * n + column] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++) sum = fma(a_tile[y][k], b_tile[k][x], sum);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < n && column < n) product[row * n + column] = sum;
}

KERNEL(256, 1) histogram(__global const uchar *restrict bytes, __global uint *bins, uint n) {
    __local uint counts[256];
    size_t item = get_local_id(0);
    counts[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (size_t offset = 0; offset < SHARE; offset += 256) {
        size_t i = get_group_id(0) * SHARE + offset + item;
        if (i < n) atomic_inc(&counts[bytes[i]]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[item], counts[item]);
}

KERNEL(256, 1) scan(__global uint *restrict x, __global uint *restrict totals, uint n) {
    size_t i = get_global_id(0), item = get_local_id(0);
    uint sum = i < n ? x[i] : 0;
#ifdef __opencl_c_work_group_collective_functions
    sum = work_group_scan_inclusive_add(sum);
#else
    __local uint sums[2][256];
#pragma unroll
    for (int step = 0; step < 8; step++) {
        sums[step % 2][item] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item >= 1 << step) sum += sums[step % 2][item - (1 << step)];
    }
#endif
    if (i < n) x[i] = sum;
    if (item == 255) totals[get_group_id(0)] = sum;
}
