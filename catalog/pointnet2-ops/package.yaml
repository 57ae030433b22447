format: 1
aliases: [pointnet2-ops-lib]
kind: shipped
address: pointnet2_ops
modules: [pointnet2_ops]
originals: [github.com/erikwijmans/pointnet2_pytorch]
cuda: true
env: {cuda: {FORCE_CUDA: 1}}
releases: [{version: 3.0.0}]
proof: checked
proven_with: [1.9, 2.0, 2.4]
