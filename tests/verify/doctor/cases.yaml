# A log for each cause, as the tools word it. The cause must hold `names`, and the fix `advises`.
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
- {code: unversioned-library-missing, names: libcuda.so, advises: libcuda.so.1, log: "Could not load library libcudnn_cnn_infer.so.8. Error: libcuda.so: cannot open shared object file: No such file or directory"}
- {code: unversioned-library-missing, names: libnvrtc.so, advises: 2.0.1, log: "Could not load library libcudnn_cnn_infer.so.8. Error: libnvrtc.so: cannot open shared object file: No such file or directory"}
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
- {code: missing-system-lib, advises: "apt: [libsm6]", log: "ImportError: libSM.so.6: cannot open shared object file: No such file or directory"}
- {code: missing-system-lib, advises: apt-file, log: "ImportError: libodd.so.3: cannot open shared object file: No such file or directory"}
- {code: other-python, names: Python 3.8, log: "ImportError: libpython3.8.so.1.0: cannot open shared object file: No such file or directory"}
- {code: library-cannot-be-mapped, names: ../ops/nms.so, log: "ImportError: ../ops/nms.so: failed to map segment from shared object"}
- {code: library-damaged, log: "OSError: /work/lib/libvoxel.so: invalid ELF header"}
- {code: two-openmp-runtimes, log: "OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized."}
- {code: cpu-too-old, log: "job.sh: line 9: 4411 Illegal instruction (core dumped) python train.py"}
- code: absurd-allocation
  names: compiled for another GPU
  advises: compile it for this GPU
  log: |
    count, image = _C.splat(*arguments)
    torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 50331648.25 GiB. GPU 0 has a total capacity of 39.50 GiB
- {code: absurd-allocation, names: all points, log: "return torch._C._nn.cdist(a, b)\nRuntimeError: CUDA out of memory. Tried to allocate 3725.29 GiB"}
- {code: gpu-out-of-memory, log: "image = _C.splat(*arguments)\nRuntimeError: CUDA out of memory. Tried to allocate 12.50 GiB"}
- {code: gpu-out-of-memory, log: "image = _C.splat(*arguments)\nRuntimeError: CUDA out of memory. Tried to allocate 1024.00 MiB"}
- {code: index-out-of-range-on-gpu, log: "RuntimeError: CUDA error: device-side assert triggered\nRuntimeError: CUBLAS_STATUS_EXECUTION_FAILED"}
- {code: illegal-memory-access, log: "RuntimeError: CUDA error: an illegal memory access was encountered"}
- {code: cuda-library-fails, log: "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"}
- {code: cuda-after-fork, log: "RuntimeError: Cannot re-initialize CUDA in forked subprocess."}
- {code: too-many-ranks, log: "ncclInvalidUsage: Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 3000"}
- {code: port-in-use, log: "RuntimeError: The server socket has failed to bind to [::]:29500 (errno: 98 - Address already in use)."}
- {code: host-out-of-memory, log: "RuntimeError: DataLoader worker (pid 77) is killed by signal: Killed."}
- {code: too-many-open-files, log: "RuntimeError: received 0 items of ancdata"}
- code: no-display
  advises: xvfb-run
  log: |
    GLFW Error: X11: Failed to open display :7
    Traceback (most recent call last):
      File "show.py", line 8, in <module>
    AttributeError: 'NoneType' object has no attribute 'point_size'
- {code: no-display, log: "qt.qpa.xcb: could not connect to display\nqt.qpa.plugin: Could not load the Qt platform plugin \"xcb\" in \"\""}
- {code: qt-plugin, log: "qt.qpa.plugin: Could not load the Qt platform plugin \"xcb\" in \"/venv/cv2/qt/plugins\""}
- {code: no-opengl, log: "[F glutil.cpp:300] eglInitialize() failed"}
- code: no-nvcc
  log: |
    setup.py:40: UserWarning: fast_scan was requested, but nvcc was not found.
    NameError: name 'toolkit_version' is not defined
