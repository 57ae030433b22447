format: 1
# Code that imports `SceneManager` wants rmbrualla/pycolmap, another project: name it with `git`.
other_builds: [pycolmap-cuda12]
modules: [pycolmap]
no_arm: its makers publish wheels only for x86-64
proof: checked
proven_with: [2.0, 2.8]
