#pragma once

#ifndef __CUDACC__
#define __host__
#define __device__
#endif

// The squared distance from a point to the nearest of a cloud.
__host__ __device__ inline float nearest_in(const float* point, const float* cloud, int count) {
  float best = 3.4e38f;
  for (int i = 0; i < count; ++i) {
    float sum = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const float step = point[axis] - cloud[3 * i + axis];
      sum += step * step;
    }
    if (sum < best) best = sum;
  }
  return best;
}
