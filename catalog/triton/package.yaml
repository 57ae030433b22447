format: 1
modules: [triton]
# It compiles a launcher in C for each kernel. Its ptxas and CUDA's headers are in its wheel.
compiles_at_run_time: [c]
proof: locked
