# Builds the way that the libraries do whose sources are only in git: CMake finds torch and nvcc,
# the sources lie above the package, and the library links the driver.
cmake_minimum_required(VERSION 3.24)
project(with_cmake LANGUAGES CXX)

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(FATAL_ERROR "CMake did not find nvcc")
endif()
enable_language(CUDA)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import torch; print(torch.utils.cmake_prefix_path, end='')"
  OUTPUT_VARIABLE TORCH_PREFIX)
find_package(Torch REQUIRED PATHS ${TORCH_PREFIX})

add_library(kernels MODULE ../../src/kernels.cu)
target_link_libraries(kernels PRIVATE c10 cuda)
install(TARGETS kernels DESTINATION with_cmake)
