"""Run code that needs CUDA on the CPU, unchanged. Nothing that runs this way is a GPU check."""
