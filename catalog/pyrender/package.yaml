format: 1
modules: [pyrender]
# It pins 3.1.0, which fails on Python 3.12.
overrides: [pyopengl>=3.1.7]
# EGL draws with no display: through NVIDIA's driver where there is one, else through Mesa.
apt: [libegl1, libegl-mesa0, libgl1, libgl1-mesa-dri, libglu1-mesa, libxrender1]
run_env: {PYOPENGL_PLATFORM: egl}
proof: checked
proven_with: [2.0, 2.8]
