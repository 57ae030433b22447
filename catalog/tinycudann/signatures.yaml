format: 1
signatures:
  - code: extension-lacks-gpu-arch
    says: ["Could not find compatible tinycudann extension for compute capability"]
    cause: tiny-cuda-nn has one module for each GPU architecture, and none of those that were built loads here.
    fix: List this GPU under `gpus:` and run `envbuild make RECIPE`.

  - code: tinycudann-needs-gpu
    says: ["Unknown compute capability. Specify the target", "Unknown compute capability. Ensure PyTorch"]
    cause: tiny-cuda-nn asks the GPU for its architecture, both to build and to be imported, and sees no GPU.
    fix: To build, set TCNN_CUDA_ARCHITECTURES, as `envbuild make RECIPE` does. Import it only where there is a GPU.
