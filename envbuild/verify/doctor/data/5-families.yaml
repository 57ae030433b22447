# The rest of the errors in families/. Each has many causes, so a more specific signature wins.
format: 1
signatures:
  # CUDA
  - code: bad-kernel-launch
    errors: [cudaErrorInvalidConfiguration]
    fallback: true
    cause: A kernel was started with no blocks or threads, or with more than CUDA allows.
    perhaps: an input is empty, or has far more points or a larger batch than the kernel was written for.
    fix: Run with CUDA_LAUNCH_BLOCKING=1, and print the shapes at the traceback's last line.

  - code: bad-kernel-launch
    errors: [cudaErrorLaunchOutOfResources, cudaErrorCooperativeLaunchTooLarge]
    fallback: true
    cause: A kernel needs more registers or threads for each block than this GPU has.
    fix: Lower the threads per block in the extension's source, or pass float32 in place of float64.

  - code: bad-cuda-argument
    errors: [cudaErrorInvalidValue, cudaErrorInvalidDevicePointer, cudaErrorInvalidResourceHandle]
    fallback: true
    cause: CUDA refused an argument of a call.
    perhaps: >-
      a tensor or a stream is of another GPU than the current one, or a kernel asks for more shared
      memory than this GPU has.
    fix: Run with CUDA_LAUNCH_BLOCKING=1 to see the right line, and choose one GPU with CUDA_VISIBLE_DEVICES.

  - code: kernel-crashed
    errors:
      - cudaErrorLaunchFailure
      - cudaErrorIllegalInstruction
      - cudaErrorMisalignedAddress
      - cudaErrorInvalidAddressSpace
      - cudaErrorInvalidPc
      - cudaErrorHardwareStackError
    fallback: true
    explains: [cuda-library-fails]
    cause: A kernel crashed on the GPU, with {error}.
    perhaps: >-
      an extension got a tensor of another type or layout than it expects. If the crash comes at
      random, the GPU may be faulty.
    fix: >-
      Run with CUDA_LAUNCH_BLOCKING=1, and pass contiguous tensors. Try another GPU, and look for
      Xid lines in `dmesg`.

  - code: kernel-timed-out
    errors: [cudaErrorLaunchTimeout]
    cause: The driver stopped a kernel that ran too long. It does that on a GPU that also drives a display.
    fix: Use a GPU with no display, or give the kernel less work at a time.

  - code: gpu-faulty
    errors: [cudaErrorECCUncorrectable, cudaErrorNvlinkUncorrectable]
    explains: [cuda-library-fails, kernel-crashed, illegal-memory-access]
    cause: The GPU's memory or its NVLink has a fault that the hardware could not correct.
    fix: Use another node (Slurm's --exclude), and send the output of `nvidia-smi -q` to its administrator.

  - code: gpu-busy
    errors: [cudaErrorDevicesUnavailable, cudaErrorDeviceAlreadyInUse]
    says: ["all CUDA-capable devices are busy or unavailable"]
    cause: The GPU takes no further process.
    perhaps: it is in exclusive mode, and another process or another rank of this run holds it.
    fix: See its processes and its compute mode with nvidia-smi. Give each rank a GPU of its own.

  - code: gpu-service-down
    errors: [cudaErrorSystemNotReady]
    explains: [gpu-hidden-by-code, cuda-checkpoint-on-cpu]
    cause: A service that the GPUs need is not running.
    perhaps: this machine has NVSwitch, and its fabric manager is stopped or is not of the driver's version.
    fix: Have the administrator check `systemctl status nvidia-fabricmanager`.

  - code: gpu-service-down
    errors: ["cudaErrorMps*"]
    explains: [gpu-hidden-by-code, cuda-checkpoint-on-cpu]
    cause: The GPU is shared through NVIDIA's Multi-Process Service, which failed with {error}.
    fix: Have the administrator check that service, and see whether CUDA_MPS_PIPE_DIRECTORY names its folder.

  - code: driver-stub-loaded
    errors: [cudaErrorStubLibrary]
    explains: [gpu-hidden-by-code, cuda-checkpoint-on-cpu]
    cause: The process loaded the toolkit's stub of libcuda, which is only for linking, in place of the driver.
    fix: Take the `stubs` folder off LD_LIBRARY_PATH. `envbuild doctor` names it.

  - code: gpu-code-not-loaded
    errors: [cudaErrorInvalidKernelImage, cudaErrorInvalidPtx, "cudaErrorJit*"]
    fallback: true
    cause: The driver could not load or compile a binary's GPU code, with {error}.
    perhaps: the binary was built for another GPU, or by a CUDA that is newer than the driver.
    fix: "`envbuild audit PREFIX --gpu NAME --driver VERSION` names the file."

  - code: cuda-does-not-start
    errors: [cudaErrorInitializationError]
    fallback: true
    cause: CUDA could not start in this process.
    perhaps: it is a forked worker, whose parent had started CUDA already.
    fix: Keep GPU tensors out of the data set, or give the DataLoader multiprocessing_context="spawn".

  - code: cuda-graph-capture
    errors: ["cudaErrorStreamCapture*", cudaErrorCapturedEvent]
    fallback: true
    cause: While a CUDA graph was being recorded, the code did something that a graph cannot hold.
    perhaps: it called .item() or .cpu(), or an extension launched a kernel on the default stream.
    fix: Move that call out of the graph, or use torch.compile without mode="reduce-overhead".

  - code: cuda-error
    errors: [cudaErrorUnknown, cudaErrorOperatingSystem]
    fallback: true
    cause: CUDA failed with {error}, which names no cause.
    perhaps: the driver is in a bad state, as it can be after a suspend or an update.
    fix: Run `envbuild doctor` on that machine, and reboot it if other programs fail too.

  - code: cuda-error
    errors: ["cudaError*"]
    fallback: true
    cause: A call of CUDA failed with {error}.
    perhaps: an earlier kernel failed, since CUDA reports errors late.
    fix: Run with CUDA_LAUNCH_BLOCKING=1 to see the right line. NVIDIA's runtime manual describes {error}.

  # errno
  - code: read-only-files
    errors: [EROFS]
    says: ["Read-only file system"]
    fallback: true
    cause: The code writes to a file system that is read-only.
    perhaps: >-
      it runs in an Apptainer or Singularity container, where every folder that is not bound from
      the host is read-only, the installed packages included.
    fix: >-
      Bind the folder (`apptainer exec --bind FOLDER`), or make the code write elsewhere. Many
      packages take the place of their cache from a variable, such as XDG_CACHE_HOME.

  - code: permission-denied
    errors: [EACCES]
    fallback: true
    cause: This user may not read, write or run the file.
    perhaps: the path is that of the code's author, or the code writes into a shared install or another user's folder.
    fix: Check the file and each folder above it with `namei -l PATH`, and point the code at a folder of your own.

  - code: permission-denied
    errors: [EPERM]
    fallback: true
    cause: The system does not let this user do that.
    perhaps: the code changes the owner, mode or times of another user's file, or a container forbids the call.
    fix: Work in a folder of your own. In Python, shutil.copyfile copies no modes or times.

  - code: file-missing
    errors: [ENOENT]
    fallback: true
    cause: A file or a program that the code names does not exist.
    perhaps: >-
      it is data or a checkpoint that must be downloaded first, its path counts from another folder,
      or that folder is not mounted in the container.
    fix: >-
      Check the path from where the code runs. `envbuild run RECIPE --data DIR` mounts a folder, and
      `assets:` in the recipe carries a download.

  - code: wrong-kind-of-file
    errors: [EISDIR, ENOTDIR]
    fallback: true
    cause: A path leads to a folder where the code expects a file, or the other way round.
    perhaps: a setting is empty or is one level off, or a stray file lies among the data's folders.
    fix: Look at that path with `ls -ld`, and compare it with the layout that the code documents.

  - code: file-in-the-way
    errors: [EEXIST]
    fallback: true
    cause: The code creates a file or a folder that is there already.
    perhaps: an earlier run left it, or several ranks create it at once.
    fix: Move it away, or pass exist_ok=True where the folder is made.

  - code: file-in-the-way
    errors: [EBUSY, ETXTBSY, ENOTEMPTY]
    fallback: true
    cause: The code removes or replaces something that is in use, or a folder that is not empty.
    perhaps: the folder is on NFS, which keeps a deleted file under a name such as .nfs0001 while it is open.
    fix: End the processes that use it. For temporary files, set TMPDIR to a local disk.

  - code: two-file-systems
    errors: [EXDEV]
    fallback: true
    cause: The code renames or hard-links a file from one file system or mount to another, which cannot be done.
    fix: Set TMPDIR to a folder beside the target, or use shutil.move in place of os.rename.

  - code: file-system-limit
    errors: [ENAMETOOLONG, ELOOP, EMLINK, EFBIG]
    fallback: true
    cause: "A name, a chain of links or a file is beyond the file system's limits ({error})."
    fix: Shorten the name, look for a link that leads to itself, or write to another file system. `ulimit -f` also limits a file's size.

  - code: file-system-lacks-feature
    errors: [ENOLCK, ENOSYS, EOPNOTSUPP]
    fallback: true
    cause: The file system or the kernel does not offer a call that the code makes.
    perhaps: that call is a file lock or a link, which NFS, Lustre and mounted drives may lack.
    fix: Put caches and outputs on a local disk. For HDF5 files, set HDF5_USE_FILE_LOCKING=FALSE.

  - code: storage-fault
    errors: [EIO, ESTALE, EREMOTEIO]
    fallback: true
    cause: "The file system could not read or write a file ({error})."
    perhaps: a network file system dropped out, or another node replaced the file while it was open.
    fix: Try again, with the data and caches on the node's own disk. If it recurs, tell the administrator.

  - code: host-out-of-memory
    errors: [ENOMEM]
    fallback: true
    cause: The system refused to give the process more memory.
    perhaps: a large process started workers, or the job has reached its limit.
    fix: Use fewer DataLoader workers, or ask for more memory (Slurm's --mem). Check `ulimit -v` too.

  - code: resource-limit
    errors: [EAGAIN]
    fallback: true
    cause: The system could not give the process something just then.
    perhaps: the user has reached the limit of processes and threads, or another process has locked the file.
    fix: Use fewer workers and set OMP_NUM_THREADS, or raise `ulimit -u`. Close the file in the other process.

  - code: resource-limit
    errors: [E2BIG]
    fallback: true
    cause: A command's arguments and variables together are longer than the system allows.
    fix: Pass a folder or a file of names in place of a long list, or run the command on parts of it.

  - code: not-a-program
    errors: [ENOEXEC]
    fallback: true
    cause: The file that was started is no program for this machine.
    perhaps: it was built for another system, is a script with no `#!` line, or is a Git LFS pointer.
    fix: See what it is with `file PATH`, and build or download it again for this machine.

  - code: no-network
    errors: [ENETUNREACH, EHOSTUNREACH, ETIMEDOUT, "EAI_*"]
    fallback: true
    cause: The code could not find or reach another machine.
    perhaps: it downloads something or logs to a web service, on a node that has no network.
    fix: >-
      Name the download under `assets:` in the recipe, set WANDB_MODE=offline, or set https_proxy.
      For a distributed run, check MASTER_ADDR.

  - code: connection-refused
    errors: [ECONNREFUSED]
    fallback: true
    cause: Nothing listens at the address and port that the code connects to.
    perhaps: a server such as visdom or a proxy was not started, or the first rank of a distributed run has died.
    fix: Start that server or turn its use off, and look for an earlier error in the first rank's log.

  - code: address-not-available
    errors: [EADDRNOTAVAIL, EAFNOSUPPORT]
    fallback: true
    cause: The code uses a network address that this machine does not have.
    perhaps: "`localhost` stands for an IPv6 address here, and IPv6 is off."
    fix: Give 127.0.0.1 as the address, or this node's own.

  - code: other-process-ended
    errors: [EPIPE, ECONNRESET, ENOTCONN]
    fallback: true
    cause: The other end of a pipe or a connection has closed it.
    perhaps: a worker or another rank died first, and this error only follows from that.
    fix: Look for an earlier error in each process's log. With num_workers=0, a DataLoader shows its own.
