format: 1
modules: [fpsample]
proof: checked
proven_with: [2.0, 2.8]
