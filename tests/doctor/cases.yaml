# A log for each cause, as the tools word it. `names` is text that the cause must hold.
- code: torch-version-abi
  names: "c10::cuda::SetDevice(int)"
  log: |
    Traceback (most recent call last):
      File "/data/train.py", line 4, in <module>
        import chamfer
    ImportError: /venv/lib/python3.10/site-packages/chamfer.so: undefined symbol: _ZN3c104cuda9SetDeviceEi
- {code: torch-version-abi, names: libtorch_cuda_cu.so, log: "ImportError: libtorch_cuda_cu.so: cannot open shared object file: No such file or directory"}
- {code: cxx11-abi-flag, names: from before C++11, log: "OSError: /venv/ops.so: undefined symbol: _ZN3c106detail14torchCheckFailEPKcS2_jRKSs"}
- {code: cxx11-abi-flag, names: in the C++11 string ABI, log: "ImportError: emd.so: undefined symbol: _ZN3c107WarningC1ENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"}
- {code: other-python, log: "ImportError: /venv/ops.so: undefined symbol: _PyThreadState_UncheckedGet"}
- {code: other-cuda, log: "ImportError: /venv/ops.so: undefined symbol: __cudaPopCallConfiguration"}
- {code: undefined-symbol, names: "gather(float const*, int)", log: "ImportError: /venv/ops.so: undefined symbol: _Z6gatherPKfi"}
- {code: mkl-too-new, log: "ImportError: /conda/torch/lib/libtorch_cpu.so: undefined symbol: iJIT_IsProfilingActive"}
- {code: host-library-shadows-env, log: "ImportError: libtorch_cuda.so: undefined symbol: ncclCommRegister"}
- {code: host-library-shadows-env, log: "OSError: libcublas.so.11: symbol cublasLtGetStatusString version libcublasLt.so.11 not defined in file libcublasLt.so.11 with link time reference"}
- {code: cuda13-template-visibility, log: "ld: ops.so: hidden symbol `_Z5scaleIfEvPT_' isn't defined\nld: final link failed: bad value"}
- {code: torchvision-mismatch, log: "RuntimeError: operator torchvision::nms does not exist"}
- {code: cpu-torch-installed, log: "OSError: libtorch_cuda.so: Kann die Shared-Object-Datei nicht öffnen: Datei oder Verzeichnis nicht gefunden"}
- {code: cpu-torch-installed, log: "AssertionError: Torch not compiled with CUDA enabled"}
- {code: torch-not-imported, log: "ImportError: libc10.so: cannot open shared object file: No such file or directory"}
- {code: driver-not-visible, log: "python: error while loading shared libraries: libcuda.so.1: cannot open shared object file"}
- {code: driver-not-visible, log: "AssertionError: \nFound no NVIDIA driver on your system. Please check that you\nhave an NVIDIA GPU"}
- {code: missing-cuda-runtime-lib, names: libcudart.so.11.0, log: "ImportError: libcudart.so.11.0: 无法打开共享对象文件: 没有那个文件或目录"}
- {code: missing-cuda-runtime-lib, names: first convolution, log: "Could not load library libcudnn_ops_infer.so.8. Error: libcudnn_ops_infer.so.8: cannot open shared object file"}
- {code: missing-system-lib, names: libGL.so.1, log: "ImportError: libGL.so.1: Ne peut ouvrir le fichier d'objet partagé: Aucun fichier ou dossier de ce type"}
- {code: missing-system-lib, names: libusb-1.0.so.0, log: "OSError: libusb-1.0.so.0: cannot open shared object file: No such file or directory"}
- {code: apptainer-nv-newer-host-glibc, log: "OSError: /lib/libc.so.6: version `GLIBC_2.34' not found (required by /.singularity.d/libs/libGL.so.1)"}
- {code: libstdcxx-too-old, names: CXXABI_1.3.13, log: "ImportError: /lib64/libstdc++.so.6: version `CXXABI_1.3.13' not found (required by /venv/ops.so)"}
- {code: glibc-too-old, names: glibc 2.27, log: "ImportError: /lib64/libm.so.6: version `GLIBC_2.27' not found (required by /venv/pybind.so)"}
- {code: glibc-too-new-execstack, log: "OSError: libopencv.so: cannot enable executable stack as shared object requires: Invalid argument"}
- code: numpy2-abi
  log: |
    UserWarning: Failed to initialize NumPy: _ARRAY_API not found (Triggered internally at tensor_numpy.cpp:84.)
    RuntimeError: Numpy is not available
