// The kernels of crates/frit/examples/kernels, as a CUDA programmer writes them.

__global__ void __launch_bounds__(256) nbody(const float4 *__restrict__ bodies, float *__restrict__ out, unsigned n) {
    __shared__ float4 tile[256];
    const float4 none = {0, 0, 0, 0};
    unsigned i = blockIdx.x * 256 + threadIdx.x;
    float4 own = i < n ? bodies[i] : none;
    float x = 0, y = 0, z = 0;
    for (unsigned first = 0; first < n; first += 256) {
        tile[threadIdx.x] = first + threadIdx.x < n ? bodies[first + threadIdx.x] : none;
        __syncthreads();
        for (int j = 0; j < 256; j++) {
            float4 other = tile[j];
            float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
            float inverse = rsqrtf(fmaf(dx, dx, fmaf(dy, dy, fmaf(dz, dz, 0.01f))));
            float strength = other.w * inverse * inverse * inverse;
            x = fmaf(dx, strength, x), y = fmaf(dy, strength, y), z = fmaf(dz, strength, z);
        }
        __syncthreads();
    }
    if (i < n) out[3 * i] = x, out[3 * i + 1] = y, out[3 * i + 2] = z;
}

__global__ void __launch_bounds__(256)
matmul(const float *__restrict__ a, const float *__restrict__ b, float *__restrict__ product, unsigned n) {
    __shared__ float a_tile[16][16], b_tile[16][16];
    unsigned x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
    float sum = 0;
    for (unsigned first = 0; first < n; first += 16) {
        a_tile[y][x] = row < n && first + x < n ? a[row * n + first + x] : 0;
        b_tile[y][x] = first + y < n && column < n ? b[(first + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < 16; k++) sum = fmaf(a_tile[y][k], b_tile[k][x], sum);
        __syncthreads();
    }
    if (row < n && column < n) product[row * n + column] = sum;
}

__global__ void __launch_bounds__(256) histogram(const unsigned char *__restrict__ bytes, unsigned *bins, unsigned n) {
    __shared__ unsigned counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (unsigned offset = 0; offset < SHARE; offset += 256) {
        unsigned i = blockIdx.x * SHARE + offset + threadIdx.x;
        if (i < n) atomicAdd(&counts[bytes[i]], 1);
    }
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

__global__ void __launch_bounds__(256) scan(unsigned *__restrict__ x, unsigned *__restrict__ totals, unsigned n) {
    __shared__ unsigned warp_totals[8];
    unsigned i = blockIdx.x * 256 + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    unsigned sum = i < n ? x[i] : 0;
    for (int by = 1; by < 32; by *= 2) {
        unsigned below = __shfl_up_sync(~0u, sum, by);
        if (lane >= by) sum += below;
    }
    if (lane == 31) warp_totals[warp] = sum;
    __syncthreads();
    for (int earlier = 0; earlier < 7; earlier++) sum += earlier < warp ? warp_totals[earlier] : 0;
    if (i < n) x[i] = sum;
    if (threadIdx.x == 255) totals[blockIdx.x] = sum;
}
