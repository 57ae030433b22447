# How old constructs become new ones. docs/reference/port.md explains the fields.
# C++ rules run in order, each on the result of those above it.
format: 1

cpp:
  # Headers
  - {since: 1.11, header: 'THC/THCAtomics\.cuh', to: ATen/cuda/Atomic.cuh}
  - {since: 1.11, header: 'THC/THCDeviceUtils\.cuh', to: ATen/cuda/DeviceUtils.cuh}
  - {since: 1.11, header: 'THC/.*|THC\.h', to: ATen/cuda/CUDAContext.h}
  - {since: 1.11, header: 'TH/.*|TH\.h', to: ATen/ATen.h}

  # Checks. The old ones take a printf format; TORCH_CHECK joins its arguments.
  - {since: 1.5, pattern: '\bAT_CHECK\b', to: TORCH_CHECK}
  - since: 1.13
    pattern: '\b(D?CHECK_(?:EQ|NE|LE|LT|GE|GT))\b'
    clue: CHECK_
    to: 'TORCH_\1'
    unless_included: 'glog/|absl/log/|dmlc/|caffe/|tensorflow/'
  - {since: 1.11, pattern: '\bTHCudaCheck\b', to: C10_CUDA_CHECK, needs: [c10/cuda/CUDAException.h]}
  - {since: 1.11, pattern: '\bTHCudaCheckWarn\b', to: C10_CUDA_CHECK_WARN, needs: [c10/cuda/CUDAException.h]}
  - {since: 1.11, pattern: '\bTHCublasCheck\b', to: TORCH_CUDABLAS_CHECK, needs: [ATen/cuda/Exceptions.h]}
  - {since: 1.11, call: 'THAssert(ok)', to: 'TORCH_CHECK($ok)', is_bare_if: true}
  - {since: 1.11, call: 'THAssertMsg(ok, text)', to: 'TORCH_CHECK($ok, $text)', is_bare_if: true}
  - {since: 1.11, call: 'THArgCheck(ok, position, text)', to: 'TORCH_CHECK($ok, $text)', is_bare_if: true}
  - {since: 1.11, call: 'THError(text)', to: 'TORCH_CHECK(false, $text)', is_bare_if: true}
  - {since: 1.11, call: 'THAssertMsg(ok, text...)', to: 'TORCH_CHECK($ok, ported::format($text))', helper: helpers/format.h, is_bare_if: true}
  - {since: 1.11, call: 'THArgCheck(ok, position, text...)', to: 'TORCH_CHECK($ok, ported::format($text))', helper: helpers/format.h, is_bare_if: true}
  - {since: 1.11, call: 'THError(text...)', to: 'TORCH_CHECK(false, ported::format($text))', helper: helpers/format.h, is_bare_if: true}

  # Arithmetic. Old and new alike take two integers of one type.
  - {since: 1.11, pattern: '\bTHCCeilDiv\b', to: 'at::ceil_div', needs: [ATen/ceil_div.h]}
  - {since: 1.11, pattern: '\bTHCRoundUp\b', to: 'at::round_up', needs: [ATen/ceil_div.h]}

  # Streams and handles
  - {since: 1.5, call: 'THCState_getCurrentStream(state)', to: 'at::cuda::getCurrentCUDAStream()', needs: &context [ATen/cuda/CUDAContext.h]}
  - {since: 1.5, call: 'THCState_getCurrentStreamOnDevice(state, device)', to: 'at::cuda::getCurrentCUDAStream($device)', needs: *context}
  - {since: 1.5, call: 'THCState_getCurrentBlasHandle(state)', to: 'at::cuda::getCurrentCUDABlasHandle()', needs: *context}
  - {since: 1.5, call: 'THCState_getCurrentDeviceProperties(state)', to: 'at::cuda::getCurrentDeviceProperties()', needs: *context}
  - {pattern: '\bat::globalContext\(\)\s*\.\s*(getCurrentCUDAStream|getCurrentDeviceProperties)\b', clue: globalContext, to: 'at::cuda::\1', needs: *context}

  # Memory: an owner where one block takes and frees it, else the one-to-one successors.
  - since: 1.11
    pattern: '(?<![\w:.>*&])(?!(?:else|do|return)\b)(?P<statement>(?:[\w:]+[ \t*]+){0,6}?(?P<name>\w+))\s*=\s*(?:\([^()]*\)\s*|\w+_cast\s*<[^()]*>\s*\(\s*)?(?P<call>THCudaMalloc)\s*\('
    clue: THCudaMalloc
    step: own-memory
    needs: &allocator [c10/cuda/CUDACachingAllocator.h]
  - {since: 1.11, call: 'THCudaMalloc(state, bytes)', to: 'c10::cuda::CUDACachingAllocator::raw_alloc($bytes)', needs: *allocator}
  - {since: 1.11, call: 'THCudaFree(state, pointer)', to: 'c10::cuda::CUDACachingAllocator::raw_delete($pointer)', needs: *allocator}

  # BLAS. at::cuda::blas is not exported, and cuBLAS would have to be linked.
  - {since: 1.8, call: 'THCudaBlas_Sgemm(state, rest...)', to: 'ported::gemm<float>(at::kCUDA, $rest)', helper: helpers/blas.h}
  - {since: 1.8, call: 'THCudaBlas_Dgemm(state, rest...)', to: 'ported::gemm<double>(at::kCUDA, $rest)', helper: helpers/blas.h}
  - {since: 1.8, call: 'THCudaBlas_SgemmBatched(state, rest...)', to: 'ported::gemm_batched<float>(at::kCUDA, $rest)', helper: helpers/blas.h}
  - {since: 1.8, call: 'THCudaBlas_DgemmBatched(state, rest...)', to: 'ported::gemm_batched<double>(at::kCUDA, $rest)', helper: helpers/blas.h}
  - {since: 1.6, call: 'THCudaBlas_Sgemv(state, rest...)', to: 'ported::gemv<float>(at::kCUDA, $rest)', helper: helpers/blas.h}
  - {since: 1.6, call: 'THCudaBlas_Dgemv(state, rest...)', to: 'ported::gemv<double>(at::kCUDA, $rest)', helper: helpers/blas.h}
  - {since: 1.8, call: 'THCudaBlas_Sger(state, rest...)', to: 'ported::ger<float>(at::kCUDA, $rest)', helper: helpers/blas.h}
  - {since: 1.8, call: 'THCudaBlas_Dger(state, rest...)', to: 'ported::ger<double>(at::kCUDA, $rest)', helper: helpers/blas.h}
  - {since: 1.7, call: 'THCudaBlas_Sdot(state, rest...)', to: 'ported::dot<float>(at::kCUDA, $rest)', helper: helpers/blas.h}
  - {since: 1.7, call: 'THCudaBlas_Ddot(state, rest...)', to: 'ported::dot<double>(at::kCUDA, $rest)', helper: helpers/blas.h}
  - {since: 1.7, call: 'THFloatBlas_gemm(rest...)', to: 'ported::gemm<float>(at::kCPU, $rest)', helper: helpers/blas.h}
  - {since: 1.7, call: 'THDoubleBlas_gemm(rest...)', to: 'ported::gemm<double>(at::kCPU, $rest)', helper: helpers/blas.h}
  - {since: 1.6, call: 'THFloatBlas_gemv(rest...)', to: 'ported::gemv<float>(at::kCPU, $rest)', helper: helpers/blas.h}
  - {since: 1.6, call: 'THDoubleBlas_gemv(rest...)', to: 'ported::gemv<double>(at::kCPU, $rest)', helper: helpers/blas.h}

  # The state, once the rules above have stopped passing it.
  - since: 1.11
    pattern: '\b(?:(?:extern|static)\s+)?(?:THCState\s*\*|auto\b\s*\*?(?=\s*\w+\s*=[^;(]*\(\)\s*\.\s*(?:lazyInitCUDA|getTHCState)))\s*(?:const\s+)?(?P<name>\w+)\s*(?:=\s*(?P<value>[^;]*))?;'
    clue: THCState|lazyInitCUDA
    step: drop-state

  # Tensors. Outside a dispatch macro, type() may stand for options().
  - {pattern: '(?<=[.>])(?<!device\(\)\.)type(?=\s*\(\s*\)\s*,)', within: 'AT_DISPATCH_\w+', clue: AT_DISPATCH_, to: scalar_type}
  - {since: 2.14, pattern: '(?<=[.>])(?<!type\(\)\.)is_variable(?=\s*\(\s*\))', clue: is_variable, to: defined}

  # What CUDA itself changed
  - pattern: '\bdouble\s+(?:__\w+__\s+)*atomicAdd\s*\(\s*double\s*\*[^()]*\)\s*\{'
    clue: atomicAdd
    step: only-before-pascal
    unless: '__CUDA_ARCH__|CUDA_VERSION|CUDART_VERSION|__CUDACC_VER|HIP|ROCM'
  - call: '__shfl(rest...)'
    to: '__shfl_sync(__activemask(), $rest)'
    unless_included: &amd hip/
    unless: &by-cuda 'CUDA_VERSION|CUDART_VERSION|__CUDACC_VER|__CUDA_ARCH__\D*700|HIP|ROCM'
    code: port-warp-mask
    severity: warning
    cause: &warp a warp operation now names the threads that are active when it runs; from sm 70, those of one warp may have drifted apart
    fix: &mask If all 32 threads always get here, use 0xffffffff as the mask.
  - {call: '__shfl_up(rest...)', to: '__shfl_up_sync(__activemask(), $rest)', unless: *by-cuda, unless_included: *amd, code: port-warp-mask, severity: warning, cause: *warp, fix: *mask}
  - {call: '__shfl_down(rest...)', to: '__shfl_down_sync(__activemask(), $rest)', unless: *by-cuda, unless_included: *amd, code: port-warp-mask, severity: warning, cause: *warp, fix: *mask}
  - {call: '__shfl_xor(rest...)', to: '__shfl_xor_sync(__activemask(), $rest)', unless: *by-cuda, unless_included: *amd, code: port-warp-mask, severity: warning, cause: *warp, fix: *mask}
  - {call: '__ballot(vote)', to: '__ballot_sync(__activemask(), $vote)', unless: *by-cuda, unless_included: *amd, code: port-warp-mask, severity: warning, cause: *warp, fix: *mask}
  - {call: '__any(vote)', to: '__any_sync(__activemask(), $vote)', unless: *by-cuda, unless_included: *amd, code: port-warp-mask, severity: warning, cause: *warp, fix: *mask}
  - {call: '__all(vote)', to: '__all_sync(__activemask(), $vote)', unless: *by-cuda, unless_included: *amd, code: port-warp-mask, severity: warning, cause: *warp, fix: *mask}
  - pattern: '(?<=[";{])((?: |\\[nt])*)(shfl|vote)(\.(?:up|down|bfly|idx|all|any|uni|ballot)\.[^;"]*);'
    clue: shfl.|vote.
    within: 'asm|__asm__|__asm'
    to: '\1{.reg .b32 active_lanes; activemask.b32 active_lanes; \2.sync\3, active_lanes;}'
    unless: *by-cuda
    code: port-warp-mask
    severity: warning
    cause: *warp
    fix: *mask

  # Thrust 3 has no such base classes. They only gave names to the argument and result types.
  - pattern: '\s*:\s*(?:public\s+)?thrust::(?:unary|binary)_function\s*<(?:[^<>;{}]|<(?:[^<>;{}]|<[^<>;{}]*>)*>)*>(?=\s*\{)(?![\s\S]*(?:result|argument)_type)'
    clue: ary_function
    to: ''

  # NumPy 2 made functions of its array macros, and later dropped the flags' short names.
  - pattern: '\bPyArray_(?:NDIM|DIMS?|SHAPE|DATA|BYTES|STRIDES?|SIZE|NBYTES|ITEMSIZE|TYPE|DESCR|DTYPE|FLAGS|BASE|GETPTR[1-4]|IS_?(?:[CF]_)?CONTIGUOUS|ISCARRAY|ISFORTRAN)\s*\(\s*(?P<name>\w+)\s*[,)]'
    clue: PyArray_
    step: cast-array
    also_c: true
  - pattern: '\bNPY_((?:IN|OUT)_F?ARRAY|[CF]ARRAY(?:_RO)?|[CF]_CONTIGUOUS|ALIGNED|WRITEABLE|OWNDATA|FORCECAST|ENSURECOPY|ENSUREARRAY|BEHAVED|NOTSWAPPED)\b'
    clue: NPY_
    to: 'NPY_ARRAY_\1'
    also_c: true

  # What is left needs a person.
  - since: 1.11
    header: 'THC?/.*|THC?\.h|THC(?:UNN|S)/.*|THNN/.*'
    cause: the header $0 is gone, and C cannot use its successors
    fix: Rewrite the file in C++ against at::Tensor.
  - since: 1.11
    pattern: '\b(?:THCState|getTHCState)\b'
    clue: THCState
    cause: $0 is gone, and this use is not a variable that can simply be removed
    fix: Remove the parameter or variable, and each argument that passes it on.
  - since: 1.11
    pattern: '\bTH(?:C[A-Z]\w*[a-z]\w*|Cuda\w+|Cublas\w+|C?NN_\w+|(?:[A-Z][a-z]+)?(?:Tensor|Storage|Blas|Lapack|Vector)\w*|ArgCheck|Error|Assert\w*)\b'
    clue: TH
    cause: $0 is gone, and has no successor that fits here mechanically
    fix: Rewrite it with at::Tensor's operations.
  - since: 1.11
    pattern: '\bat::cuda::blas::(?:gemm|gemv|bgemm|dot)\b'
    clue: at::cuda::blas
    code: port-not-exported
    severity: warning
    cause: $0 compiles, but most torch builds do not export it, so the import fails
    fix: Use at::addmm or at::bmm, or call cuBLAS and link it.
  - pattern: '\btexture\s*<[^;(){}]*>\s*\w+\s*;'
    clue: texture
    unless: *by-cuda
    code: port-texture
    severity: warning
    cause: CUDA 12 has no texture references
    fix: Use a cudaTextureObject_t, or a plain pointer.

