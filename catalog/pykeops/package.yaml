format: 1
modules: [pykeops]
compiles_at_run_time: [c++, cuda-headers]
proof: checked
proven_with: [2.0, 2.8]
