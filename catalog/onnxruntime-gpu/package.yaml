format: 1
modules: [onnxruntime]
proof: locked
