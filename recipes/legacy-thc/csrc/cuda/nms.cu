#include <THC/THC.h>
#include <THC/THCAtomics.cuh>
#include <THC/THCDeviceUtils.cuh>

#include <vector>

#include "../ops.h"

const long kBits = 32;

// One warp per word: bit j of row i says whether box i overlaps box j.
__global__ void overlaps_kernel(const float* boxes, long count, float limit, unsigned* words) {
  const long i = blockIdx.x, j = blockIdx.y * kBits + threadIdx.x;
  const unsigned word = __ballot(j < count && overlap(boxes + 4 * i, boxes + 4 * j, limit));
  if (threadIdx.x == 0) words[i * THCCeilDiv(count, kBits) + blockIdx.y] = word;
}

at::Tensor nms_cuda(const at::Tensor& boxes, float limit) {
  const long count = boxes.size(0), width = THCRoundUp(count, kBits) / kBits;
  auto result = at::ones({count}, at::kBool);
  if (count == 0) return result;

  THCState* state = at::globalContext().lazyInitCUDA();
  cudaStream_t stream = THCState_getCurrentStream(state);
  std::vector<unsigned> words(count * width);
  const size_t bytes = words.size() * sizeof(unsigned);
  // THCudaMalloc counts bytes.
  unsigned* on_device = (unsigned*) THCudaMalloc(state, bytes);
  overlaps_kernel<<<dim3(count, width), kBits, 0, stream>>>(boxes.data<float>(), count, limit, on_device);
  THCudaCheck(cudaGetLastError());
  THCudaCheck(cudaMemcpyAsync(words.data(), on_device, bytes, cudaMemcpyDeviceToHost, stream));
  THCudaCheck(cudaStreamSynchronize(stream));
  THCudaFree(state, on_device);

  bool* kept = result.data<bool>();
  for (long i = 0; i < count; ++i)
    for (long j = i + 1; kept[i] && j < count; ++j)
      if (words[i * width + j / kBits] >> (j % kBits) & 1) kept[j] = false;
  return result;
}
