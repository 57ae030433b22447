format: 1
aliases: [knncuda]
kind: shipped
address: knn_cuda
modules: [knn_cuda]
originals: [github.com/unlimblue/knn_cuda]
gone: [unlimblue/KNN_CUDA/releases/]
releases: [{version: 0.2}]
proof: checked
proven_with: [1.9, 2.0, 2.4]
