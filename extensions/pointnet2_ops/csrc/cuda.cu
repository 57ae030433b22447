// The plain CUDA kernels.

#include "gpu.cuh"

namespace pointnet2 {

// A block of whole warps samples one cloud at a time. Each gap belongs to a single thread.
__global__ void __launch_bounds__(kSamplingThreads) sample_furthest_points(Sampling job) {
  // Rounds use the two rows in turn, so one barrier a round is enough: a row is written again
  // only after the next round's barrier, which no thread reaches before it has read the row.
  __shared__ Bid warp_bids[2][kWarp];
  int turn = 0;
  const unsigned lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp;

  for (int64_t cloud = blockIdx.x; cloud < job.clouds; cloud += gridDim.x) {
    const float* __restrict__ xs = job.planes + cloud * 3 * job.points;
    const float* __restrict__ ys = xs + job.points;
    const float* __restrict__ zs = ys + job.points;
    float* __restrict__ gaps = job.gaps + cloud * job.points;
    int32_t* chosen = job.chosen + cloud * job.samples;

    for (int64_t index = threadIdx.x; index < job.points; index += blockDim.x) {
      gaps[index] = first_gap(xs[index], ys[index], zs[index]);
    }
    int32_t last = 0;
    if (threadIdx.x == 0) chosen[0] = last;

    for (int64_t step = 1; step < job.samples; ++step) {
      const float x = xs[last], y = ys[last], z = zs[last];
      Bid bid = kNoBid;
      for (int64_t index = threadIdx.x; index < job.points; index += blockDim.x) {
        const float gap = narrowed_gap(gaps[index], xs[index] - x, ys[index] - y, zs[index] - z);
        gaps[index] = gap;
        bid = higher(bid, bid_of(gap, index));
      }
      bid = highest_in_warp(bid);
      if (lane == 0) warp_bids[turn][warp] = bid;
      __syncthreads();
      last = bidder(highest_in_warp(lane < warps ? warp_bids[turn][lane] : Bid{kNoBid}));
      turn ^= 1;
      if (threadIdx.x == 0) chosen[step] = last;
    }
  }
}

template <class Job>
__device__ inline void answer_rows(const Job& job) {
  const int64_t rows = job.clouds * job.queries, stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t row = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; row < rows; row += stride) {
    answer(job, row);
  }
}

__global__ void query_balls(BallQuery job) { answer_rows(job); }

__global__ void find_three_nearest(ThreeNearest job) { answer_rows(job); }

const char* run_on_gpu(const Sampling& job, void* stream) {
  const unsigned blocks = groups(job.clouds, 1, kMostBlocks);
  const unsigned threads = kWarp * groups(job.points, kWarp, kSamplingThreads / kWarp);
  sample_furthest_points<<<blocks, threads, 0, static_cast<cudaStream_t>(stream)>>>(job);
  return launch_error();
}

const char* run_on_gpu(const BallQuery& job, void* stream) {
  const unsigned blocks = groups(job.clouds * job.queries, kQueryThreads, kMostBlocks);
  query_balls<<<blocks, kQueryThreads, 0, static_cast<cudaStream_t>(stream)>>>(job);
  return launch_error();
}

const char* run_on_gpu(const ThreeNearest& job, void* stream) {
  const unsigned blocks = groups(job.clouds * job.queries, kQueryThreads, kMostBlocks);
  find_three_nearest<<<blocks, kQueryThreads, 0, static_cast<cudaStream_t>(stream)>>>(job);
  return launch_error();
}

}  // namespace pointnet2
