"""Knowledge of torch, CUDA, GPUs and packages as data, and the rules over it."""
