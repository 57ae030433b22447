format: 1
modules: [fpsample]
