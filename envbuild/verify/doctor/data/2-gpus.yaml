# The code loads, but does not reach the GPU or stops while it runs.
format: 1
signatures:
  - code: torch-lacks-gpu-arch
    says:
      - "with CUDA capability {sm} is not compatible with the current PyTorch installation"
    explains: &no-kernel [extension-lacks-gpu-arch, no-kernel-image, nvrtc-too-old-for-gpu]
    cause: >-
      This build of torch has no code for the GPU, which is {sm}. torch.cuda.is_available() is
      true all the same.
    fix: &pick-torch >-
      Name the GPU under `gpus:`; `envbuild check RECIPE` then gives the nearest torch and CUDA
      that serve it. The RTX 50 series (sm_120) needs a CUDA 12.8 or later build of torch 2.7 or later.

  - code: torch-lacks-gpu-arch
    says:
      - "PyTorch no longer supports this GPU because it is too old"
      - "Minimum and Maximum cuda capability supported by this version of PyTorch"
      - "The current PyTorch install supports CUDA capabilities"
      - "compute capabilities (CCs) this version of PyTorch was built for"
    explains: *no-kernel
    cause: This build of torch has no code for the GPU's architecture.
    fix: *pick-torch

  - code: extension-lacks-gpu-arch
    says:
      - "kernel failed: no kernel image is available"
      - "kernel failed: invalid device function"
      - "Error in {function}: no kernel image is available"
      - "Error in {function}: invalid device function"
      - "no kernel image is available for execution on the device ... .cu:"
      - "no kernel image is available for execution on the device ... /pytorch3d/"
      - "cuda execution failed with error 98"
      - "cuda execution failed with error 209"
      - "_C.{function}( ... no kernel image is available"
      - "_ext.{function}( ... no kernel image is available"
    unless: ["/aten/src/"]
    explains: [no-kernel-image]
    cause: >-
      A compiled extension has no code for this GPU. Extensions are built only for the GPUs that
      the build saw or was told of.
    fix: >-
      List every GPU that will run it under `gpus:` and run `envbuild make RECIPE`; by hand, set
      TORCH_CUDA_ARCH_LIST and rebuild from a clean folder. `envbuild audit PREFIX --gpu NAME`
      names the file.

  - code: no-kernel-image
    says:
      - "no kernel image is available for execution"
      - "invalid device function"
      - "CUDA_ERROR_NO_BINARY_FOR_GPU"
    errors: [cudaErrorNoKernelImageForDevice, cudaErrorInvalidDeviceFunction]
    cause: torch or one of its extensions has no code for this GPU. The log does not show which.
    fix: >-
      `envbuild audit PREFIX --gpu NAME` names the package. Add the GPU to `gpus:` in the recipe and
      run `envbuild make RECIPE`.

  - code: ptx-newer-than-driver
    says:
      - "PTX was compiled with an unsupported toolchain"
      - "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"
    errors: [cudaErrorUnsupportedPtxVersion]
    cause: >-
      A binary has only PTX for this GPU, and the driver cannot compile it because it is older than
      the nvcc that wrote it.
    fix: >-
      Add the GPU to `gpus:` so that machine code is built, or update the driver.
      `envbuild audit PREFIX --gpu NAME --driver VERSION` names the file.

  - code: nvrtc-too-old-for-gpu
    says: ["invalid value for --gpu-architecture"]
    cause: >-
      torch compiles some kernels while it runs, and the NVRTC of its CUDA is older than this GPU.
      Kernels that were built ahead still work.
    fix: >-
      Raise `cuda:` and `torch:` (an RTX 40 series GPU or an H100 needs CUDA 11.8).
      `envbuild check RECIPE --gpu NAME` warns of this beforehand.

  - code: built-without-gpu-support
    says:
      - "Not compiled with GPU support"
      - "Not compiled with CUDA support"
      - "is not compiled with GPU"
      - "implementation for device cuda ... not found"
      - "Could not run torchvision::{operator} with arguments from the CUDA backend"
    cause: >-
      The extension was built without its CUDA kernels. Many setup.py files leave them out in
      silence when the build sees no GPU or no nvcc.
    fix: >-
      Rebuild with nvcc present and FORCE_CUDA=1. `envbuild make RECIPE` does, and fails if a CUDA
      package comes out CPU-only; `port: true` mends a setup.py that looks for a GPU.

  - code: cuda-checkpoint-on-cpu
    says: ["Attempting to deserialize object on a CUDA device but torch.cuda.is_available"]
    explains: [gpu-hidden-by-code]
    cause: The checkpoint holds tensors that were saved on a GPU, and this process has none.
    fix: Pass map_location to torch.load. `envbuild scan DIR --fix` adds it everywhere.

  - code: cuda-checkpoint-on-cpu
    says: ["Attempting to deserialize object on CUDA device {index} but torch.cuda.device_count"]
    cause: The checkpoint was saved on GPU {index}, which this machine does not have.
    fix: Pass map_location="cpu" to torch.load, then move the model to the device.

  - code: cpu-torch-installed
    says:
      - "Torch not compiled with CUDA enabled"
      - "module torch._C has no attribute _cuda_"
      - "PyTorch is not linked with support for cuda devices"
      - "Cannot initialize CUDA without ATen_cuda library"
    explains: [gpu-hidden-by-code]
    cause: The code asks for a GPU, and the installed torch is a CPU build.
    fix: >-
      With a GPU, set `cuda:` in the recipe to a version. Without one, `envbuild scan DIR --fix`
      makes the code run on either device.

  - code: driver-too-old
    says: ["driver on your system is too old (found version {number})"]
    where: {number: '(?P<major>\d{1,2})0(?P<minor>\d)0'}
    explains: &no-gpu [gpu-hidden-by-code, cuda-checkpoint-on-cpu, driver-not-visible]
    cause: >-
      The driver supports CUDA up to {major}.{minor} (that is what {number} means), and torch was
      built for a newer one.
    fix: &older-cuda >-
      Update the driver, or lower `cuda:` in the recipe. `envbuild check RECIPE --driver VERSION`
      says whether a driver is enough.

  - code: driver-too-old
    says:
      - "driver on your system is too old"
      - "driver version is insufficient for CUDA runtime version"
      - "unsatisfied condition: cuda>="
    errors: [cudaErrorInsufficientDriver, cudaErrorCallRequiresNewerDriver]
    explains: *no-gpu
    cause: The NVIDIA driver is older than this CUDA needs, or is absent.
    fix: *older-cuda

  - code: driver-mismatch
    says:
      - "Driver/library version mismatch"
      - "system has unsupported display driver / cuda driver combination"
      - "forward compatibility was attempted on non supported HW"
    errors: [cudaErrorSystemDriverMismatch, cudaErrorCompatNotSupportedOnDevice]
    explains: *no-gpu
    cause: >-
      The driver's libraries and its kernel module are different versions: the driver was updated
      since the last boot, or a CUDA `compat` folder hides the host's library.
    fix: Reboot the host, and take any `compat` folder off LD_LIBRARY_PATH. `envbuild doctor` checks both.

  - code: no-container-toolkit
    says:
      - "could not select device driver ... with capabilities"
      - "unknown or invalid runtime name: nvidia"
      - "Unknown runtime specified nvidia"
      - "unresolvable CDI devices nvidia.com/gpu"
      - "failed to discover GPU vendor from CDI"
    cause: >-
      Docker cannot hand out a GPU: NVIDIA's container toolkit is not installed or not configured,
      or Docker came from snap and cannot reach it.
    fix: >-
      Install nvidia-container-toolkit, run `sudo nvidia-ctk runtime configure --runtime=docker`
      and restart Docker. `envbuild doctor` checks the result.

  - code: driver-not-visible
    says:
      - "Found no NVIDIA driver on your system"
      - "couldn't communicate with the NVIDIA driver"
      - "nvml error: driver not loaded"
    explains: [gpu-hidden-by-code, cuda-checkpoint-on-cpu]
    cause: The code asks for a GPU, and no NVIDIA driver is loaded or was given to this container.
    fix: >-
      Run `envbuild doctor` on the host, and start containers with `envbuild run RECIPE` or
      `--gpus all`. With no GPU, `envbuild scan DIR --fix` makes the code run on the CPU.

  - code: gpu-hidden-by-code
    says:
      - "AssertionError: torch.cuda.is_available() is False"
      - "No CUDA GPUs are available"
      - "no CUDA-capable device is detected"
      - "invalid device ordinal"
      - "AssertionError: Invalid device id"
    errors: [cudaErrorNoDevice, cudaErrorInvalidDevice]
    cause: The process does not see the GPU that it asks for.
    perhaps: >-
      the job was given no GPU, or the code sets CUDA_VISIBLE_DEVICES or a device index for its
      author's machine.
    fix: >-
      `envbuild scan DIR` finds a fixed CUDA_VISIBLE_DEVICES; delete it. If there is none, check the
      host with `envbuild doctor`.

  - code: absurd-allocation
    says: &absurd
      - "Tried to allocate {size} GiB"
      - "Tried to allocate more than {size} memory"
    where: &absurd-size {size: '\d{4,}(\.\d+)?|1EB'}
    with: &in-extension ["= _C.", "return _C.", "_ext.", "_backend.", "_cuda.forward", "rasterize_gaussians"]
    explains: [gpu-out-of-memory]
    cause: &garbage-size >-
      An extension asks for far more memory than any GPU has, so the size is garbage. Smaller
      batches cannot help.
    perhaps: &for-another-gpu >-
      the extension was compiled for another GPU: its kernels failed unnoticed, and it read their
      unwritten result.
    fix: &rebuild-for-gpu >-
      Delete the extension's build folder and compile it for this GPU: list the GPU under `gpus:`
      and run `envbuild make RECIPE`. `envbuild audit PREFIX --gpu NAME` shows what it was built for.

  - code: absurd-allocation
    says: ["numel: integer multiplication overflow", "Storage size calculation overflowed"]
    with: *in-extension
    cause: *garbage-size
    perhaps: *for-another-gpu
    fix: *rebuild-for-gpu

  - code: absurd-allocation
    says: *absurd
    where: *absurd-size
    explains: [gpu-out-of-memory]
    cause: One tensor would take far more memory than any GPU has.
    perhaps: >-
      the code compares all points with all points or makes a grid with far too many cells, or the
      size came from an extension that was compiled for another GPU.
    fix: >-
      Print the shapes at the traceback's last line, and check the units of the coordinates. If the
      shapes are garbage, run `envbuild audit PREFIX --gpu NAME`.

  - code: gpu-out-of-memory
    says: ["CUDA out of memory", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED"]
    errors: [cudaErrorMemoryAllocation]
    cause: The GPU's memory ran out.
    fix: >-
      Use smaller batches or fewer points, and see with nvidia-smi what else runs there. If use
      grows with each step, a result is kept with its graph: detach it, or use torch.no_grad().

  - code: index-out-of-range-on-gpu
    says: ["device-side assert triggered"]
    errors: [cudaErrorAssert]
    explains: [cuda-library-fails, illegal-memory-access]
    cause: >-
      A kernel found an index or a label out of range, such as a class number that is not below the
      number of classes. The traceback may point at a later line.
    fix: Run with CUDA_LAUNCH_BLOCKING=1 to see the right line, and check the range of its indices.

  - code: illegal-memory-access
    says: ["an illegal memory access was encountered"]
    errors: [cudaErrorIllegalAddress]
    fallback: true
    explains: [cuda-library-fails]
    cause: A kernel read or wrote outside its memory.
    perhaps: >-
      an extension got a tensor that is on the CPU or on another GPU than the current one, or an
      index out of range, or it was built for another GPU.
    fix: >-
      Run with CUDA_LAUNCH_BLOCKING=1 to see the right line. Choose the GPU with
      CUDA_VISIBLE_DEVICES, and check the build with `envbuild audit PREFIX --gpu NAME`.

  - code: cuda-library-fails
    says:
      - "the GPU program failed to execute"
      - "{library}_STATUS_EXECUTION_FAILED"
      - "{library}_STATUS_NOT_INITIALIZED"
      - "{library}_STATUS_INTERNAL_ERROR"
      - "{library}_STATUS_ARCH_MISMATCH"
      - "{library}_STATUS_MAPPING_ERROR"
      - "CUFFT_INTERNAL_ERROR"
      - "Unable to find a valid cuDNN algorithm"
      - "was unable to find an engine to execute this computation"
    fallback: true
    cause: One of NVIDIA's libraries failed on the GPU.
    perhaps: >-
      torch's CUDA is older than the GPU, or a system CUDA is mixed in. If the first steps worked,
      the GPU's memory is more likely full.
    fix: >-
      Run `envbuild check RECIPE --gpu NAME` for the first reason, `envbuild doctor` for the second,
      and nvidia-smi for the third.

  - code: cuda-after-fork
    says: ["Cannot re-initialize CUDA in forked subprocess"]
    cause: A worker that was made by `fork` uses the GPU, after its parent had already started CUDA.
    fix: Keep the data set's code on the CPU, or give the DataLoader multiprocessing_context="spawn".

  - code: too-many-ranks
    says: ["Duplicate GPU detected"]
    cause: Two processes of a distributed run were given the same GPU, which NCCL refuses.
    fix: Start at most one process for each GPU, and call torch.cuda.set_device(local_rank) in each.

  - code: port-in-use
    says: ["Address already in use", "EADDRINUSE"]
    cause: Another process holds the port, often an earlier or a second distributed run.
    fix: End that run, or choose another port; torchrun takes --master_port.

  - code: host-out-of-memory
    says:
      - "is killed by signal: Killed"
      - "oom-kill event"
      - "oom_kill event"
      - "DefaultCPUAllocator: can't allocate memory"
      - "DefaultCPUAllocator: not enough memory"
      - "Unable to allocate ... for an array with shape"
    cause: The machine's main memory, or the share of it that the job was given, ran out.
    fix: Use fewer DataLoader workers or smaller clouds, or ask for more memory (Slurm's --mem).

  - code: too-many-open-files
    says: ["Too many open files", "received 0 items of ancdata"]
    cause: The process reached its limit of open files. Each tensor from a DataLoader worker holds one.
    fix: Raise the limit with `ulimit -n 65536`, or clone the tensors that you keep from a batch.

  - code: shm-too-small
    says:
      - "caused by insufficient shared memory"
      - "is killed by signal: Bus error"
      - "workers are out of shared memory"
      - "unable to write to file </torch_"
      - "unable to allocate shared memory(shm)"
      - "Error while creating shared memory segment /dev/shm/"
    cause: >-
      Worker processes pass tensors through /dev/shm, and it is full. Docker's default size is 64 MB.
    fix: >-
      Use `envbuild run RECIPE -- CMD`, or give Docker --shm-size=8g or --ipc=host. On Kubernetes,
      mount an emptyDir with `medium: Memory` at /dev/shm.

  - code: empty-dataset
    says:
      - "expected a non-empty list of Tensors"
      - "stack expects a non-empty TensorList"
      - "There were no tensor arguments to this function"
      - "should be a positive integer value, but got num_samples=0"
      - "should be a positive integeral value, but got num_samples=0"
      - "need at least one array to"
    cause: There was nothing to join or to sample.
    perhaps: >-
      the data set is empty: a wrong path, a folder that is not mounted, or links that lead outside
      the mount.
    fix: Check the data's path. `envbuild run RECIPE --data DIR` tests the folder from the inside first.

  - code: jit-stale-lock
    says: ["in _jit_compile baton.wait()", "file_baton.py, line {number}, in wait", "wait (torch/utils/file_baton.py"]
    cause: >-
      An extension that compiles at import is waiting for a file named `lock` in its build folder.
      A compile that was killed leaves one behind, and the wait never ends.
    fix: >-
      Delete that file, under TORCH_EXTENSIONS_DIR, ~/.cache/torch_extensions or the package's own
      build folder. `envbuild make RECIPE` compiles such packages ahead of time.

  - code: no-display
    says:
      - "DISPLAY environment variable is missing"
      - "no $DISPLAY environment variable"
      - "Failed to open display"
      - "cannot open display"
      - "could not connect to display"
      - "couldn't connect to display"
      - "cannot connect to X server"
      - "bad X server connection"
      - "NoSuchDisplayException"
      - "Failed to initialize GLFW"
      - "as headless is currently running"
    explains: [qt-plugin, no-opengl]
    cause: The code opens a window, and there is no display, as on a server or in a container.
    fix: >-
      Turn the viewer off and save the result to a file, or start the command with `xvfb-run -a`
      (`apt: [xvfb, xauth]` in a recipe). pyrender can also draw with PYOPENGL_PLATFORM=egl, and
      matplotlib with MPLBACKEND=Agg.

  - code: qt-plugin
    says: ["Could not load the Qt platform plugin"]
    cause: Qt cannot start its window plugin.
    perhaps: opencv-python's own copy of Qt clashes with PyQt's, or the display or its X libraries are missing.
    fix: Use opencv-python-headless in place of opencv-python. With no display, set QT_QPA_PLATFORM=offscreen.

  - code: no-opengl
    says:
      - "baseOperation = eglInitialize"
      - "eglInitialize() failed"
      - "eglInitialize failed"
      - "eglGetDisplay() failed"
      - "EGL_NOT_INITIALIZED"
      - "Unable to load EGL library"
      - "Unable to load OpenGL library"
      - "egl.py ... Invalid device ID"
      - "MESA-LOADER: failed to open"
      - "libGL error: failed to load driver"
      - "Failed to create OpenGL context"
      - "Could not create GL context"
      - "GLX: Failed to create context"
      - "cannot import name OSMesaCreateContextAttribs"
    cause: OpenGL could not start.
    perhaps: its libraries are missing, or the container or node was given only the computing part of NVIDIA's driver.
    fix: >-
      Add `apt: [libegl1, libgl1]`, and start Docker with NVIDIA_DRIVER_CAPABILITIES=all. To draw on
      the CPU, add libosmesa6 and set PYOPENGL_PLATFORM=osmesa. nvdiffrast's RasterizeCudaContext
      needs no OpenGL.