- {code: no-nvcc, log: "CMake Error at CMakeLists.txt:4 (project):\n  No CMAKE_CUDA_COMPILER could be found."}
- {code: no-nvcc, log: "RuntimeError: Could not find nvcc, please set CUDA_HOME"}
- {code: no-compiler, log: "error: command 'x86_64-linux-gnu-gcc' failed: No such file or directory"}
- {code: no-compiler, log: "gcc: fatal error: cannot execute 'cc1plus': execvp: No such file or directory"}
- {code: missing-cuda-headers, names: CCCL, log: "cuda_fp16.h:130:10: fatal error: nv/target: No such file or directory"}
- {code: missing-header, names: GLM, advises: git submodule update, log: "splat.h:4:10: fatal error: glm/vec3.hpp: No such file or directory"}
- {code: missing-header, advises: "headers: [sparsehash]", log: "grid.h:2:10: fatal error: google/dense_hash_set: No such file or directory"}
- {code: missing-header, advises: libeigen3-dev, log: "icp.cpp:1:10: 致命错误：Eigen/Core：没有那个文件或目录"}
- {code: missing-header, names: Boost, log: "icp.cpp:1:10: fatal error: 'boost/any.hpp' file not found"}
- {code: missing-header, advises: numpy.get_include(), log: "wrap.c:2:10: fatal error: numpy/ndarrayobject.h: No such file or directory"}
- {code: missing-header, names: another version of torch, log: "a.cu:1:10: fatal error: ATen/ceil_div.h: No such file or directory"}
- {code: missing-header, names: relative path, log: "a.cpp:1:10: fatal error: group.h: No such file or directory"}
- {code: gcc-too-old, log: "a.cpp:1:10: fatal error: filesystem: No such file or directory"}
- {code: python-too-new, log: "tree.c:196:12: fatal error: longintrepr.h: No such file or directory"}
- {code: missing-include, names: <cstdint>, advises: envbuild port, log: "tiles.h(9): error: identifier \"uint64_t\" is undefined"}
- {code: missing-include, names: <cstdint>, log: "tiles.h:9:6: error: 'uintptr_t' in namespace 'std' does not name a type"}
- {code: missing-include, names: <cfloat>, log: "knn.cu(80): error: identifier \"FLT_MAX\" is undefined"}
- {code: missing-include, names: <thrust/unique.h>, log: "map.cu(31): error: namespace \"thrust\" has no member \"unique\""}
- {code: missing-include, names: <numeric>, advises: patches, log: "a.cpp:7:8: error: ‘iota’ is not a member of ‘std’"}
- {code: numpy2-c-api, log: "wrap.cpp:9:20: error: cannot convert ‘PyObject*’ {aka ‘_object*’} to ‘const PyArrayObject*’"}
- {code: linker-lacks-driver-stub, advises: stubs folder (lib/stubs with conda) on LIBRARY_PATH, log: "ld: cannot find -lcuda\ncollect2: error: ld returned 1 exit status"}
- {code: missing-link-library, names: "CUDA's libcudart.so", log: "compiler_compat/ld: cannot find -lcudart: No such file or directory"}
- {code: missing-link-library, advises: libopenblas-dev, log: "/usr/bin/ld: cannot find -lopenblas"}
- {code: missing-link-library, names: libodd.so, log: "/usr/bin/ld: cannot find -lodd"}
- {code: missing-cmake-package, advises: "headers: [eigen]", log: "CMake Error at CMakeLists.txt:9 (find_package):\n  Could not find a package configuration file provided by \"Eigen3\" with any of"}
- {code: missing-cmake-package, names: Odd, log: "CMake Error at Handle.cmake:230 (message):\n  Could NOT find Odd (missing: ODD_DIR)"}
- {code: cmake-too-new, log: "Compatibility with CMake < 3.5 has been removed from CMake."}
- {code: windows-line-ends, log: "build.sh: line 2: $'\\r': command not found"}
- {code: empty-submodule, names: third_party/knn, log: "ERROR: Directory 'third_party/knn' is not installable. Neither 'setup.py' nor 'pyproject.toml' found."}
- {code: requirements-conflict, log: "ERROR: ResolutionImpossible: for help visit the documentation"}
- {code: conda-package-not-found, log: "Solving environment: failed\nResolvePackageNotFound:\n  - zlib==1.2.11=h7b6447c_3"}
- {code: wheel-for-another-python, log: "ERROR: ops-1.0-cp37-cp37m-linux_x86_64.whl is not a supported wheel on this platform."}
- {code: wrong-python, log: "ERROR: Package 'ops' requires a different Python: 3.8.18 not in '>=3.10'"}
- {code: dead-package-name, log: "The 'sklearn' PyPI package is deprecated, use 'scikit-learn'"}
- {code: missing-program, names: git, log: "ImportError: Failed to initialize: Bad git executable."}
- {code: missing-program, names: colmap, log: "sh: 1: colmap: not found"}
- code: folder-hides-package
  names: the source folder /home/ada/paper/meshops, which lacks the compiled module _C
  log: "ImportError: cannot import name '_C' from 'meshops' (/home/ada/paper/meshops/__init__.py)"