# gcc 13 and CUDA 12 stopped including these by way of other headers.
includes:
  - {header: cstdint, clue: _t, names: 'std::u?int(?:8|16|32|64|ptr|max)_t', unless_included: '(?:torch|ATen|c10|pybind11)/.*'}
  - {header: cstdint, clue: _t, names: 'u?int(?:8|16|32|64|ptr|max)_t', unless_included: '(?:torch|ATen|c10|pybind11|TH|THC|cupy|hip|thrust|cub|cuda/std)/.*|stdint\.h|inttypes\.h|cinttypes|cuda\.h|Python\.h'}
  - {header: cfloat, clue: FLT_, names: 'FLT_(?:MAX|MIN|EPSILON)', unless_included: 'float\.h|cuda/std/cfloat'}
  - {header: cfloat, clue: DBL_, names: 'DBL_(?:MAX|MIN|EPSILON)', unless_included: 'float\.h|cuda/std/cfloat'}
  - {header: limits, clue: numeric_limits, names: 'std::numeric_limits', unless_included: '(?:torch|ATen|c10|pybind11|hip|thrust|cub|Eigen)/.*|random|cmath|complex|chrono'}
  - {header: stdexcept, clue: 'std::', names: 'std::(?:runtime_error|logic_error|invalid_argument|out_of_range)', unless_included: '(?:torch|ATen|c10|pybind11)/.*|[ios]+stream'}
  - {header: thrust/execution_policy.h, clue: 'thrust::', names: 'thrust::(?:device|host|seq|cuda::par)'}
  - {header: thrust/sort.h, clue: 'thrust::', names: 'thrust::(?:(?:stable_)?sort(?:_by_key)?|is_sorted)'}
  - {header: thrust/unique.h, clue: 'thrust::', names: 'thrust::unique(?:_by_key)?(?:_copy)?'}
  - {header: thrust/remove.h, clue: 'thrust::', names: 'thrust::remove(?:_copy)?(?:_if)?'}
  - {header: thrust/reduce.h, clue: 'thrust::', names: 'thrust::reduce(?:_by_key)?'}
  - {header: thrust/scan.h, clue: 'thrust::', names: 'thrust::(?:in|ex)clusive_scan(?:_by_key)?'}
  - {header: thrust/count.h, clue: 'thrust::', names: 'thrust::count(?:_if)?'}
  - {header: thrust/copy.h, clue: 'thrust::', names: 'thrust::copy(?:_if|_n)?'}
  - {header: thrust/fill.h, clue: 'thrust::', names: 'thrust::fill(?:_n)?'}
  - {header: thrust/for_each.h, clue: 'thrust::', names: 'thrust::for_each(?:_n)?'}
  - {header: thrust/sequence.h, clue: 'thrust::', names: 'thrust::sequence'}
  - {header: thrust/transform.h, clue: 'thrust::', names: 'thrust::transform(?:_if)?'}
  - {header: thrust/transform_reduce.h, clue: 'thrust::', names: 'thrust::transform_reduce'}
  - {header: thrust/gather.h, clue: 'thrust::', names: 'thrust::gather(?:_if)?'}
  - {header: thrust/scatter.h, clue: 'thrust::', names: 'thrust::scatter(?:_if)?'}
  - {header: thrust/extrema.h, clue: 'thrust::', names: 'thrust::(?:min|max|minmax)_element'}
  - {header: thrust/binary_search.h, clue: 'thrust::', names: 'thrust::(?:(?:lower|upper)_bound|binary_search)'}
  - {header: thrust/adjacent_difference.h, clue: 'thrust::', names: 'thrust::adjacent_difference'}
  - {header: thrust/find.h, clue: 'thrust::', names: 'thrust::find(?:_if)?'}
  - {header: thrust/partition.h, clue: 'thrust::', names: 'thrust::(?:stable_)?partition'}
  - {header: thrust/replace.h, clue: 'thrust::', names: 'thrust::replace(?:_if)?'}
  - {header: thrust/inner_product.h, clue: 'thrust::', names: 'thrust::inner_product'}
  - {header: thrust/functional.h, clue: 'thrust::', names: 'thrust::(?:plus|minus|multiplies|equal_to|less|greater|minimum|maximum)'}
  - {header: thrust/pair.h, clue: 'thrust::', names: 'thrust::(?:make_)?pair'}
  - {header: thrust/tuple.h, clue: 'thrust::', names: 'thrust::(?:(?:make_)?tuple|tie)'}
  - {header: thrust/device_ptr.h, clue: 'thrust::', names: 'thrust::(?:device_ptr|device_pointer_cast)'}
  - {header: thrust/device_vector.h, clue: 'thrust::', names: 'thrust::device_vector'}
  - {header: thrust/host_vector.h, clue: 'thrust::', names: 'thrust::host_vector'}
  - {header: thrust/system_error.h, clue: 'thrust::', names: 'thrust::system_error'}
  - {header: thrust/iterator/counting_iterator.h, clue: 'thrust::', names: 'thrust::(?:make_)?counting_iterator'}
  - {header: thrust/iterator/constant_iterator.h, clue: 'thrust::', names: 'thrust::(?:make_)?constant_iterator'}
  - {header: thrust/iterator/zip_iterator.h, clue: 'thrust::', names: 'thrust::(?:make_)?zip_iterator'}
  - {header: thrust/iterator/transform_iterator.h, clue: 'thrust::', names: 'thrust::(?:make_)?transform_iterator'}
  - {header: thrust/iterator/permutation_iterator.h, clue: 'thrust::', names: 'thrust::(?:make_)?permutation_iterator'}
  - {header: thrust/iterator/discard_iterator.h, clue: 'thrust::', names: 'thrust::(?:make_)?discard_iterator'}

