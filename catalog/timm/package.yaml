format: 1
modules: [timm]
requires: [torchvision]
proof: imported
proven_with: [2.0, 2.8]
