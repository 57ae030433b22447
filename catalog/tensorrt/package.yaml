format: 1
modules: [tensorrt]
proof: locked
