#include <torch/extension.h>

#include "nearest.h"

void nearest_cuda(const float* a, const float* b, int total, int n, int m, float* out);

torch::Tensor nearest(torch::Tensor one, torch::Tensor other) {
  // Gone from torch since 1.5, so this compiles only after porting.
  AT_CHECK(one.is_contiguous() && other.is_contiguous(), "clouds must be contiguous");
  const int n = one.size(1), m = other.size(1), total = one.size(0) * n;
  auto out = torch::empty({one.size(0), n}, one.options());
  const float *a = one.data_ptr<float>(), *b = other.data_ptr<float>();
  float* distances = out.data_ptr<float>();
#ifdef WITH_CUDA
  if (one.is_cuda()) {
    nearest_cuda(a, b, total, n, m, distances);
    return out;
  }
#endif
  for (int i = 0; i < total; ++i) distances[i] = nearest_in(a + 3 * i, b + 3 * m * (i / n), m);
  return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("nearest", &nearest); }
