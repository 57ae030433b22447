// As much of CUDA as csrc/cuda.cu uses, on the CPU. Every CUDA thread is a real thread, barriers
// really block, and a grid's blocks run one after another.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include <thread>
#include <vector>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

using cudaStream_t = struct Stream*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorInvalidResourceHandle };

// The only stream that exists, so that a launch which loses its stream fails.
inline const cudaStream_t kStream = reinterpret_cast<cudaStream_t>(0x1234567890);

struct Index {
  unsigned x;
};
inline Index gridDim, blockDim;
inline thread_local Index blockIdx, threadIdx;

struct Warp {
  pthread_barrier_t barrier;
  long long offered[2][32];
};
inline Warp all_warps[32];
inline pthread_barrier_t block_barrier, between_blocks;
inline cudaError_t last_error;

inline void __syncthreads() { pthread_barrier_wait(&block_barrier); }

inline long long __shfl_xor_sync(unsigned, long long value, int lanes) {
  static thread_local int turn = 0;
  Warp& warp = all_warps[threadIdx.x / 32];
  turn ^= 1;
  warp.offered[turn][threadIdx.x % 32] = value;
  pthread_barrier_wait(&warp.barrier);
  return warp.offered[turn][threadIdx.x % 32 ^ lanes];
}

inline int __float_as_int(float value) {
  int bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline cudaError_t cudaGetLastError() {
  const cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInvalidConfiguration ? "invalid configuration argument"
                                                : "invalid resource handle";
}

// Stands for kernel<<<blocks, threads, 0, stream>>>(job).
template <class Job>
void launch(void (*kernel)(Job), unsigned blocks, unsigned threads, int, cudaStream_t stream,
            Job job) {
  if (blocks == 0 || threads == 0 || threads > 1024 || threads % 32 != 0) {
    last_error = cudaErrorInvalidConfiguration;
    return;
  }
  if (stream != kStream) {
    last_error = cudaErrorInvalidResourceHandle;
    return;
  }
  gridDim = {blocks};
  blockDim = {threads};
  pthread_barrier_init(&block_barrier, nullptr, threads);
  pthread_barrier_init(&between_blocks, nullptr, threads);
  for (Warp& warp : all_warps) pthread_barrier_init(&warp.barrier, nullptr, 32);

  std::vector<std::thread> running;
  for (unsigned thread = 0; thread < threads; ++thread) {
    running.emplace_back([=] {
      threadIdx = {thread};
      for (blockIdx = {0}; blockIdx.x < blocks; ++blockIdx.x) {
        kernel(job);
        pthread_barrier_wait(&between_blocks);
      }
    });
  }
  for (std::thread& thread : running) thread.join();

  for (Warp& warp : all_warps) pthread_barrier_destroy(&warp.barrier);
  pthread_barrier_destroy(&between_blocks);
  pthread_barrier_destroy(&block_barrier);
}
