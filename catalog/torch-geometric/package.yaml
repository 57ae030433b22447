format: 1
other_names: [pyg]
modules: [torch_geometric]
proof: imported
proven_with: [2.0, 2.8]
