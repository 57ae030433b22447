format: 1
kind: torch
modules: [torchvision]
cuda: true
proof: imported
proven_with: [1.9, 2.0]
