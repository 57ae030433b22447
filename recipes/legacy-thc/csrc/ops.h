// What the CPU and CUDA operators share.
#pragma once
#include <ATen/ATen.h>

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

// Boxes come sorted by score. The result marks those that are kept.
at::Tensor nms_cpu(const at::Tensor& boxes, float limit);
at::Tensor nms_cuda(const at::Tensor& boxes, float limit);

// Forward fills `cells` from `image`; backward adds `cells` to `image`.
void roi_align_cpu(at::Tensor image, const at::Tensor& boxes, at::Tensor cells, bool backward);
void roi_align_cuda(at::Tensor image, const at::Tensor& boxes, at::Tensor cells, bool backward);

ANYWHERE inline bool overlap(const float* a, const float* b, float limit) {
  const float width = fmaxf(fminf(a[2], b[2]) - fmaxf(a[0], b[0]), 0);
  const float height = fmaxf(fminf(a[3], b[3]) - fmaxf(a[1], b[1]), 0);
  const float areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
  return width * height > limit * (areas - width * height);
}

struct Shape {
  Shape(const at::Tensor& image, const at::Tensor& cells)
      : channels(image.size(0)), height(image.size(1)), width(image.size(2)),
        rows(cells.size(2)), columns(cells.size(3)) {}
  long channels, height, width, rows, columns;
};

// The weight of one of the four pixels around a cell's centre; 0 outside the image.
template <typename T>
ANYWHERE T corner(const T* boxes, Shape s, long cell, int which, long* pixel) {
  const long plane = cell / (s.rows * s.columns);
  const T* box = boxes + plane / s.channels * 4;
  const T x = box[0] + (box[2] - box[0]) * (cell % s.columns + T(0.5)) / s.columns;
  const T y = box[1] + (box[3] - box[1]) * (cell / s.columns % s.rows + T(0.5)) / s.rows;
  const long column = long(floor(x)) + which % 2, row = long(floor(y)) + which / 2;
  const bool inside = column >= 0 && column < s.width && row >= 0 && row < s.height;
  *pixel = inside ? (plane % s.channels * s.height + row) * s.width + column : 0;
  return inside ? (1 - fabs(x - column)) * (1 - fabs(y - row)) : 0;
}
