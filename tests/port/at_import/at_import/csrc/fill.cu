#include <cassert>

// nvcc puts a hash of the file's path into such a kernel's name, and the path into its assertion.
namespace {
__global__ void fill_kernel(float* values) {
  assert(values);
  values[threadIdx.x] = 1;
}
}  // namespace

void fill(float* values, int count) { fill_kernel<<<1, count>>>(values); }
int runtime_version() { return CUDART_VERSION; }
