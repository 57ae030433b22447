# Drivers are from NVIDIA's release notes; gcc and sm from crt/host_config.h and `ptxas --help`.
# gcc 11 is picked up to CUDA 12.4: nvcc with gcc 12 misreads torch's pybind11, and conda-forge's
# nvcc 12.4 does not install beside gcc 13.
format: 1
cuda:
- {version: 10.2, driver: 440.33, lowest_driver: 440.33, gcc: 8, newest_gcc: 8, nvcc: none,
   sm: [30, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75]}
- {version: 11.0, driver: 450.51.05, lowest_driver: 450.36.06, gcc: 9, newest_gcc: 9, nvcc: 11.8,
   sm: [35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80]}
- {version: 11.1, driver: 455.23, lowest_driver: 450.80.02, gcc: 10, newest_gcc: 10, nvcc: 11.8,
   sm: &ampere [35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86]}
- {version: 11.2, driver: 460.27.03, lowest_driver: 450.80.02, gcc: 10, newest_gcc: 10, nvcc: 11.8,
   sm: *ampere}
- {version: 11.3, driver: 465.19.01, lowest_driver: 450.80.02, gcc: 10, newest_gcc: 10, nvcc: 11.8,
   sm: *ampere}
- {version: 11.4, driver: 470.42.01, lowest_driver: 450.80.02, gcc: 11, newest_gcc: 11, nvcc: 11.8,
   sm: &orin [35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87]}
- {version: 11.5, driver: 495.29.05, lowest_driver: 450.80.02, gcc: 11, newest_gcc: 11, nvcc: 11.8,
   sm: *orin}
- {version: 11.6, driver: 510.39.01, lowest_driver: 450.80.02, gcc: 11, newest_gcc: 11, nvcc: 11.8,
   sm: *orin}
- {version: 11.7, driver: 515.43.04, lowest_driver: 450.80.02, gcc: 11, newest_gcc: 11, nvcc: 11.8,
   sm: *orin}
- {version: 11.8, driver: 520.61.05, lowest_driver: 450.80.02, gcc: 11, newest_gcc: 11,
   sm: [35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90],
   debian: [nvidia-cuda-toolkit, nvidia-cuda-dev, libcudart11.0, libcub-dev, libthrust-dev,
            libcu++-dev, libnvtoolsext1]}
- {version: 12.0, driver: 525.60.13, lowest_driver: 525.60.13, gcc: 11, newest_gcc: 12,
   sm: &hopper [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90]}
- {version: 12.1, driver: 530.30.02, lowest_driver: 525.60.13, gcc: 11, newest_gcc: 12, sm: *hopper}
- {version: 12.2, driver: 535.54.03, lowest_driver: 525.60.13, gcc: 11, newest_gcc: 12, sm: *hopper}
- {version: 12.3, driver: 545.23.06, lowest_driver: 525.60.13, gcc: 11, newest_gcc: 12, sm: *hopper}
- {version: 12.4, driver: 550.54.14, lowest_driver: 525.60.13, gcc: 11, newest_gcc: 13, sm: *hopper}
- {version: 12.5, driver: 555.42.02, lowest_driver: 525.60.13, gcc: 13, newest_gcc: 13, sm: *hopper}
- {version: 12.6, driver: 560.28.03, lowest_driver: 525.60.13, gcc: 13, newest_gcc: 13, sm: *hopper}
- {version: 12.8, driver: 570.26, lowest_driver: 525.60.13, gcc: 13, newest_gcc: 14,
   sm: [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120]}
- {version: 12.9, driver: 575.51.03, lowest_driver: 525.60.13, gcc: 13, newest_gcc: 14,
   sm: [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 120, 121]}
- {version: 13.0, driver: 580.65.06, lowest_driver: 580, gcc: 13, newest_gcc: 15,
   sm: &thirteen [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121]}
- {version: 13.1, driver: 590, lowest_driver: 580, gcc: 13, newest_gcc: 15, sm: *thirteen}
- {version: 13.2, driver: 595, lowest_driver: 580, gcc: 13, newest_gcc: 15, sm: *thirteen}
- {version: 13.3, driver: 610, lowest_driver: 580, gcc: 13, newest_gcc: 15, sm: *thirteen}
- {version: 13.4, driver: 615, lowest_driver: 580, gcc: 13, newest_gcc: 15, sm: *thirteen}
- {version: 13.5, driver: 620, lowest_driver: 580, gcc: 13, newest_gcc: 16,
   sm: [75, 80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121]}

# From torch/utils/cpp_extension.py.
architectures:
- {sm: [35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86]}
- {sm: [89, 90], torch: 2.0-}
- {sm: [87], torch: 2.1-}
- {sm: [100], torch: 2.6-}
- {sm: [120], torch: 2.7-}
- {sm: [103, 121], torch: 2.8-}
- {sm: [110], torch: 2.9-}
- {sm: [107], torch: 2.14-}
