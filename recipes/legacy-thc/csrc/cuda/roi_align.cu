#include <THC/THC.h>
#include <THC/THCDeviceUtils.cuh>

#include "../ops.h"

extern THCState* state;

static __inline__ __device__ double atomicAdd(double* address, double value) {
  auto* bits = reinterpret_cast<unsigned long long*>(address);
  for (unsigned long long seen = *bits;;) {
    const double old = __longlong_as_double(seen);
    const unsigned long long now = atomicCAS(bits, seen, __double_as_longlong(old + value));
    if (now == seen) return old;
    seen = now;
  }
}

template <typename T>
__global__ void align_kernel(T* image, const T* boxes, T* cells, Shape shape, long count, bool backward) {
  const long stride = long(gridDim.x) * blockDim.x;
  for (long cell = blockIdx.x * blockDim.x + threadIdx.x; cell < count; cell += stride)
    for (int which = 0; which < 4; ++which) {
      long pixel;
      const T weight = corner(boxes, shape, cell, which, &pixel);
      if (backward) atomicAdd(image + pixel, weight * cells[cell]);
      else cells[cell] += weight * image[pixel];
    }
}

void roi_align_cuda(at::Tensor image, const at::Tensor& boxes, at::Tensor cells, bool backward) {
  const dim3 grid(std::min(THCCeilDiv((long)cells.numel(), 512L), 4096L));
  AT_DISPATCH_FLOATING_TYPES(image.type(), "roi_align_cuda", [&] {
    align_kernel<<<grid, 512, 0, THCState_getCurrentStream(state)>>>(
        image.data<scalar_t>(), boxes.data<scalar_t>(), cells.data<scalar_t>(),
        Shape(image, cells), cells.numel(), backward);
  });
  THCudaCheck(cudaGetLastError());
}
