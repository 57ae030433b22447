format: 1
modules: [open3d]
no_arm: its makers publish wheels only for x86-64
glibc: 2.31
later_glibc: [{version: 0.20, python: 3.10-, glibc: 2.35}]
# The last three are for 0.20.
apt: [libgl1, libgomp1, libudev1, libx11-6, libegl1, libidn2-0, libusb-1.0-0]
bounds:
- {bound: numpy<2, fixed_in: 0.19, why: open3d before 0.19 crashes with NumPy 2}
proof: locked
