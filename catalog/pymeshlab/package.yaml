format: 1
modules: [pymeshlab]
glibc: 2.31
later_glibc: [{version: 2025.7, python: 3.9-, glibc: 2.35}]
apt: [libcom-err2, libfontconfig1, libfreetype6, libgl1, libglib2.0-0, libgmp10, libgpg-error0,
      libopengl0, libp11-kit0, libx11-6, libxcb1]
proof: checked
proven_with: [2.0, 2.8]
