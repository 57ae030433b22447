# A package does not download, resolve or compile.
format: 1
signatures:
  - code: compile-out-of-memory
    says:
      - "Killed signal terminated program"
      - "internal compiler error: Killed"
      - "已杀死 signal terminated program"
      - "已杀死 (program cc1plus)"
      - "Signal Getötet hat Programm"
      - "signal Processus arrêté a terminé le programme"
      - "(killed) terminó el programa"
      - "Убито signal terminated program"
      - "強制終了 signal terminated program"
      - "cc1plus: out of memory allocating"
      - "virtual memory exhausted"
      - "died due to signal 9"
      - "ld terminated with signal 9"
      - "LLVM ERROR: out of memory"
      - "Catastrophic error: out of memory"
      - ".o ... Killed ... ninja: build stopped"
    cause: The compilers ran out of memory. A file that includes torch's headers can take 3 GB.
    fix: 'Set MAX_JOBS=1 (in a recipe, `env: {MAX_JOBS: "1"}` on the package), or add memory or swap.'

  - code: disk-full
    says:
      - "No space left on device"
      - "Disk quota exceeded"
      - "[Errno 28]"
      - "设备上没有空间"
      - "Auf dem Gerät ist kein Speicherplatz"
      - "Aucun espace disponible sur le périphérique"
    unless: ["</torch_", "/dev/shm"]
    cause: A disk is full, or its quota is used up.
    fix: >-
      `envbuild cache prune` frees space, and ENVBUILD_CACHE and TMPDIR move the large files
      elsewhere. `envbuild doctor` shows what is free.

  - code: empty-arch-list
    says: ["in _get_cuda_arch_flags ... IndexError", "arch_list[-1] += +PTX ... IndexError"]
    cause: >-
      The build sees no GPU and TORCH_CUDA_ARCH_LIST is not set, so torch has no architecture to
      compile for.
    fix: Set TORCH_CUDA_ARCH_LIST, as in "8.6+PTX". `envbuild make RECIPE` derives it from `gpus:`.

  - code: hard-coded-old-arch
    says: &refused-arch
      - "Unsupported gpu architecture {arch}"
      - "Value {arch} is not defined for option gpu-"
    where: {arch: '(compute|sm)_([1-6]\d|7[02])'}
    cause: >-
      The build asks for {arch}, which this nvcc has dropped. As a rule, setup.py or a Makefile has
      its own list of architectures, which overrides yours.
    fix: >-
      `envbuild port DIR --write` removes such lists; `port: true` on the package does it during
      `make`. If you do have that GPU, lower `cuda:`.

  - code: nvcc-too-old-for-gpu
    says: *refused-arch
    where: {arch: '(compute|sm)_(75|[89]\d|1\d\d)[af]?'}
    cause: This nvcc is older than {arch}, the architecture that the build asks for.
    fix: >-
      Raise `cuda:` (sm_86 needs 11.1, sm_89 and sm_90 need 11.8, sm_100 and sm_120 need 12.8), or
      build for an earlier architecture of the same major version. `envbuild check RECIPE --gpu NAME`
      gives the nearest set that works.

  - code: torch-too-old-for-arch
    says: ["Unknown CUDA arch ({arch}) or GPU not supported"]
    cause: This torch's extension builder does not know the architecture {arch}.
    fix: >-
      Name the GPU under `gpus:`, and `envbuild make RECIPE` picks an architecture that torch
      accepts and the GPU runs; `envbuild check RECIPE` says when only a newer torch will do.

  - code: nvcc-torch-mismatch
    says:
      - "The detected CUDA version ({nvcc}) mismatches the version that was used to compile PyTorch ({torch})"
    cause: >-
      The build found the nvcc of CUDA {nvcc}, and torch was built with CUDA {torch}. It is torch,
      not the package, that decides the version.
    fix: >-
      Install the CUDA {torch} toolkit and point CUDA_HOME at it, or use `envbuild make RECIPE`,
      which brings the matching nvcc.

  - code: nvcc-torch-mismatch
    says:
      - "mismatches the version that was used to compile"
      - "Cuda extensions are being compiled with a version of Cuda that does not match"
      - "nvcc fatal: Value c++{standard} is not defined for option std"
    cause: The nvcc that the build found belongs to another CUDA than torch's.
    fix: Point CUDA_HOME at torch's CUDA, or use `envbuild make RECIPE`, which brings the matching nvcc.

  - code: no-nvcc
    says:
      - "CUDA_HOME environment variable is not set"
      - "No such file or directory: {nvcc}"
      - "{nvcc}: not found"
      - "{nvcc}: command not found"
      - "{nvcc}: No such file or directory"
      - "command {nvcc} failed: No such file"
      - "{nvcc}: 没有那个文件或目录"
      - "{nvcc}: 未找到命令"
      - "nvcc binary could not be located"
    where: {nvcc: '(.*/)?nvcc'}
    cause: >-
      The build finds no nvcc. torch's packages do not include one, CUDA_HOME must be a single
      folder, and a CPU build of torch ignores it.
    fix: Name the package under `packages:` in a recipe with `cuda:`; `envbuild make RECIPE` brings nvcc.

  - code: gcc-too-new
    says:
      - "unsupported GNU version! gcc versions later than {newest} are not supported"
      - "unsupported GNU version! gcc {newest} and up are not supported"
    explains: [nvcc-gcc12-pybind11-bug]
    cause: The host's gcc is too new for this nvcc, which draws the line at version {newest}.
    fix: &older-gcc >-
      Point CC and CXX at an older gcc, or use `envbuild make RECIPE`, which brings one that this
      nvcc accepts. -allow-unsupported-compiler only moves the failure.

  - code: gcc-too-new
    says:
      - "unsupported GNU version"
      - "is greater than the maximum required version by CUDA"
      - "std_function.h ... parameter packs not expanded"
      - "identifier _Float32 is undefined"
    cause: The host's gcc is newer than this nvcc can work with.
    fix: *older-gcc

  - code: gcc-too-old
    says: ["trying to build PyTorch with a too old version of GCC", "unrecognized command line option -std=c++1"]
    cause: The host's gcc is too old for torch's headers.
    fix: Point CC and CXX at gcc 9 or later, or use `envbuild make RECIPE`, which brings its own.

  - code: nvcc-gcc12-pybind11-bug
    says:
      - "cast.h:{place}: error: expected template-name before <"
      - "cast.h:45:120:"
      - "cast.h:42:120:"
    cause: With gcc 12, nvcc before 12.4 misreads a line of pybind11's cast.h, of which torch has a copy.
    fix: >-
      Point CC and CXX at gcc 11, or keep pybind11 and torch/extension.h out of .cu files.
      pybind11 2.12 has the repair.

  - code: cub-thrust-mismatch
    says: ["The version of CUB in your include path is not compatible with this release of Thrust"]
    cause: A separately downloaded CUB hides the toolkit's own and does not match its Thrust.
    fix: Unset CUB_HOME and remove that copy, conda's nvidiacub included. CUDA has had its own since 11.0.

  # gcc translates "fatal error" and "No such file", so these go by the header between its colons.
  - code: removed-torch-cpp-api
    says: &no-header
      - "{header}.h: {reason}"
      - "{header}.cuh: {reason}"
      - "{header}.h file not {reason}"
      - "cannot open source file {header}.{reason}"
    where: {header: 'THC?/TH\w*', reason: '\D.*'}
    cause: The code includes {header}, one of the TH and THC headers that torch removed in 1.11.
    fix: &port >-
      `envbuild port DIR --write` rewrites the code for today's torch; `port: true` on the package
      does it to a copy during `make`.

  - code: removed-torch-cpp-api
    says:
      - "{name} was not declared in this scope"
      - "identifier {name} is undefined"
      - "{name} does not name a type"
      - "use of undeclared identifier {name}"
      - "{name} 在此作用域中尚未声明"
      - "{name} wurde in diesem Gültigkeitsbereich nicht"
      - "{name} n'a pas été déclaré dans cette portée"
      - "{name} no se declaró en este ámbito"
      - "нет декларации {name} в этой области видимости"
      - "{name} 不是一个类型名"
      - "{name}: identifier not found"
    where: {name: 'THC[A-Zu]\w+|TH(ArgCheck|Error|(Float|Double)Blas\w+)|AT_CHECK|CHECK_(EQ|NE|[LG][TE])'}
    cause: The code uses {name}, which this torch no longer has.
    fix: *port

  - code: removed-torch-cpp-api
    says:
      - "convert const at::DeprecatedTypeProperties to c10::ScalarType"
      - "conversion function from const at::DeprecatedTypeProperties to c10::ScalarType"
    cause: The code passes tensor.type() to an AT_DISPATCH macro, which takes only scalar_type() from torch 2.6.
    fix: *port

  - code: removed-torch-python-api
    says:
      - "No module named torch._six"
      - "from torch._six (/"
      - "module torch._six has no attribute"
      - "module torch has no attribute _six"
    cause: The code uses torch._six, which torch emptied step by step and removed in 2.0.
    fix: *port

  - code: removed-torch-python-api
    says: ["torch.utils.ffi is deprecated", "No module named torch.utils.ffi"]
    cause: The extension is C written against torch.utils.ffi, which torch 1.0 removed.
    fix: No mechanical port exists. Look for a fork that uses torch.utils.cpp_extension, or rewrite it.

  - code: fixed-cxx-standard
    says:
      - "C++{standard} or later compatible compiler is required to use"
      - "You need C++{standard} to compile PyTorch"
    where: {standard: '\d\d'}
    cause: This torch's headers need C++{standard}, and the package fixes an older standard with -std.
    fix: *port

  - code: missing-cuda-headers
    says: *no-header
    where:
      header: '(cuda|cuda_(runtime|runtime_api|fp16|bf16)|cu(sparse|blas|solver|rand|fft|dnn)\w*|(thrust|cub|crt)/[\w/]+)'
      reason: '(?!In$|At$|note|warning)\D.*'
    cause: >-
      The compiler does not find CUDA's {header} header. torch's own headers need those of cuBLAS,
      cuSPARSE and cuSOLVER, and runtime packages leave them out.
    fix: >-
      Install the toolkit's -dev packages and add their include folder to CPATH (with conda,
      targets/x86_64-linux/include). `envbuild make RECIPE` compiles with a full set.

  - code: missing-python-headers
    says: *no-header
    where: {header: Python, reason: '\D.*'}
    cause: Python's C headers are not installed.
    fix: Install the system's python3-dev, or use `envbuild make RECIPE`, whose Python has them.

  - code: jit-needs-ninja
    says: ["Ninja is required to load C++ extensions", "No such file or directory: ninja"]
    cause: A package compiles C++ when it is imported, and finds no ninja on PATH.
    fix: >-
      Name the package under `packages:`, and `envbuild make RECIPE` compiles it ahead of time. By
      hand, install ninja, a compiler and nvcc, and activate the environment.

  - code: jit-build-missing
    says:
      - "in _import_module_from_library ... ImportError: No module named"
      - "raise ImportError(_ERR_MSG.format(name), name=name) ImportError: No module named"
      - "{module}.so: cannot open shared object file"
    where: {module: '.*/(torch_extensions|_ext)/.*'}
    with: [cpp_extension, torch_extensions, /_ext/]
    severity: warning
    fallback: true
    cause: >-
      A package compiles when it is imported, and that compile left no library: it failed earlier
      in this process, or in another one.
    fix: >-
      Delete its build folder and import it alone in a new process to see the compiler's error; or
      name it under `packages:`, and `envbuild make RECIPE` compiles it ahead of time.

  - code: setuptools-too-new
    says: ["cannot import name packaging from pkg_resources", "No module named pkg_resources"]
    cause: >-
      Older code, torch's extension builder among it, needs pkg_resources, which recent setuptools
      first trimmed and then removed.
    fix: 'Install "setuptools<70"; in a recipe, put that under `pip:`.'

  - code: setuptools-too-new
    says: ["module distutils has no attribute version"]
    cause: torch before 1.11 uses distutils in a way that setuptools 59.6 broke.
    fix: 'Install "setuptools<59.6"; in a recipe, put that under `pip:`.'

  - code: build-isolation-hides-torch
    says: ["No module named {module}"]
    where: {module: torch}
    with:
      - pip-build-env
      - build_meta
      - get_requires_for_build
      - Getting requirements to build
      - build backend
      - setup.py
      - egg_info
    cause: >-
      The package's setup.py imports torch, but it runs before torch is installed or in an isolated
      build environment that has none.
    fix: >-
      Install torch first, then the package with --no-build-isolation. In a recipe, name it under
      `packages:` rather than `pip:`.

  - code: upstream-file-gone
    says:
      - "HTTP error 404 while getting {url}"
      - "404 Client Error: Not Found for url: {url}"
      - "(404 Not Found) for url ({url})"
      - "repository {url} not found"
      - "Failed to fetch {url} 404"
    where: {url: '.*KNN_CUDA.*'}
    explains: &not-found [package-not-on-index]
    cause: The KNN_CUDA release that many READMEs link to has been deleted.
    fix: >-
      Put `knn_cuda: "0.2"` under `packages:`; envbuild ships a compatible one. `envbuild init DIR`
      writes that recipe.

  - code: upstream-file-gone
    says:
      - "HTTP error 404 while getting {url}"
      - "404 Client Error: Not Found for url: {url}"
      - "(404 Not Found) for url ({url})"
      - "fatal: repository {url} not found"
      - "Failed to fetch {url} 404"
    where: {url: 'https?://.+'}
    explains: *not-found
    cause: "{url} no longer exists, or is private."
    fix: >-
      Find another copy and give it to `envbuild make RECIPE --source PKG=PATH`. If the address is in
      a lock, `envbuild lock RECIPE` pins files that exist.

  - code: index-unreachable
    says:
      - "after connection broken by"
      - "Could not fetch URL"
      - "Could not resolve host"
      - "Failed to connect to ... port"
      - "CondaHTTPError: HTTP 000"
    with: ["No matching distribution", "fatal: unable to access", "CondaHTTPError", "Could not install packages"]
    explains: [package-not-on-index, offline-set-incomplete]
    cause: The installer could not reach its server, so it found no versions or files at all.
    fix: >-
      Set the mirror, proxy or certificates in pip's and conda's settings, which envbuild follows.
      For a machine with no network, carry over `envbuild bundle RECIPE`.

  - code: offline-set-incomplete
    says: ["satisfies the requirement {requirement} (from {parent}) (from versions: none)"]
    explains: *not-found
    cause: >-
      pip was given {parent} but finds no file at all for {requirement}, which it needs. With
      --no-index, every dependency must be in the folder.
    fix: &whole-set >-
      Add the missing file, or carry a whole set: `envbuild bundle RECIPE` holds every dependency,
      and `--wheels-only` gives a plain wheelhouse.

  - code: offline-set-incomplete
    says: &no-distribution
      - "Could not find a version that satisfies the requirement {requirement}"
      - "No matching distribution found for {requirement}"
    with: ["--no-index", "Ignoring indexes"]
    explains: *not-found
    cause: With --no-index, pip finds no file for {requirement} that fits this Python and system.
    fix: *whole-set

  - code: package-not-on-index
    says: *no-distribution
    where: {requirement: '(pytorch3d|knn.cuda|pointnet2.ops)\b.*'}
    cause: The index has no {requirement} for Linux; its makers publish it as source only.
    fix: >-
      Move it from `pip:` to `packages:`, where envbuild knows how to build it. `envbuild init DIR`
      does that for a repository's requirements.

  - code: package-not-on-index
    says: *no-distribution
    where: {requirement: '\w+==[\d.]+\+(cu\d+|cpu)'}
    cause: "{requirement} is a build of PyTorch's own index, or does not exist for this Python."
    fix: Give `torch:` and `cuda:` in a recipe, and `envbuild check RECIPE` finds a source that has them.

  - code: package-not-on-index
    says: *no-distribution
    cause: >-
      The index has no {requirement} for this Python and system, or pip was told to look only in a
      folder that lacks it.
    fix: >-
      Check the name and the version, and that `python:` is one the package supports. One that
      exists only as source goes under `packages:` with `git:` or `path:`.