- {code: numpy2-abi, log: "File \"/venv/site-packages/open3d/utility.py\", line 3 in convert\nFatal Python error: Segmentation fault"}
- {code: numpy-mismatch, log: "ImportError: numpy.core.multiarray failed to import"}
- code: host-python-leaks-in
  log: |
    File "/opt/env/lib/python3.9/site-packages/open3d/__init__.py", line 20, in <module>
      import scipy
    File "/home/ada/.local/lib/python3.9/site-packages/scipy/__init__.py", line 7, in <module>
    AttributeError: module 'numpy' has no attribute 'long'
- code: torch-lacks-gpu-arch
  names: sm_86
  log: |
    A40 with CUDA capability sm_86 is not compatible with the current PyTorch installation.
    CUDA kernel failed : no kernel image is available for execution on the device
- {code: torch-lacks-gpu-arch, log: "PyTorch no longer supports this GPU because it is too old.\nRuntimeError: cuda runtime error (48) : no kernel image is available for execution on the device"}
- {code: extension-lacks-gpu-arch, log: "error in deformable_im2col: invalid device function"}
- {code: no-kernel-image, log: "RuntimeError: CUDA error: no kernel image is available for execution on the device"}
- {code: ptx-newer-than-driver, log: "CUDA kernel failed : the provided PTX was compiled with an unsupported toolchain."}
- {code: nvrtc-too-old-for-gpu, log: "nvrtc: error: invalid value for --gpu-architecture (-arch)\nnvrtc compilation failed:"}
- {code: built-without-gpu-support, log: "RuntimeError: Not compiled with CUDA support"}
- {code: cuda-checkpoint-on-cpu, log: "RuntimeError: Attempting to deserialize object on a CUDA device but torch.cuda.is_available() is False."}
- {code: cuda-checkpoint-on-cpu, names: GPU 3, log: "RuntimeError: Attempting to deserialize object on CUDA device 3 but torch.cuda.device_count() is 1."}
- code: driver-too-old
  names: CUDA up to 10.1
  log: |
    RuntimeError: No CUDA GPUs are available
    UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 10010).
- {code: driver-too-old, log: "RuntimeError: cuda runtime error (35) : CUDA driver version is insufficient for CUDA runtime version"}
- {code: driver-mismatch, log: "Failed to initialize NVML: Driver/library version mismatch"}
- {code: no-container-toolkit, log: 'Error response from daemon: could not select device driver "nvidia" with capabilities: [[gpu]]'}
- {code: no-container-toolkit, log: "docker: Error response from daemon: Unknown runtime specified nvidia."}
- {code: gpu-hidden-by-code, log: "RuntimeError: CUDA error: invalid device ordinal"}
- {code: gpu-out-of-memory, log: "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"}
- {code: shm-too-small, log: "RuntimeError: unable to write to file </torch_71_3829_0>: No space left on device (28)"}
- {code: empty-dataset, log: "ValueError: num_samples should be a positive integer value, but got num_samples=0"}
- {code: jit-stale-lock, log: "  File \"/venv/torch/utils/file_baton.py\", line 42, in wait\n    time.sleep(self.wait_seconds)\nKeyboardInterrupt"}
- {code: compile-out-of-memory, log: "gcc: internal compiler error: Killed (program cc1plus)"}
- {code: compile-out-of-memory, log: "c++: schwerwiegender Fehler: Signal Getötet hat Programm cc1plus beendet"}
- {code: disk-full, log: "OSError: [Errno 28] No space left on device"}
- code: empty-arch-list
  log: |
    File "/venv/torch/utils/cpp_extension.py", line 1984, in _get_cuda_arch_flags
      arch_list[-1] += '+PTX'
      ~~~~~~~~~^^^^
    IndexError: list index out of range