- {code: folder-hides-package, log: "ModuleNotFoundError: No module named 'utils.grid'; 'utils' is not a package"}
- {code: bare-folder-imported, names: datasets, log: "ImportError: cannot import name 'Scans' from 'datasets' (unknown location)"}
- {code: compiled-part-missing, names: meshops, log: "ImportError: cannot import name '_C' from 'meshops' (/venv/site-packages/meshops/__init__.py)"}
- {code: compiled-part-missing, names: mmcv was installed without, log: "ModuleNotFoundError: No module named 'mmcv._ext'"}
- {code: compiled-part-missing, log: "ModuleNotFoundError: No module named 'voxel_cuda'"}
- {code: compiled-part-missing, names: libse3.so, log: "FileNotFoundError: Could not find /venv/site-packages/se3/lib/libse3.so"}
- {code: compiled-part-missing, log: "UserWarning: Failed to load custom C++ ops.\nNameError: name '_C' is not defined"}
- {code: removed-python-api, names: numpy 1.24, advises: Write float, log: "AttributeError: module 'numpy' has no attribute 'float'."}
- {code: removed-python-api, advises: collections.abc.Mapping, log: "ImportError: cannot import name 'Mapping' from 'collections' (/usr/lib/python3.11/collections/__init__.py)"}
- {code: removed-python-api, advises: timm before 0.8, log: "ModuleNotFoundError: No module named 'timm.models.layers.helpers'"}
- {code: removed-python-api, names: pyyaml 6, log: "TypeError: load() missing 1 required positional argument: 'Loader'"}
- {code: removed-python-api, names: torch 2.7, log: "TypeError: ReduceLROnPlateau.__init__() got an unexpected keyword argument 'verbose'"}
- {code: pickle-from-numpy2, log: "ModuleNotFoundError: No module named 'numpy._core'"}
- {code: python-too-old, log: "TypeError: 'type' object is not subscriptable"}
- {code: local-rank-spelling, log: "main.py: error: unrecognized arguments: --local-rank=0"}
- {code: weights-only-default, names: torch 2.6, advises: weights_only=False, log: "WeightsUnpickler error: Unsupported global: GLOBAL argparse.Namespace"}
- {code: checkpoint-damaged, log: "_pickle.UnpicklingError: invalid load key, 'v'."}
- {code: checkpoint-mismatch, log: "RuntimeError: Error(s) in loading state_dict for PointNet:"}
- {code: weights-not-offline, log: "huggingface_hub.errors.LocalEntryNotFoundError: An error happened while trying to locate the file"}
- {code: protobuf-too-new, log: "TypeError: Descriptors cannot be created directly."}
- {code: version-refused, names: MMCV 2.2.0, log: "AssertionError: MMCV==2.2.0 is used but incompatible."}
- {code: missing-module, advises: "Add opencv-python to", log: "ModuleNotFoundError: No module named 'cv2'"}
- {code: missing-module, advises: "Add torch-scatter to the recipe, under `packages:`", log: "ModuleNotFoundError: No module named 'torch_scatter'"}
- {code: missing-module, advises: "Add scikit-learn to", log: "ModuleNotFoundError: No module named 'sklearn'"}
- {code: missing-module, names: lab_tools, log: "ModuleNotFoundError: No module named 'lab_tools'"}
- {code: other-version, names: lab.graphics, log: "ModuleNotFoundError: No module named 'lab.graphics'"}
- {code: other-version, names: has no build_net, log: "ImportError: cannot import name 'build_net' from 'lab.models' (/venv/site-packages/lab/models.py)"}
- {code: spconv-major-version, names: spconv 1, log: "ImportError: cannot import name 'VoxelGeneratorV2' from 'spconv.utils' (/venv/site-packages/spconv/utils/__init__.py)"}
- {code: spconv-major-version, log: "AttributeError: module 'spconv' has no attribute 'SparseSequential'"}
- {code: spconv-wrong-build, log: "ValueError: can't find suitable algorithm for 0"}
- {code: spconv-empty-input, log: "RuntimeError: CUDA kernel launch blocks must be positive, but got N= 0"}
- {code: namesake-installed, log: "ImportError: This is the kaolin placeholder wheel"}
- {code: mmcv-major-version, log: "ModuleNotFoundError: No module named 'mmcv.runner'"}
- {code: open3d-old-names, log: "AttributeError: module 'open3d' has no attribute 'read_point_cloud'"}
- {code: tinycudann-needs-gpu, log: "OSError: Unknown compute capability. Ensure PyTorch with CUDA support is installed."}
- {code: other-rasterizer-fork, log: "TypeError: GaussianRasterizationSettings.__new__() got an unexpected keyword argument 'antialiasing'"}
- {code: flash-attn-gpu-too-old, log: "RuntimeError: FlashAttention only supports Ampere GPUs or newer."}
- {code: xformers-mismatch, log: "WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions."}
- {code: mamba-conv1d-mismatch, log: "TypeError: causal_conv1d_fwd(): incompatible function arguments."}

