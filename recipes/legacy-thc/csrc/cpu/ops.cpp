#include "../ops.h"

at::Tensor nms_cpu(const at::Tensor& boxes, float limit) {
  const long count = boxes.size(0);
  const float* box = boxes.data<float>();
  auto result = at::ones({count}, at::kBool);
  bool* kept = result.data<bool>();
  for (long i = 0; i < count; ++i)
    for (long j = i + 1; kept[i] && j < count; ++j)
      if (overlap(box + 4 * i, box + 4 * j, limit)) kept[j] = false;
  return result;
}

template <typename T>
static void align(T* image, const T* boxes, T* cells, Shape shape, long count, bool backward) {
  for (long cell = 0; cell < count; ++cell)
    for (int which = 0; which < 4; ++which) {
      long pixel;
      const T weight = corner(boxes, shape, cell, which, &pixel);
      if (backward) image[pixel] += weight * cells[cell];
      else cells[cell] += weight * image[pixel];
    }
}

void roi_align_cpu(at::Tensor image, const at::Tensor& boxes, at::Tensor cells, bool backward) {
  AT_DISPATCH_FLOATING_TYPES(image.type(), "roi_align_cpu", [&] {
    align(image.data<scalar_t>(), boxes.data<scalar_t>(), cells.data<scalar_t>(),
          Shape(image, cells), cells.numel(), backward);
  });
}
