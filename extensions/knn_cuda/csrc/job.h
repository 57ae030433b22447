// What the kernel is given. _kernel.py has checked it: no size is zero, and indices fit 32 bits.
#pragma once

#include <stdint.h>

namespace knn_cuda {

constexpr int kMostNeighbours = 512;

// Steps through an array, in elements: to the next cloud, point or query, and coordinate or rank.
struct Strides {
  long long cloud, point, part;
};

struct Search {
  const float *ref, *query;
  float* dist;
  int64_t* idx;
  Strides in_ref, in_query, in_results;
  long long clouds, points, queries, axes, k;
};

// Queues the kernel on a stream of the current device, and gives null or CUDA's error text.
const char* run_on_gpu(const Search& job, void* stream);

}  // namespace knn_cuda
