"""Read C++ and CUDA sources without the preprocessor."""
