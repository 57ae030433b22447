#include <torch/extension.h>
#include <TH/TH.h>

#include "ops.h"

#ifdef WITH_CUDA
#include <THC/THC.h>
THCState* state = at::globalContext().lazyInitCUDA();
#define FOR_DEVICE(tensor, name) ((tensor).type().is_cuda() ? name##_cuda : name##_cpu)
#else
#define FOR_DEVICE(tensor, name) name##_cpu
#endif

static void check_boxes(const at::Tensor& boxes, const at::Tensor& other) {
  THArgCheck(boxes.dim() == 2, 1, "boxes must have 2 dimensions, not %ld", boxes.dim());
  AT_CHECK(boxes.size(1) == 4, "a box has 4 numbers, not ", boxes.size(1));
  AT_CHECK(boxes.device() == other.device(), "the tensors must be on one device");
}

at::Tensor nms(const at::Tensor& boxes, const at::Tensor& scores, float limit) {
  check_boxes(boxes, scores);
  CHECK_EQ(boxes.size(0), scores.numel());
  const at::DeviceGuard guard(boxes.device());
  const auto order = std::get<1>(scores.sort(0, /*descending=*/true));
  const auto kept = FOR_DEVICE(boxes, nms)(boxes.index_select(0, order).to(at::kFloat), limit);
  return order.masked_select(kept.to(order.device()));
}

static void align(at::Tensor image, const at::Tensor& boxes, at::Tensor cells, bool backward) {
  check_boxes(boxes, image);
  if (image.dim() != 3) THError("an image has channels, rows and columns");
  const at::DeviceGuard guard(image.device());
  if (cells.numel() > 0) FOR_DEVICE(image, roi_align)(image, boxes.contiguous(), cells, backward);
}

at::Tensor roi_align(const at::Tensor& image, const at::Tensor& boxes, long rows, long columns) {
  auto cells = at::zeros({boxes.size(0), image.size(0), rows, columns}, image.options());
  align(image.contiguous(), boxes, cells, false);
  return cells;
}

at::Tensor roi_align_backward(const at::Tensor& grad, const at::Tensor& boxes, long height, long width) {
  auto image = at::zeros({grad.size(1), height, width}, grad.options());
  align(image, boxes, grad.contiguous(), true);
  return image;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("nms", &nms);
  m.def("roi_align", &roi_align);
  m.def("roi_align_backward", &roi_align_backward);
}
