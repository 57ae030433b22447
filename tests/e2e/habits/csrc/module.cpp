#include <ATen/ATen.h>
#include <torch/csrc/utils/pybind.h>

at::Tensor total_cuda(const at::Tensor& values);

#ifdef WITH_CUDA
constexpr bool with_cuda = true;
#else
constexpr bool with_cuda = false;
#endif

at::Tensor total(const at::Tensor& values) {
  if constexpr (with_cuda) {
    if (values.is_cuda()) return total_cuda(values);
  }
  return values.sum();
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("total", &total);
  module.attr("with_cuda") = with_cuda;
}
