format: 1
other_names: [warp, nvidia-warp]
namesake: a wrapper around replicated processes
modules: [warp]
# It brings its own compilers. From 1.18 they are those of CUDA 13, and need its driver.
variants:
- {cuda: cpu}
- {cuda: 13-, sm: 75-}
- {versions: <1.18}
- {versions: '>=1.18', sm: 75-}
proof: checked
proven_with: [2.0, 2.8]
