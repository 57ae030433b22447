#include <torch/extension.h>

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("twice", [](torch::Tensor values) { return values * 2; });
}
