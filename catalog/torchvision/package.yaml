format: 1
kind: torch
modules: [torchvision]
never_from_git: true
cuda: true
proof: imported
proven_with: [1.9, 2.0]
