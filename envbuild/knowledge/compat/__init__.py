"""Tables of torch, CUDA and GPUs, and the rules that say what works with what."""
