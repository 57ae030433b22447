// Exact k nearest neighbours, with one warp for each query.
//
// The warp measures 32 points at a time, and keeps in shared memory only those that beat the k-th
// best so far. When that list is full it is sorted and cut back to k, which lowers the bar.

#include <cuda_runtime.h>
#include <float.h>
#include <math.h>

#include "job.h"

namespace knn_cuda {

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;
constexpr int kWarps = 4;        // in a block
constexpr int kTilesAtOnce = 4;  // loads in flight, to hide their latency
constexpr int kMostBlocks = 65535;

// A squared distance's bits above an index. Floats that are not negative order as their bits do,
// so the smallest keys are the nearest points, with ties going to the lower index.
using Key = long long;
constexpr Key kNoKey = INT64_MAX;

// One warp's candidates. All its lanes hold the same `count` and `bar`.
template <int kRoom>
struct Shortlist {
  Key* keys;
  int k, count;
  Key bar;

  // A bitonic sort, which leaves the k best in front.
  __device__ void trim() {
    const int lane = threadIdx.x % kWarp;
    for (int place = count + lane; place < kRoom; place += kWarp) keys[place] = kNoKey;
    __syncwarp();
    for (int run = 2; run <= kRoom; run *= 2) {
      for (int apart = run / 2; apart > 0; apart /= 2) {
        for (int pair = lane; pair < kRoom / 2; pair += kWarp) {
          const int low = 2 * pair - (pair & (apart - 1));
          const Key one = keys[low], other = keys[low + apart];
          if ((one > other) == ((low & run) == 0)) keys[low] = other, keys[low + apart] = one;
        }
        __syncwarp();  // the next stage reads other lanes' pairs
      }
    }
    bar = keys[k - 1];
    count = count < k ? count : k;
  }

  __device__ void offer(Key key) {
    const bool is_better = key < bar;
    const unsigned votes = __ballot_sync(kWholeWarp, is_better);
    if (count + __popc(votes) > kRoom) trim();
    if (is_better) keys[count + __popc(votes & ((1u << threadIdx.x % kWarp) - 1))] = key;
    count += __popc(votes);
  }
};

// Whatever is not finite is infinitely far.
__device__ inline Key key_of(float squared, int64_t index) {
  return Key{__float_as_int(squared <= FLT_MAX ? squared : INFINITY)} << 32 | index;
}

__device__ inline float squared(float value) { return value * value; }

// Scans are stored in rows, which would approach a query little by little and make nearly every
// point a candidate. So the tiles are visited in steps of `hop`, which has no factor of their count.
template <int kRoom>
__global__ void __launch_bounds__(kWarps* kWarp) search(Search job, int hop) {
  __shared__ Key rooms[kWarps][kRoom];
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const int tiles = static_cast<int>((job.points + kWarp - 1) / kWarp);
  const int64_t rows = job.clouds * job.queries, part = job.in_ref.part;

  for (int64_t row = int64_t{blockIdx.x} * kWarps + warp; row < rows; row += gridDim.x * kWarps) {
    const int64_t cloud = row / job.queries, number = row % job.queries;
    const float* __restrict__ ref = job.ref + cloud * job.in_ref.cloud;
    const float* query = job.query + cloud * job.in_query.cloud + number * job.in_query.point;
    const bool is_3d = job.axes == 3;
    const float x = query[0], y = query[is_3d * job.in_query.part];
    const float z = query[is_3d * 2 * job.in_query.part];
    Shortlist<kRoom> best{rooms[warp], static_cast<int>(job.k), 0, kNoKey};

    for (int seen = 0, tile = 0; seen < tiles; seen += kTilesAtOnce) {
      Key keys[kTilesAtOnce], least = kNoKey;
#pragma unroll
      for (int next = 0; next < kTilesAtOnce; ++next) {
        const int64_t index = int64_t{tile} * kWarp + lane;
        const bool exists = seen + next < tiles && index < job.points;
        const float* point = ref + (exists ? index : 0) * job.in_ref.point;
        float total = squared(point[0] - x);
        if (is_3d) {
          total = total + squared(point[part] - y) + squared(point[2 * part] - z);
        } else {
          for (int64_t axis = 1; axis < job.axes; ++axis) {
            total += squared(point[axis * part] - query[axis * job.in_query.part]);
          }
        }
        keys[next] = exists ? key_of(total, index) : Key{kNoKey};
        least = keys[next] < least ? keys[next] : least;
        tile += tile + hop < tiles ? hop : hop - tiles;
      }
      if (__ballot_sync(kWholeWarp, least < best.bar) == 0) continue;
#pragma unroll
      for (int next = 0; next < kTilesAtOnce; ++next) best.offer(keys[next]);
    }

    best.trim();
    const int64_t results = cloud * job.in_results.cloud + number * job.in_results.point;
    for (int rank = lane; rank < job.k; rank += kWarp) {
      const int64_t place = results + rank * job.in_results.part;
      job.dist[place] = sqrtf(__int_as_float(static_cast<int>(best.keys[rank] >> 32)));
      job.idx[place] = best.keys[rank] & INT32_MAX;
    }
    __syncwarp();  // the next query writes over the list
  }
}

// Near the golden section of `tiles`, which spreads any number of steps evenly.
static int hop_among(int tiles) {
  for (int hop = static_cast<int>(tiles * 0.618); ; ++hop) {
    int divisor = tiles;
    for (int rest = hop; rest != 0;) {
      const int next = divisor % rest;
      divisor = rest, rest = next;
    }
    if (divisor == 1) return hop;
  }
}

const char* run_on_gpu(const Search& job, void* stream) {
  if (job.k > kMostNeighbours) return "too many neighbours for the kernel";
  // The list has room for twice k, and for a whole tile beside the k best.
  const auto kernel = job.k <= 32    ? search<64>
                      : job.k <= 64  ? search<128>
                      : job.k <= 128 ? search<256>
                      : job.k <= 256 ? search<512>
                                     : search<2 * kMostNeighbours>;
  const int64_t needed = (job.clouds * job.queries + kWarps - 1) / kWarps;
  const unsigned blocks = static_cast<unsigned>(needed < kMostBlocks ? needed : kMostBlocks);
  const int hop = hop_among(static_cast<int>((job.points + kWarp - 1) / kWarp));
  kernel<<<blocks, kWarps * kWarp, 0, static_cast<cudaStream_t>(stream)>>>(job, hop);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace knn_cuda
