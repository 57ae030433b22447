#include <ATen/ATen.h>
#include <ATen/cuda/CUDAContext.h>
#include <thrust/tuple.h>

#include <cub/block/block_reduce.cuh>

constexpr int threads = 128;

__global__ void add_up(const float* values, int count, float* total) {
  using Reduce = cub::BlockReduce<float, threads>;
  __shared__ typename Reduce::TempStorage storage;
  const auto walk = thrust::make_tuple(int(threadIdx.x), int(blockDim.x));
  float own = 0;
  for (int i = thrust::get<0>(walk); i < count; i += thrust::get<1>(walk)) own += values[i];
  const float all = Reduce(storage).Sum(own);
  if (threadIdx.x == 0) *total = all;
}

at::Tensor total_cuda(const at::Tensor& values) {
  auto total = at::empty({}, values.options());
  add_up<<<1, threads, 0, at::cuda::getCurrentCUDAStream()>>>(
      values.data_ptr<float>(), values.numel(), total.data_ptr<float>());
  return total;
}
