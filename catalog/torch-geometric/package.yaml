format: 1
other_names: [pyg]
modules: [torch_geometric]
