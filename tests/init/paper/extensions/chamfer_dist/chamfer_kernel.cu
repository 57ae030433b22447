#include "nearest.h"

__global__ void nearest_kernel(const float* a, const float* b, int total, int n, int m, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < total) out[i] = nearest_in(a + 3 * i, b + 3 * m * (i / n), m);
}

void nearest_cuda(const float* a, const float* b, int total, int n, int m, float* out) {
  nearest_kernel<<<(total + 255) / 256, 256>>>(a, b, total, n, m, out);
}
