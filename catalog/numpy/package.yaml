format: 1
modules: [numpy]
proof: checked
proven_with: [1.9, 2.0, 2.4]