# torch adds the C++ standard and the architectures only where a script gives none.
flags:
  - {since: 1.5, flag: '(?:--?std[= ]|/std:)?(?:c|gnu)\+\+(?:98|03|0x|11)', after: &std '--?std|-Xcompiler|--compiler-options'}
  - {since: 2.1, flag: '(?:--?std[= ]|/std:)?(?:c|gnu)\+\+(?:1y|14)', after: *std}
  - {since: 2.14, flag: '(?:--?std[= ]|/std:)?(?:c|gnu)\+\+(?:1z|17)', after: *std}
  - flag: '(?:(?:--?gencode|--generate-code)[= ])?arch=compute_\d+,\\?"?code=[\\"\[]*(?:(?:sm|compute)_\d+,?)+[\\"\]]*'
    after: '--?gencode|--generate-code'
    group: architectures
  - flag: '(?:(?:--?arch|-code|--gpu-architecture|--gpu-code)[= ])(?:(?:(?:sm|compute)_\d+,?)+|native|all|all-major)'
    group: architectures
  - flag: '(?:(?:sm|compute)_\d+,?)+|native|all|all-major'
    after: '--?arch|-code|--gpu-architecture|--gpu-code'
    group: architectures
  - flag: '(?:-I)?/usr/local/cuda[-\d.]*/include/?'
    after: '-I|-isystem'
  - flag: 'arch=compute_|-arch[= ](?:sm|compute)_|--gpu-architecture'
    group: architectures
    code: port-architectures
    severity: warning
    cause: this architecture flag cannot be removed safely; once passed, it replaces the recipe's GPUs
    fix: Remove it, and let torch read TORCH_CUDA_ARCH_LIST.
  - flag: '-march=native'
    code: port-native
    severity: warning
    cause: -march=native builds for this machine's processor, and among nvcc's flags it switches off the recipe's GPUs
    fix: Remove it, or name the instructions that the code needs, as in -mavx2.

variables:
  TORCH_CUDA_ARCH_LIST: remove
  CC: default
  CXX: default
  CUDA_HOME: default
  CUDA_PATH: default
