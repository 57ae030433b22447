#include <cusparse.h>

__global__ void square(float* values) { values[threadIdx.x] *= values[threadIdx.x]; }

void launch_square(float* values, int count) { square<<<1, count>>>(values); }

int cusparse_major() {
  int major = 0;
  cusparseGetProperty(MAJOR_VERSION, &major);
  return major;
}
