"""The qualified names in torch that rules in several packages look for."""

CPP_EXTENSION = "torch.utils.cpp_extension"
# The functions that compile an extension at run time.
LOADERS = (f"{CPP_EXTENSION}.load", f"{CPP_EXTENSION}.load_inline")
GPU_TEST = "torch.cuda.is_available"
