format: 1
# Code that imports `SceneManager` wants rmbrualla/pycolmap, another project: name it with `git`.
other_builds: [pycolmap-cuda12]
modules: [pycolmap]
proof: checked
proven_with: [2.0, 2.8]