# Reported from the field.
- code: bare-folder-imported
  names: knn_cuda is not installed
  advises: under `packages:`
  log: |
    Traceback (most recent call last):
      File "D:\paper\nets\group.py", line 3, in <module>
        from knn_cuda import KNN
    ImportError: cannot import name 'KNN' from 'knn_cuda' (unknown location)
- {code: bare-folder-imported, names: imported a bare folder, advises: Add the package that provides meshops, log: "ImportError: cannot import name '_C' from 'meshops' (unknown location)"}
- {code: in-place-folder-missing, names: in-place build, advises: "`mkdir -p voxel_backend`, or install without `-e`", log: "error: could not create 'voxel_backend/_C.cpython-39-x86_64-linux-gnu.so': No such file or directory"}
- code: compiled-function-arguments
  names: thin_out takes other arguments
  advises: release of the code's day
  log: |
    TypeError: thin_out(): incompatible function arguments. The following argument types are supported:
        1. (points: numpy.ndarray, radius: float) -> object

    Invoked with: array([[0., 0., 1.]], dtype=float32); kwargs: count=500
- {code: read-only-files, names: Apptainer, advises: --bind, log: "Error: [Errno 30] Read-only file system: '/work/ada/venv'"}
- code: gpu-out-of-memory
  names: CUDA's error 2 is cudaErrorMemoryAllocation.
  log: |
    RuntimeError: ops/sparse/src/pairs.cu 88
    cuda execution failed with error 2
- {code: index-out-of-range-on-gpu, names: 710 is cudaErrorAssert, log: "RuntimeError: ops.cu(41): CUDA error 710"}
- {code: numpy2-integer-range, advises: np.iinfo(np.uint64).max, log: "OverflowError: Python integer -1 out of bounds for uint64"}
- {code: scalar-tensor-indexed, advises: loss.item(), log: "IndexError: invalid index of a 0-dim tensor. Use `tensor.item()` in Python"}

# The families of CUDA's and the system's errors.
- {code: no-kernel-image, log: "RuntimeError: Cuda error: 209[cudaLaunchKernel(f, grid, block);]"}
- {code: bad-kernel-launch, log: "RuntimeError: CUDA error: invalid configuration argument"}
- {code: bad-cuda-argument, log: "RuntimeError: cuda runtime error (11) : invalid argument at ops.cu:40"}
- {code: kernel-crashed, names: cudaErrorMisalignedAddress, log: "CUDA kernel failed : misaligned address"}
- {code: kernel-timed-out, log: "RuntimeError: CUDA error: the launch timed out and was terminated"}
- {code: gpu-faulty, log: "RuntimeError: CUDA error: uncorrectable ECC error encountered"}
- {code: gpu-busy, log: "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable"}
- {code: gpu-service-down, log: "Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions before? Error 802: system not yet initialized"}
- {code: driver-stub-loaded, log: "cudaGetDeviceCount returned 34"}
- {code: gpu-code-not-loaded, log: "RuntimeError: CUDA driver error: a PTX JIT compilation failed"}
- {code: cuda-does-not-start, log: "RuntimeError: CUDA error: initialization error"}
- {code: cuda-graph-capture, log: "CUDARuntimeError: cudaErrorStreamCaptureUnjoined: capturing stream has unjoined work"}
- {code: cuda-error, names: cudaErrorPeerAccessUnsupported, log: "include/alloc.h:50 NCCL WARN Cuda failure 217"}
- {code: permission-denied, log: "PermissionError: [Errno 13] Permission denied: '/home/author'"}
- {code: file-missing, log: "FileNotFoundError: [Errno 2] No such file or directory: 'data/train.txt'"}
- {code: wrong-kind-of-file, log: "NotADirectoryError: [Errno 20] Not a directory: 'scans/.DS_Store/a.ply'"}
- {code: file-in-the-way, names: NFS, log: "OSError: [Errno 16] Device or resource busy: '.nfs00000001'"}
- {code: two-file-systems, log: "error: failed to rename: Invalid cross-device link (os error 18)"}
- {code: file-system-limit, names: ENAMETOOLONG, log: "OSError: [Errno 36] File name too long: 'runs/a'"}
- {code: file-system-lacks-feature, log: "OSError: unable to lock file, errno = 37, error message = 'No locks available'"}
- {code: storage-fault, log: "OSError: [Errno 116] Stale file handle"}
- {code: resource-limit, log: "BlockingIOError: [Errno 11] Resource temporarily unavailable"}
- {code: not-a-program, log: "OSError: [Errno 8] Exec format error: './sampler'"}
- {code: no-network, log: "urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>"}
- {code: connection-refused, log: "ConnectionRefusedError: [Errno 61] Connection refused"}
- {code: address-not-available, log: "OSError: [Errno 99] Cannot assign requested address"}
- {code: other-process-ended, log: "BrokenPipeError: [Errno 32] Broken pipe"}
