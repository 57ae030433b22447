# What a careful person writes by hand: stages that build side by side, files mounted and never
# copied, the slow and stable steps first, and no compiler or package cache in the result.
ARG BASE

FROM $BASE AS toolchain
RUN --mount=source=toolchain,target=/files cd /files && \
    ./micromamba create -qy --no-rc --offline --no-pyc -r /tmp/root -p /opt/toolchain -f list.txt && \
    rm -rf /tmp/root

FROM $BASE AS torch
ENV PATH=/opt/env/bin:/usr/bin:/bin PIP_NO_INDEX=1 PIP_NO_DEPS=1 PIP_NO_CACHE_DIR=1
RUN --mount=source=conda,target=/files cd /files && \
    ./micromamba create -qy --no-rc --offline -r /tmp/root -p /opt/env -f list.txt && \
    rm -rf /tmp/root
RUN --mount=source=torch,target=/files cd /files && pip install -q -r list.txt

FROM torch AS compiler
ARG FORCE_CUDA TORCH_CUDA_ARCH_LIST
ENV PATH=/opt/env/bin:/opt/toolchain/bin:/usr/bin:/bin CUDA_HOME=/opt/toolchain \
    CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++ \
    CPATH=/opt/toolchain/targets/x86_64-linux/include \
    LIBRARY_PATH=/opt/toolchain/targets/x86_64-linux/lib \
    FORCE_CUDA=$FORCE_CUDA TORCH_CUDA_ARCH_LIST=$TORCH_CUDA_ARCH_LIST

FROM compiler AS stable
RUN --mount=from=toolchain,source=/opt/toolchain,target=/opt/toolchain \
    --mount=source=stable,target=/src,rw pip wheel -q --no-build-isolation -w /wheels /src/*

FROM compiler AS edited
RUN --mount=from=toolchain,source=/opt/toolchain,target=/opt/toolchain \
    --mount=source=pointnet2_ops,target=/src,rw pip wheel -q --no-build-isolation -w /wheels /src

FROM torch
RUN --mount=source=requirements,target=/files cd /files && pip install -q -r list.txt
RUN --mount=from=stable,source=/wheels,target=/a --mount=from=edited,source=/wheels,target=/b \
    pip install -q /a/*.whl /b/*.whl
