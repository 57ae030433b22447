# A compiled library does not load. docs/reference/doctor.md describes the keys.
# A message belongs to the first row that fits it, so special cases come first.
format: 1
signatures:
  - code: mkl-too-new
    says: &undefined
      - "undefined symbol: {symbol}"
      - "undefined reference to {symbol}"
      - "未定义的符号: {symbol}"
    where: {symbol: iJIT_\w+}
    cause: This torch needs {symbol} from MKL, and MKL dropped it in 2024.1.
    fix: 'Install "mkl<2024.1"; in a recipe, put that under `conda:` and run `envbuild lock RECIPE`.'

  - code: host-library-shadows-env
    says: *undefined
    where: {symbol: '(__nvJitLink|nvrtc[A-Z]|nccl[A-Z]|cublasLt|cupti[A-Z]|cudnn::).*|(free_)?gemm_?[sS]elect.*'}
    cause: >-
      {symbol} is missing from the copy of one of NVIDIA's libraries that was loaded.
    perhaps: >-
      an older one, from a system CUDA on LD_LIBRARY_PATH, was loaded ahead of the environment's
      own.
    fix: &clear-library-path >-
      Run `envbuild doctor` to see what LD_LIBRARY_PATH and LD_PRELOAD bring in, and take it off.
      `envbuild run RECIPE -- CMD` and a bundle's `activate` keep the system's CUDA out.

  - code: host-library-shadows-env
    says:
      - "not defined in file libcublasLt.so"
      - "not defined in file libnvJitLink.so"
      - "not defined in file libcudnn"
      - "cuDNN version incompatibility"
      - "cuDNN version mismatch"
    cause: >-
      A CUDA library from outside the environment was loaded in place of the one that torch came
      with, typically through LD_LIBRARY_PATH.
    fix: *clear-library-path

  - code: cuda13-template-visibility
    says:
      - "hidden symbol {symbol} isn't defined"
      - "undefined hidden symbol {symbol} can not be used"
      - "undefined hidden symbol: {symbol}"
      - "symbole caché {symbol} n'est pas défini"
      - "скрытый символ {symbol} не определён"
    where: {symbol: '.*\w<.*|_Z\w+I\w+E.*'}
    cause: &template-stubs >-
      One source file launches a templated kernel that another file defines. Since CUDA 13, nvcc
      keeps such kernels private to their file, so the link fails.
    fix: &template-stubs-fix >-
      Pass -static-global-template-stub=false to nvcc. In a recipe, give the package
      `env: {NVCC_APPEND_FLAGS: -static-global-template-stub=false}`; PyTorch3D also reads NVCC_FLAGS.

  - code: cuda13-template-visibility
    says: ["undefined reference to void pulsar::Renderer::", "hidden symbol ... pulsar::Renderer::"]
    cause: *template-stubs
    fix: *template-stubs-fix

  - code: cpu-torch-installed
    says: *undefined
    where: {symbol: '(at|c10)::cuda::getCurrentCUDAStream.*'}
    with: ["+cpu", "cpuonly"]
    cause: The extension was built for CUDA and needs {symbol}, but the torch beside it is a CPU build.
    fix: &cuda-torch >-
      Install a CUDA build of torch. In a recipe, set `cuda:` to a version; for a machine with no
      GPU, `cuda: cpu` builds the extensions for the CPU as well.

  - code: cxx11-abi-flag
    says: ["undefined symbol: {symbol}"]
    where: {symbol: '(?=.*(__cxx11|abi:cxx11))(.*\b(at|c10d?|torch|caffe2)::|_ZNK?(2at|3c10|5torch)).*'}
    cause: >-
      The extension needs {symbol}, in the C++11 string ABI. The loaded torch has the older ABI (as
      PyPI's builds have up to 2.6), or else is another version than the extension was built for.
    fix: &rebuild-abi >-
      Compare torch._C._GLIBCXX_USE_CXX11_ABI with the extension's build, and rebuild it against
      this very torch: name it under `packages:` and run `envbuild make RECIPE`.
      `envbuild audit PREFIX` tells the two causes apart.

  - code: cxx11-abi-flag
    says: ["undefined symbol: {symbol}"]
    where: {symbol: '(?=.*std::(basic_)?string\b)(?=.*\b(at|c10d?|torch|caffe2)::).*'}
    cause: >-
      The extension needs {symbol}, in the string ABI from before C++11. The loaded torch has the
      C++11 ABI (as conda-forge's builds have, and PyPI's from 2.7), or else is another version
      than the extension was built for.
    fix: *rebuild-abi

  - code: torch-version-abi
    says: ["undefined symbol: {symbol}", "未定义的符号: {symbol}"]
    where: {symbol: '(.*\b(at|c10d?|torch|caffe2)::|_Z[A-Z]{1,4}(2at|3c10|4c10d|5torch|6caffe2)|_?TH[A-Z]|aoti_torch_).*'}
    cause: >-
      The extension needs {symbol}, which the loaded torch does not have: it was built against
      another torch, or torch was replaced afterwards.
    fix: &rebuild >-
      Keep one torch, import it before the extension, and rebuild the extension against it from a
      clean build folder. `envbuild make RECIPE` does so for everything under `packages:`, and
      `envbuild audit PREFIX` finds the files that do not fit.

  - code: other-python
    says: ["undefined symbol: {symbol}"]
    where: {symbol: '_?Py[A-Z_]\w+'}
    cause: The extension needs {symbol}, which this Python lacks; it was built for another Python.
    fix: Rebuild it with this interpreter, or set `python:` in the recipe to the one it was built for.

  - code: other-cuda
    says: ["undefined symbol: {symbol}"]
    where: {symbol: '(__)?cuda[A-Z]\w+'}
    cause: The library needs {symbol}, which the loaded CUDA runtime lacks.
    perhaps: it was built with another CUDA than torch's.
    fix: Rebuild it with the nvcc of torch's CUDA, as `envbuild make RECIPE` does.

  - code: libstdcxx-too-old
    says: ["undefined symbol: {symbol}", "未定义的符号: {symbol}"]
    where:
      # The first line passes over a template of someone else's that returns a std:: type.
      symbol: |-
        (?x) (?! [^(]*[^,]\ (?!std::|__gnu_cxx::)[\w:]+< )
             ([^(]*[^,(]\ )? (std|__gnu_cxx|__cxxabiv1)::.*
           | operator\ (new|delete).* | __gxx_personality_\w+ | __dynamic_cast
           | __cxa_(?!finalize|atexit|at_quick_exit|thread_atexit_impl)\w+
    cause: >-
      A binary needs {symbol} from the C++ library. The libstdc++ that was loaded is older than the
      compiler that built it, or the binary was linked without one.
    fix: >-
      Add a newer libstdcxx-ng under `conda:`, or compile with `envbuild make RECIPE`, whose
      compiler matches the environment. `envbuild doctor` shows whether LD_LIBRARY_PATH or
      LD_PRELOAD brings in another libstdc++. Link C++ code with g++, not gcc.

  - code: undefined-symbol
    says: ["undefined symbol: {symbol}"]
    severity: warning
    fallback: true
    cause: No loaded library defines {symbol}. The log does not show which one should.
    fix: "`envbuild audit PREFIX` resolves every symbol of the environment and names the misfit."

  - code: torchvision-mismatch
    says:
      - "operator torchvision::nms does not exist"
      - "Couldn't load custom C++ ops"
      - "No such operator torchvision::"
      - "Detected that PyTorch and torchvision were compiled with different CUDA"
    cause: torchvision was built for another torch version or another CUDA than the installed torch.
    fix: >-
      Install the torchvision that was released with this torch, from the same index. In a recipe,
      name torchvision without a version and envbuild pairs them.

  - code: cpu-torch-installed
    says: &not-loaded
      - "{library}: cannot open shared object file"
      - "{library}: 无法打开共享对象文件"
      - "{library}: 无法打开共享目标文件"
      - "{library}: 無法開啟共用"
      - "{library}: 동적 오브젝트 파일을 열 수 없습니다"
      - "{library}: não é possível abrir arquivo compartilhado"
      - "{library}: impossibile aprire il file oggetto condiviso"
      - "{library}: 共有オブジェクトファイルを開けません"
      - "{library}: Kann die Shared-Object-Datei nicht öffnen"
      - "{library}: Ne peut ouvrir le fichier d'objet partagé"
      - "{library}: no se puede abrir el fichero del objeto compartido"
      - "{library}: невозможно открыть разделяемый объектный файл"
      - "error while loading shared libraries: {library}"
    where: {library: 'lib(c10|torch)_cuda\.so'}
    cause: >-
      The extension was built for CUDA and needs {library}, but the torch beside it is a CPU build.
    fix: *cuda-torch

  - code: torch-version-abi
    says: *not-loaded
    where: {library: 'lib(torch_cuda_(cu|cpp)|caffe2\w*)\.so'}
    cause: >-
      The extension needs {library}, which only some older CUDA builds of torch had. It was built
      against another torch than this one.
    fix: *rebuild

  - code: torch-not-imported
    says: *not-loaded
    where: {library: 'lib(c10|torch|torch_cpu|torch_python)\.so'}
    cause: The extension needs torch's {library}, and the loader does not find it.
    perhaps: >-
      torch was not imported first: only then is that library found.
    fix: Put `import torch` before the import of the extension.

  - code: unversioned-library-missing
    says: *not-loaded
    where: {library: 'libcuda\.so'}
    with: [libcudnn_]
    cause: >-
      cuDNN up to 8.5 opens the driver as {library}, with no version. The driver works, but
      containers under WSL 2 and some container runtimes provide only libcuda.so.1.
    fix: >-
      Make a link named libcuda.so to libcuda.so.1 (under WSL 2, in /usr/lib/wsl/lib or
      /usr/lib/x86_64-linux-gnu), in a folder on LD_LIBRARY_PATH. Or use a torch built with CUDA 11.8 or later.

  - code: unversioned-library-missing
    says: *not-loaded
    where: {library: 'libnvrtc\.so'}
    with: [libcudnn_]
    cause: cuDNN opens NVRTC as {library}, with no version, and torch 2.0.0 for CUDA 11.8 has no file of that name.
    fix: Use torch 2.0.1 or later, or make a link named libnvrtc.so to the libnvrtc in torch/lib.

  - code: driver-not-visible
    says: *not-loaded
    where: {library: 'lib(cuda|nvidia-ml)\.so(\.1)?'}
    cause: "{library} is part of NVIDIA's driver, which this host lacks or this container was not given."
    fix: &check-driver >-
      Run `envbuild doctor` on the host. Start containers with `envbuild run RECIPE`, with
      `docker run --gpus all`, or with Apptainer's --nv.

  - code: missing-cuda-runtime-lib
    says: *not-loaded
    where: {library: '(.*/)?lib(cudnn\w*|nvrtc[\w-]*|nccl|nvinfer\w*)\.so[\d.]*'}
    cause: >-
      {library} is not on the loader's path. Some of NVIDIA's libraries are opened by name at first
      use, so the import can succeed and the first convolution still fail.
    fix: >-
      Install the package that holds that very file name, or add its folder in the environment to
      LD_LIBRARY_PATH. `envbuild smoke TARGET --require-gpu` runs a convolution to prove it.

  - code: missing-cuda-runtime-lib
    says: *not-loaded
    where: {library: '(.*/)?lib(cudart|cublas\w*|cusparse\w*|cusolver|curand|cufft|cufile|cupti|nvJitLink|nvToolsExt|nvjpeg|npp\w+)\.so[\d.]*'}
    cause: >-
      A binary needs {library}, which the environment does not have: it was built for another CUDA
      than torch's. A link to a different version will not load.
    fix: >-
      Remove that binary and build it for this CUDA: name it under `packages:` and run
      `envbuild make RECIPE`. `envbuild audit PREFIX` shows which file asks for the library.

  - code: missing-system-lib
    says: *not-loaded
    where: {library: '(.*/)?lib(?P<link>[\w.+-]+)\.so[\d.]*'}
    lookup: runtime-library
    cause: A binary needs {library}, a part of {title}. It is a system library, which pip cannot install.
    fix: "Add `apt: [{apt}]` to the recipe, or install that Debian or Ubuntu package."

  - code: other-python
    says: *not-loaded
    where: {library: 'libpython(?P<python>\d\.\d+)m?\.so[\d.]*'}
    cause: A binary is linked to {library}, the library of Python {python}, and the loader does not find it.
    fix: >-
      Use Python {python}. If you already do, add the environment's lib folder to LD_LIBRARY_PATH.

  - code: missing-system-lib
    says: *not-loaded
    where: {library: '(.*/)?lib[\w.+-]+\.so[\d.]*'}
    cause: A binary needs {library}, which is neither in the environment nor on this system.
    fix: >-
      Put the Debian package that holds it under `apt:` in the recipe (`apt-file search` finds its
      name), or its conda package under `conda:`.

  - code: apptainer-nv-newer-host-glibc
    says: ["version {version} not found (required by /.singularity.d/libs/"]
    where: {version: 'GLIBC(XX)?_[\d.]+'}
    cause: >-
      Apptainer's --nv put the host's own graphics libraries into the container, and they need
      {version}, which the image's older system lacks.
    fix: >-
      Put /usr/lib/x86_64-linux-gnu first in the container's LD_LIBRARY_PATH, so that the image's
      libGL loads; or set the recipe's `base:` to a system at least as new as the host.

  - code: libstdcxx-too-old
    says: &no-version
      - "version {version} not found"
      - "{version} not found (required by"
    where: {version: '(GLIBCXX|CXXABI)_[\d.]+'}
    cause: >-
      A binary needs {version}, and the libstdc++ that was loaded is older than the compiler that
      built it.
    fix: >-
      Add a newer libstdcxx-ng under `conda:`, or compile with `envbuild make RECIPE`, whose
      compiler matches the environment. If the path is the system's, the environment's own copy
      was passed over.

  - code: glibc-too-old
    says: *no-version
    where: {version: 'GLIBC_(?P<glibc>[\d.]+)'}
    cause: A binary needs glibc {glibc}, and this system's is older. A wheel's tag does not always say so.
    fix: >-
      Run in the image, which has its own glibc; or set `glibc:` in the recipe to this system's and
      lock again. `envbuild audit TARGET --glibc VERSION` lists the files that need more.

  - code: glibc-too-new-execstack
    says:
      - "cannot enable executable stack as shared object requires"
      - "无法启用共享目标需要的执行栈"
      - "実行可能スタックを有効にできません"
      - "Kann den Stack nicht ausführbar machen"
      - "ne peut activer une pile exécutable"
      - "no se puede activar la pila ejecutable"
      - "невозможно задействовать исполняемый стек"
    cause: >-
      The library asks for an executable stack, which glibc 2.41 and later refuse to a library that
      is loaded at run time.
    fix: >-
      Use a newer build of it, or run in the image (`envbuild run RECIPE`), whose glibc is older.
      `patchelf --clear-execstack FILE` repairs an installed copy.

  - code: library-cannot-be-mapped
    says: ["{library}: failed to map segment from shared object"]
    cause: The system refuses to load {library}.
    perhaps: >-
      its disk is mounted with `noexec`, as external and shared disks often are, or the process has
      reached its limit of virtual memory.
    fix: See `findmnt -T FILE` and `ulimit -v`. Move the environment and the checkout to another disk.

  - code: library-damaged
    says: ["{library}: invalid ELF header", "{library}: file too short", "{library}: wrong ELF class"]
    cause: >-
      {library} is no library for this system.
    perhaps: >-
      it was cut short, is a Git LFS pointer or a link that became a text file, or was built for
      another platform.
    fix: Delete the file and install or build it again. `envbuild audit PREFIX` checks every binary.

  - code: two-openmp-runtimes
    says: ["OMP: Error #15", "MKL_THREADING_LAYER=INTEL is incompatible with"]
    cause: Two OpenMP libraries were loaded into one process, typically one by NumPy's MKL and one by torch.
    fix: >-
      Set MKL_THREADING_LAYER=GNU (in a recipe, under `env:`), or take NumPy and torch from the same
      place.

  - code: cpu-too-old
    says: ["Illegal instruction (core dumped)", "Fatal Python error: Illegal instruction", "signal SIGILL"]
    cause: A binary ran an instruction that this processor does not accept.
    perhaps: it was compiled with -march=native on another machine, or is a wheel that needs AVX.
    fix: >-
      Find the module with `python -X faulthandler`. If you compile it, remove -march=native;
      `envbuild port DIR` shows where that flag is set.

  - code: numpy2-abi
    says:
      - "compiled using NumPy 1.x cannot be run in"
      - "_ARRAY_API not found"
      - "numpy.dtype size changed, may indicate binary incompatibility. Expected 96 from C header, got 88"
    explains: [numpy-mismatch]
    cause: A package that was built against NumPy 1, such as torch before 2.3, is installed beside NumPy 2.
    fix: &numpy1 'Install "numpy<2"; in a recipe, put that under `pip:` and run `envbuild lock RECIPE`.'

  - code: numpy-mismatch
    says:
      - "RuntimeError: Numpy is not available"
      - "numpy.core.multiarray failed to import"
      - "module compiled against API version"
    severity: warning
    cause: NumPy is missing, or is another version than a compiled package was built against.
    fix: 'With torch before 2.3, install "numpy<2". `envbuild audit PREFIX` names the package.'

  - code: numpy2-abi
    says: ["Segmentation fault", "SIGSEGV"]
    with: [open3d]
    severity: warning
    fallback: true
    cause: The process crashed, and its log mentions open3d.
    perhaps: >-
      that is an open3d before 0.19, which imports beside NumPy 2 and then crashes when it converts
      an array.
    fix: *numpy1

  - code: host-python-leaks-in
    says: ["{outer}-packages/ ... File {home}/.local/lib/python"]
    where: {outer: '(?!.*/\.local/).*', home: '.+'}
    severity: warning
    explains: [removed-python-api, other-version]
    cause: >-
      The traceback leaves the environment for {home}/.local, so a package from the home folder
      took the place of the environment's. Apptainer mounts it by default.
    fix: >-
      Set PYTHONNOUSERSITE=1 and unset PYTHONPATH (Apptainer: --cleanenv). `envbuild run RECIPE`
      and a bundle's `activate` do both.
