# How `init` treats certain packages, hosts and programs. What a name stands for is in
# knowledge/names, and facts about one library are in its catalog entry.
format: 1

# Mistaken names, whose versions say nothing of the package that they stand for.
misnamed: [pil, pillow-simd, pytorch-nightly, skimage, sklearn, torch-nightly, yaml]

# Taken for an import only if a main script is sure to make it.
large: [av2, bitsandbytes, cumm, cupy, deepspeed, jax, jaxlib, lyft-dataset-sdk, mayavi,
  nuscenes-devkit, pykeops, pyqt5, spacy, spconv, tensorflow, tensorrt]

# The first release with a Linux wheel that works on each Python, oldest Python first.
first_wheels:
  networkx: {3.9: 2.4}  # earlier ones import fractions.gcd
  numpy: {3.7: 1.14.5, 3.8: 1.17.3, 3.9: 1.19.3, 3.10: 1.21.2, 3.11: 1.23.2, 3.12: 1.26.0,
    3.13: 2.1.0, 3.14: 2.3.2}
  open3d: {3.7: 0.8, 3.8: 0.10, 3.9: 0.14.1, 3.10: 0.16.0, 3.11: 0.18.0, 3.12: 0.19.0,
    3.13: 0.20.0, 3.14: 0.20.0}
  tensorflow: {3.7: 1.13.1, 3.8: 2.2.0, 3.9: 2.5.0, 3.10: 2.8.0, 3.11: 2.12.0, 3.12: 2.16.1,
    3.13: 2.20.0}
  scipy: {3.7: 1.1.0, 3.8: 1.3.2, 3.9: 1.5.4, 3.10: 1.7.2, 3.11: 1.9.2, 3.12: 1.11.2,
    3.13: 1.14.1, 3.14: 1.16.1}

# Patterns. A release of one of these goes with certain releases of torch.
built_for_torch: [torchdata, torchtext]

# Patterns. These come with Python, torch or the toolchain, or belong to another system.
supplied: [_*, argparse, blas, conda*, cub, cuda-*, cudatoolkit-dev, cudnn, dataclasses, gcc*, gxx*,
  intel-openmp, mkl*, nccl, nvcc*, nvidia-c*, nvidia-nccl*, "nvidia-nv[jst]*", nvidiacub, pip,
  pkg-resources, python-abi, pytorch-mutex, pytorch-triton, pywin32*, setuptools, torchtriton,
  triton, typing, wheel, wincertstore]

# PyPI and its public mirrors, and the sites on which makers publish a build for each torch.
# Any other host may hold the authors' own copy of a package.
public_hosts: [pypi.org, pypi.python.org, files.pythonhosted.org, pypi.tuna.tsinghua.edu.cn,
  mirrors.tuna.tsinghua.edu.cn, mirrors.aliyun.com, pypi.douban.com, pypi.doubanio.com,
  pypi.mirrors.ustc.edu.cn, mirrors.ustc.edu.cn, mirrors.bfsu.edu.cn, mirror.sjtu.edu.cn,
  mirrors.cloud.tencent.com, repo.huaweicloud.com, mirrors.huaweicloud.com, mirror.baidu.com,
  mirrors.163.com, download.pytorch.org, data.pyg.org, pytorch-geometric.com,
  dl.fbaipublicfiles.com, download.openmmlab.com, nvidia-kaolin.s3.us-east-2.amazonaws.com]

# Patterns. Debian packages for compiling, or for the author's own comfort.
system_tools: [apt-utils, bmon, build-essential, bzip2, ca-certificates, checkinstall, cmake,
  coreutils, curl, g++*, gcc*, gfortran, git, htop, iotop, less, make, nano, ninja-build,
  openssh-*, pkg-config, python3*, rsync, screen, software-properties-common, sudo, tmux, tree,
  unzip, vim, wget, zip, zsh]

# Programs that code starts, and that the base lacks. Debian's package has the same name.
commands: [curl, ffmpeg, git, unzip, wget]

# Variables of a Dockerfile that choose how a library works. They go under `env`.
run_variables: [ATTN_BACKEND, EGL_PLATFORM, MPLBACKEND, MUJOCO_GL, OPEN3D_CPU_RENDERING,
  OPENCV_IO_ENABLE_OPENEXR, PYOPENGL_PLATFORM, QT_QPA_PLATFORM, SPCONV_ALGO]

# Patterns. Variables of a Dockerfile that only build or lay out its image. Others are reported.
image_variables: ["*PATH", "*_DIR", "*HOME", "*_ROOT", "*_VERSION", "*FLAGS", "*_PROXY", CC, "CONDA*",
  "CUDA*", CXX, DEBIAN_FRONTEND, FORCE_CUDA, "LANG*", "LC_*", MAX_JOBS, "NVIDIA_*", "PIP_*",
  "PYTHON*", SHELL, TERM, "TORCH_CUDA_*", TZ, USER]