- {code: hard-coded-old-arch, names: sm_30, log: "nvcc fatal   : Value 'sm_30' is not defined for option 'gpu-architecture'"}
- {code: hard-coded-old-arch, names: compute_70, log: "nvcc fatal   : Unsupported gpu architecture 'compute_70'"}
- {code: nvcc-too-old-for-gpu, names: compute_120, log: "nvcc fatal   : Unsupported gpu architecture 'compute_120'"}
- {code: torch-too-old-for-arch, names: "8.9", log: "ValueError: Unknown CUDA arch (8.9) or GPU not supported"}
- {code: nvcc-torch-mismatch, names: CUDA 12.2, log: "RuntimeError: ('The detected CUDA version (12.2) mismatches the version that was used to compile\nPyTorch (11.8).')"}
- {code: no-nvcc, log: "error: command ':/usr/local/cuda/bin/nvcc' failed: No such file or directory"}
- {code: no-nvcc, log: "OSError: CUDA_HOME environment variable is not set. Please set it to your CUDA install root."}
- {code: gcc-too-new, names: version 8, log: "host_config.h:138:2: 错误：#error -- unsupported GNU version! gcc versions later than 8 are not supported!"}
- {code: gcc-too-new, log: "/usr/include/c++/11/bits/std_function.h:435:145: error: parameter packs not expanded with ‘...’:"}
- {code: gcc-too-old, log: "g++: error: unrecognized command line option ‘-std=c++17’"}
- {code: nvcc-gcc12-pybind11-bug, log: "torch/include/pybind11/cast.h:47:120: error: expected template-name before ‘<’ token"}
- {code: cub-thrust-mismatch, log: "config.h:78:2: error: #error The version of CUB in your include path is not compatible with this release of Thrust."}
- {code: removed-torch-cpp-api, log: "src/group.cpp:4:10: 致命错误：THC/THC.h：没有那个文件或目录"}
- {code: removed-torch-cpp-api, log: "nms.cu(5): fatal error C1083: Cannot open include file: 'THC/THC.h': No such file or directory"}
- {code: removed-torch-cpp-api, names: AT_CHECK, log: "utils.h:7:5: error: ‘AT_CHECK’ was not declared in this scope; did you mean ‘DCHECK’?"}
- {code: removed-torch-cpp-api, log: 'roi.cu(90): error: no suitable conversion function from "const at::DeprecatedTypeProperties" to "c10::ScalarType" exists'}
- {code: removed-torch-python-api, log: "ModuleNotFoundError: No module named 'torch._six'"}
- {code: fixed-cxx-standard, names: C++17, log: "ATen.h:4:2: error: #error C++17 or later compatible compiler is required to use ATen."}
- {code: missing-cuda-headers, names: cublas_v2, log: "CUDAContext.h:7:10: erreur fatale: cublas_v2.h : Aucun fichier ou dossier de ce type"}
- {code: missing-python-headers, log: "common.h:212:10: fatal error: Python.h: No such file or directory"}
- {code: jit-needs-ninja, log: "RuntimeError: Ninja is required to load C++ extensions (pip install ninja to get it)"}
- {code: jit-build-missing, log: "ImportError: /home/ada/.cache/torch_extensions/py39_cu118/knn/knn.so: cannot open shared object file: No such file or directory"}
- {code: setuptools-too-new, log: "ModuleNotFoundError: No module named 'pkg_resources'"}
- code: build-isolation-hides-torch
  log: |
    Getting requirements to build wheel ... error
    error: subprocess-exited-with-error
        File "<string>", line 3, in <module>
      ModuleNotFoundError: No module named 'torch'
- {code: upstream-file-gone, names: KNN_CUDA, log: "ERROR: HTTP error 404 while getting https://example.com/KNN_CUDA/0.1/KNN_CUDA-0.1-py3-none-any.whl"}
- {code: upstream-file-gone, log: "fatal: repository 'https://example.com/lab/ops.git/' not found"}
- code: index-unreachable
  log: |
    WARNING: Retrying (Retry(total=0)) after connection broken by 'NewConnectionError': /simple/iopath/
    ERROR: Could not find a version that satisfies the requirement iopath (from pytorch3d) (from versions: none)
    ERROR: No matching distribution found for iopath
- code: offline-set-incomplete
  names: portalocker
  log: |
    ERROR: Could not find a version that satisfies the requirement portalocker (from iopath) (from versions: none)
    ERROR: No matching distribution found for portalocker
- {code: offline-set-incomplete, log: "$ pip install --no-index --find-links wheels tqdm\nERROR: No matching distribution found for tqdm"}
- {code: package-not-on-index, names: source only, log: "No matching distribution found for pointnet2_ops"}
- {code: package-not-on-index, names: own index, log: "ERROR: No matching distribution found for torch==1.12.0+cu113"}
