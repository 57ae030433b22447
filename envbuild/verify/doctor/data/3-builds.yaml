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

  - code: in-place-folder-missing
    says: ["could not create {file}: No such file or directory"]
    where: {file: '(?P<folder>.+)/[^/]+\.(so|pyd)'}
    cause: >-
      An editable or in-place build copies the compiled module into the folder {folder} of the
      sources, and there is no such folder.
    fix: >-
      Create it beside setup.py with `mkdir -p {folder}`, or install without `-e`, `develop` or
      `--inplace`.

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
      - "{nvcc} binary could not be located"
      - "{nvcc} was not found"
      - "{nvcc} is not found"
      - "{nvcc} not found"
      - "{nvcc} is not available"
      - "{nvcc} executable not found"
      - "not find {nvcc}"
      - "not find the {nvcc}"
      - "Failed to find {nvcc}"
      - "Unable to find {nvcc}"
      - "unable to execute {nvcc}"
      - "Permission denied: {nvcc}"
      - "CUDA_HOME is not set"
      - "CUDA_HOME does not exist"
      - "No CUDA toolkit found"
      - "No CMAKE_CUDA_COMPILER could be found"
      - "CUDA_TOOLKIT_ROOT_DIR not found"
      - "Specify CUDA_TOOLKIT_ROOT_DIR"
      - "Could NOT find CUDA (missing"
      - "/bin/nvcc, -V] ... NoneType and str"
    where: {nvcc: '(?i)(.*/)?nvcc'}
    cause: >-
      The build finds no nvcc. torch's packages do not include one, CUDA_HOME must be a single
      folder, and a CPU build of torch ignores it.
    fix: Name the package under `packages:` in a recipe with `cuda:`; `envbuild make RECIPE` brings nvcc.

  - code: no-compiler
    says:
      - "command {compiler} failed: No such file"
      - "unable to execute {compiler}: No such file"
      - "No such file or directory: {compiler}"
      - "{compiler}: not found"
      - "{compiler}: command not found"
      - "{compiler}: No such file or directory"
      - "[which, {compiler}] returned non-zero"
      - "error trying to exec cc1plus"
      - "cannot execute cc1plus"
      - "No working C++ compiler"
      - "Failed to find C compiler"
      - "No CMAKE_CXX_COMPILER could be found"
    where: {compiler: '(.*[/-])?(gcc|g\+\+|c\+\+|cc)(-\d+)?'}
    cause: The C or C++ compiler that the code calls is not installed, or CC or CXX names a missing one.
    fix: >-
      Install gcc and g++ of one version (build-essential on Debian). `envbuild make RECIPE` brings
      its own compilers for everything under `packages:`.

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
      header: '(cuda|cuda_(runtime|runtime_api|fp\d+|bf16|profiler_api)|cu(sparse|blas|solver|rand|fft|dnn)\w*|(thrust|cub|crt|nvtx3)/[\w/]+|nv(rtc|ToolsExt)|cooperative_groups)'
      reason: '(?!In$|At$|note|warning)\D.*'
    cause: >-
      The compiler does not find CUDA's {header} header. torch's own headers need those of cuBLAS,
      cuSPARSE and cuSOLVER, and runtime packages leave them out.
    fix: >-
      Install the toolkit's -dev packages and add their include folder to CPATH (with conda,
      targets/x86_64-linux/include). `envbuild make RECIPE` compiles with a full set.

  - code: python-too-new
    says:
      - "module pkgutil has no attribute ImpImporter"
      - "No module named distutils"
      - "fatal error: longintrepr.h"
      - "PyThreadState ... has no member named exc_type"
      - "has no member named tp_print"
    cause: The package is older than this Python, which has removed a part that the package needs.
    fix: Set `python:` to a version of the package's own time, or allow a newer release. Generate Cython's C files again.

  - code: missing-python-headers
    says: *no-header
    where: {header: Python, reason: '\D.*'}
    cause: Python's C headers are not installed.
    fix: Install the system's python3-dev, or use `envbuild make RECIPE`, whose Python has them.

  - code: missing-cuda-headers
    says: &header-not-found
      - "fatal error: {header}: {reason}"
      - "fatal error: {header} file not found"
      - "致命错误: {header}: {reason}"
      - "schwerwiegender Fehler: {header}: {reason}"
      - "erreur fatale: {header}: {reason}"
      - "error fatal: {header}: {reason}"
      - "фатальная ошибка: {header}: {reason}"
      - "cannot open source file {header}"
      - "Cannot open include file: {header}: {reason}"
    where: {header: 'nv/target|cuda/[\w/]+'}
    cause: The compiler does not find {header}, a header of CUDA's C++ library (CCCL).
    fix: >-
      Install the cuda-cccl package of the same version as nvcc. `envbuild make RECIPE` compiles
      with a full set.

  - code: missing-header
    says: *header-not-found
    lookup: library
    cause: The compiler does not find {header}, a header of {title}.
    fix: >-
      If the repository carries {title} as a submodule, run `git submodule update --init --recursive`.
      Otherwise give the package `headers: [{conda}]` in the recipe, or install Debian's {dev}.

  - code: missing-header
    says: *header-not-found
    where: {header: '(?P<package>numpy|pybind11)/.+'}
    cause: The compiler does not find {header}, a header that comes with the Python package {package}.
    fix: >-
      Install {package} before the build (`build_requires: [{package}]` in a recipe), and add
      {package}.get_include() to the extension's include_dirs.

  - code: missing-header
    says: *header-not-found
    where: {header: '(torch|ATen|c10)/.+'}
    cause: The compiler does not find torch's {header}.
    perhaps: >-
      the code was written for another version of torch, or is compiled without torch's extension
      builder.
    fix: Try `envbuild port DIR`, and otherwise set `torch:` to the version that the authors name.

  - code: gcc-too-old
    says: *header-not-found
    where: {header: 'filesystem|optional|variant|string_view|charconv|span|concepts'}
    cause: The host's gcc is too old to have the standard header <{header}>.
    fix: Point CC and CXX at a newer gcc, or use `envbuild make RECIPE`, which brings its own.

  - code: missing-header
    says: *header-not-found
    where: {header: '[\w./+-]+\.(h|hh|hpp|hxx|cuh|inl)|[\w.-]+(/[\w.-]+)+(?<!\.[cod])(?<!\.cu)(?<!\.cpp)'}
    cause: The compiler does not find {header}.
    perhaps: >-
      it belongs to a library that is not installed or to an empty git submodule, or setup.py names
      its folder by a relative path, which ninja does not follow.
    fix: >-
      Run `git submodule update --init --recursive`. If the file is in the repository,
      `envbuild make RECIPE` resolves relative paths. If not, name its library's conda-forge package
      under the package's `headers:`.

  - code: missing-include
    says: &undeclared
      - "namespace {namespace} has no member {name}"
      - "{name} is not a member of {namespace}"
      - "{name} in namespace {namespace} does not name a"
      - "no member named {name} in namespace {namespace}"
      - "no type named {name} in namespace {namespace}"
      - "identifier {name} is undefined"
      - "{name} was not declared in this scope"
      - "{name} has not been declared"
      - "{name} does not name a type"
      - "unknown type name {name}"
      - "use of undeclared identifier {name}"
      - "{name} 在此作用域中尚未声明"
      - "{name} 不是一个类型名"
    lookup: ported-include
    cause: &not-included >-
      The code uses {name} without including <{header}>. Older compilers and older CUDA versions
      brought that header in through others.
    fix: >-
      Add `#include <{header}>` to the file. `envbuild port DIR --write` does that, and so does
      `port: true` on the package.

  - code: missing-include
    says: *undeclared
    lookup: include
    cause: *not-included
    fix: Add `#include <{header}>` to the file. In a recipe, `patches:` can do that to a copy.

  - code: numpy2-c-api
    says:
      - "cannot convert PyObject* ... to const PyArrayObject*"
      - "has no member named subarray"
      - "has no member named elsize"
      - "NPY_IN_ARRAY was not declared"
    cause: The extension uses parts of NumPy's C interface that NumPy 2 changed.
    fix: Put "numpy<2" under `pip:`. `envbuild port DIR --write` mends the common cases.

  - code: linker-lacks-driver-stub
    says: &not-linked ["cannot find -l{link}", "unable to find library -l{link}", "找不到 -l{link}"]
    where: {link: 'cuda|nvidia-ml'}
    cause: >-
      The link needs the driver's lib{link}.so, which containers, login nodes and conda's linker do
      not see.
    fix: >-
      For the build, put the toolkit's lib64/stubs folder (lib/stubs with conda) on LIBRARY_PATH, and
      never on LD_LIBRARY_PATH. `envbuild make RECIPE` links against these stubs.

  - code: missing-link-library
    says: *not-linked
    where: {link: 'cu(dart|devrt|dadevrt|blas|sparse|solver|rand|fft|dnn)\w*|nv(rtc|ToolsExt)'}
    cause: >-
      The linker does not find CUDA's lib{link}.so. The toolkit's -dev package is missing, or the
      build looks in lib64 while conda installs into lib.
    fix: Put the folder that has the file on LIBRARY_PATH. `envbuild make RECIPE` compiles with a full set.

  - code: missing-link-library
    says: *not-linked
    lookup: library
    cause: The linker does not find lib{link}.so, a library of {title}.
    fix: &give-headers "Give the package `headers: [{conda}]` in the recipe, or install Debian's {dev}."

  - code: missing-link-library
    says: *not-linked
    where: {link: '[\w.+-]+'}
    cause: The linker does not find lib{link}.so. A package for running programs often lacks that name.
    fix: >-
      Install the library's -dev package, or name its conda-forge package under the package's
      `headers:` in the recipe.

  - code: missing-cmake-package
    says: &no-cmake-package
      - "Could not find a package configuration file provided by {cmake}"
      - "(message): Could NOT find {cmake}"
    with: [CMake Error]
    lookup: library
    cause: CMake does not find {title}.
    fix: *give-headers

  - code: missing-cmake-package
    says: *no-cmake-package
    with: [CMake Error]
    cause: CMake does not find the package {cmake}.
    fix: Install {cmake} with its development files, and put its folder on CMAKE_PREFIX_PATH.

  - code: cmake-too-new
    says: ["Compatibility with CMake < 3.5 has been removed"]
    cause: CMake 4 refuses a project that asks for a version before 3.5.
    fix: 'Set CMAKE_POLICY_VERSION_MINIMUM=3.5 (in a recipe, under the package''s `env:`), or use "cmake<4".'

  - code: windows-line-ends
    says: ['\r: command not found', "^M: bad interpreter", 'bash\r: No such file', 'python\r: No such file']
    explains: [empty-submodule, missing-program]
    cause: The script has Windows line ends, so the shell takes the carriage return for part of each line.
    fix: Clone the repository again on Linux, or run `dos2unix` on the script.

  - code: empty-submodule
    says:
      - "Directory {path} is not installable"
      - "{path} does not appear to be a Python project"
      - "The source directory {path} does not contain a CMakeLists.txt"
      - "{path}, needed by ... missing and no known rule to make it"
    cause: The build needs {path}, which is missing or empty.
    perhaps: it is a git submodule, which a plain clone or a ZIP file leaves out.
    fix: Run `git submodule update --init --recursive` in a clone. If there is no submodule, check the path.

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

  - code: requirements-conflict
    says: ["ResolutionImpossible", "No solution found when resolving", "UnsatisfiableError", "Could not solve for environment specs"]
    cause: No set of versions meets all the requirements. The lines around this one name those that clash.
    fix: >-
      Loosen one of those pins. `envbuild init DIR` reads the repository's lists into a recipe, in
      which locking can loosen them.

  - code: conda-package-not-found
    says: ["ResolvePackageNotFound", "PackagesNotFoundError"]
    cause: >-
      conda's channels lack a listed package. An exported environment pins builds of its author's
      system and day, and some packages are only on pip's index.
    fix: Remove the build strings from the list, or let `envbuild init DIR` turn the list into a recipe.

  - code: wheel-for-another-python
    says: ["{wheel} is not a supported wheel on this platform"]
    cause: "{wheel} was built for another Python version or another system, as the end of its name shows."
    fix: Set `python:` to the version in that name (cp310 is 3.10), or build the package from its source.

  - code: wrong-python
    says: ["requires a different Python", "Cannot install on Python version"]
    cause: The package does not support this version of Python.
    fix: Set `python:` in the recipe to a version that the message allows, or choose another release.

  - code: dead-package-name
    says: ["The sklearn PyPI package is deprecated"]
    cause: The package named sklearn only refuses to install. The library is called scikit-learn.
    fix: Write scikit-learn in its place. `envbuild init DIR` does that for a repository's requirements.

  - code: missing-program
    says: ["{program}: command not found", "{program}: not found", "No such file or directory: {program}",
      "Bad {program} executable"]
    where: {program: 'cmake|make|git|colmap|ffmpeg|blender|wget|curl|unzip|swig|pkg-config|xvfb-run'}
    cause: The code runs the program {program}, which is not installed or not on PATH.
    fix: Add the package that has {program} to the recipe, under `conda:` or `apt:`.
