# What the audit knows about particular libraries. Patterns are a shell's: * ? [abc].
# docs/reference/audit.md explains each table and how to add rows.
format: 1

# Libraries that come with NVIDIA's driver, and so are never in an environment.
driver:
  - libcuda.so*
  - libnvidia-*.so*
  - libnvcuvid.so*
  - libnvoptix.so*

# Libraries that every Linux system with glibc has.
system:
  - ld-linux-aarch64.so.1
  - ld-linux-x86-64.so.2
  - libanl.so.1
  - libc.so.6
  - libdl.so.2
  - libgcc_s.so.1
  - libm.so.6
  - libmvec.so.1
  - libpthread.so.0
  - libresolv.so.2
  - librt.so.1
  - libstdc++.so.6
  - libutil.so.1

# Beside those, the libraries of an image's base that a bundle expects of its host too.
base:
  - libacl.so.1
  - libattr.so.1
  - libblkid.so.1
  - libbz2.so.1*
  - libcap.so.2
  - libcrypt.so.1
  - libcrypto.so.3
  - libffi.so.8
  - libgcrypt.so.20
  - libgmp.so.10
  - libgnutls.so.30
  - libgpg-error.so.0
  - libidn2.so.0
  - liblz4.so.1
  - liblzma.so.5
  - libmount.so.1
  - libnettle.so.8
  - libnsl.so.1
  - libp11-kit.so.0
  - libpcre2-8.so.0
  - libselinux.so.1
  - libssl.so.3
  - libsystemd.so.0
  - libtinfo.so.6
  - libudev.so.1
  - libuuid.so.1
  - libz.so.1
  - libzstd.so.1

torch:
  - libc10.so
  - libc10_cuda.so
  - libtorch.so
  - libtorch_cpu.so
  - libtorch_cuda*.so
  - libtorch_python.so

# NVIDIA's libraries, whatever hash a wheel adds to their names. They choose among their kernels at
# run time, so one fatbin for a GPU is enough. `essential`: torch fails on a GPU that it lacks.
cuda:
  - {name: libcublas, essential: true}
  - {name: libcudnn, essential: true}
  - {name: libcufft, essential: true}
  - {name: libcurand, essential: true}
  - {name: libcusolver, essential: true}
  - {name: libcusparse, essential: true}
  - {name: libcublasLt}
  - {name: libcudart}
  - {name: libcudss}
  - {name: libcufftw}
  - {name: libcufile}
  - {name: libcuinj64}
  - {name: libcupti}
  - {name: libcusolverMg}
  - {name: libcusparseLt}
  - {name: libcutensor}
  - {name: libnccl}
  - {name: libnpp*}
  - {name: libnvJitLink}
  - {name: libnvToolsExt}
  - {name: libnvblas}
  - {name: libnvjpeg}
  - {name: libnvperf}
  - {name: libnvrtc}
  - {name: libnvshmem}

# Libraries that another one opens from its own folder at first use, and cannot do without.
opened:
  - {by: libcudnn.so*, library: libcudnn_*.so*}
  - {by: libtorch_cuda*.so, library: libtorch_cuda_linalg.so}
  - {by: libtorch_cuda*.so, library: libcaffe2_nvrtc.so}

# Libraries that another one opens by a name with no version, in these builds of torch.
unversioned:
  - by: libcudnn_cnn_infer.so.8
    library: libcuda.so
    torch: -2.0
    cuda: -11.7
    unless: the machine has that name for its driver, which containers under WSL 2 and some container runtimes lack
    fix: On such a machine, link libcuda.so to libcuda.so.1, or use a torch built with CUDA 11.8 or later.
  - by: libcudnn_cnn_infer.so.8
    library: libnvrtc.so
    torch: 2.0.0
    cuda: "11.8"
    unless: a CUDA toolkit is on the loader's path
    fix: Use torch 2.0.1.

# NVIDIA's libraries that a package's Python code opens by their full paths when it is imported, so
# that modules find them with no run path.
preloaded:
  - {by: torch, torch: 2.6-, library: libnvrtc.so*}
  - {by: torch, torch: 2.10-, library: "lib*"}
  - {by: transformer-engine*, library: "lib*"}

# Modules that their package works without. A library that one lacks is no finding, and any other
# fault in one is a note.
optional:
  - "*/lib-dynload/_tkinter.*"
  - "*/caffe2/python/*"
  - "*/numba/np/ufunc/*pool.*"
  - "*/nvidia/*"
  - "*/open3d/cuda/*"
  - "*/open3d/cpu/open3d_*_ops.so"
  - "*/open3d/open3d_*_ops.so"
  - "*/torchaudio/lib/*torchaudio_ffmpeg*.so"
  - "*/torchaudio/lib/*torchaudio_sox.so"
  - "*/torio/lib/*torio_ffmpeg*.so"
  - "*/torchvision/video_reader.so"
  - "*/triton/*"

# Undefined symbols with a known cause.
symbols:
  - symbol: iJIT_*
    code: mkl-too-new
    cause: MKL 2024.1 dropped it, and this torch still needs it
    fix: Install MKL 2024.0 or older (`conda:` takes "mkl<2024.1"), or a newer torch.
  - symbol: __nvJitLink*
    code: library-too-old
    cause: the libnvJitLink that loads is older than the CUDA libraries beside it
    fix: Install the nvjitlink of torch's CUDA, and keep other CUDA folders off LD_LIBRARY_PATH.

# The CUDA release whose driver first has a function (from the toolkit's cudaTypedefs.h).
driver_functions:
  - {symbol: cuMemAllocAsync*, cuda: "11.2"}
  - {symbol: cuMemPool*, cuda: "11.2"}
  - {symbol: cuGetProcAddress, cuda: "11.3"}
  - {symbol: cuUserObject*, cuda: "11.3"}
  - {symbol: cuGraphInstantiateWithFlags, cuda: "11.4"}
  - {symbol: cuLaunchKernelEx*, cuda: "11.6"}
  - {symbol: cuModuleGetLoadingMode, cuda: "11.7"}
  - {symbol: cuOccupancyMaxActiveClusters, cuda: "11.7"}
  - {symbol: cuGetProcAddress_v2, cuda: "12.0"}
  - {symbol: cuKernel*, cuda: "12.0"}
  - {symbol: cuLibrary*, cuda: "12.0"}
  - {symbol: cuTensorMap*, cuda: "12.0"}
  - {symbol: cuMulticast*, cuda: "12.1"}

# PTX versions that do not follow the rule that x.y is written by CUDA (x+4).y.
ptx:
  - {isa: 63, cuda: "10.0"}
  - {isa: 64, cuda: "10.1"}
  - {isa: 65, cuda: "10.2"}
  - {isa: 86, cuda: "12.7"}
  - {isa: 87, cuda: "12.8"}
  - {isa: 88, cuda: "12.9"}
