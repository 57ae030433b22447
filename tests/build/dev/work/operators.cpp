#include <ATen/cuda/CUDAContext.h>
#include <torch/library.h>

void launch_square(float* values, int count);
int cusparse_major();

TORCH_LIBRARY(squares, library) {
  library.def("square_", [](at::Tensor values) { launch_square(values.data_ptr<float>(), values.numel()); });
  library.def("cusparse_major", []() -> int64_t { return cusparse_major(); });
}
