#include <cuda.h>

#include "../third_party/factor.h"

__global__ void scale(float* values) { values[threadIdx.x] *= FACTOR; }

extern "C" int scale_on_gpu(float* values, int count) {
  if (CUresult failure = cuInit(0)) return failure;
  scale<<<1, count>>>(values);
  return 0;
}
