# What the doctor's lookups know. Every pattern is a regular expression for a whole name.
format: 1

# `conda` is conda-forge's package with the headers. `dev` and `apt` are Debian 12's packages for
# building and for running. A library whose file name holds its version has no `apt`.
libraries:
  - {title: GLM, header: 'glm/.+', cmake: glm, conda: glm, dev: libglm-dev}
  - {title: Eigen, header: '(eigen3/|unsupported/)*Eigen/.+', cmake: 'Eigen3?', conda: eigen, dev: libeigen3-dev}
  - {title: sparsehash, header: '(google|sparsehash)/(dense|sparse)_hash_\w+', conda: sparsehash, dev: libsparsehash-dev}
  - {title: Boost, header: 'boost/.+', link: 'boost_\w+', cmake: 'Boost\w*', conda: libboost-devel, dev: libboost-all-dev}
  - {title: OpenBLAS, header: '(openblas/)?cblas\.h', link: 'openblas|c?blas', cmake: '(Open)?BLAS', conda: openblas, dev: libopenblas-dev, apt: libopenblas0}
  - {title: LAPACK, header: 'lapacke?\.h', link: 'lapacke?', cmake: LAPACK, conda: liblapacke, dev: liblapacke-dev, apt: liblapacke}
  - {title: the Point Cloud Library, header: 'pcl/.+', link: 'pcl_\w+', cmake: PCL, conda: pcl, dev: libpcl-dev}
  - {title: OpenCV, header: 'opencv2?/.+', link: 'opencv_\w+', cmake: OpenCV, conda: libopencv, dev: libopencv-dev}
  - {title: CGAL, header: 'CGAL/.+', cmake: CGAL, conda: cgal-cpp, dev: libcgal-dev}
  - {title: GMP, header: 'gmp(xx)?\.h', link: 'gmp(xx)?', cmake: GMP, conda: gmp, dev: libgmp-dev, apt: libgmpxx4ldbl}
  - {title: MPFR, header: 'mpfr\.h', link: mpfr, cmake: MPFR, conda: mpfr, dev: libmpfr-dev, apt: libmpfr6}
  - {title: Ceres, header: 'ceres/.+', link: ceres, cmake: Ceres, conda: ceres-solver, dev: libceres-dev}
  - {title: SuiteSparse, header: '(suitesparse/)?cholmod\.h', link: cholmod, cmake: 'SuiteSparse|CHOLMOD', conda: suitesparse, dev: libsuitesparse-dev}
  - {title: FLANN, header: 'flann/.+', link: 'flann\w*', cmake: FLANN, conda: flann, dev: libflann-dev}
  - {title: nanoflann, header: 'nanoflann\.hpp', cmake: nanoflann, conda: nanoflann, dev: libnanoflann-dev}
  - {title: TBB, header: '(oneapi/)?tbb/.+', link: tbb, cmake: TBB, conda: tbb-devel, dev: libtbb-dev}
  - {title: Embree, header: 'embree\d/.+', link: 'embree\d?', cmake: embree, conda: embree, dev: libembree-dev}
  - {title: Assimp, header: 'assimp/.+', link: assimp, cmake: assimp, conda: assimp, dev: libassimp-dev}
  - {title: fmt, header: 'fmt/.+', link: fmt, cmake: fmt, conda: fmt, dev: libfmt-dev}
  - {title: glog, header: 'glog/.+', link: glog, cmake: glog, conda: glog, dev: libgoogle-glog-dev}
  - {title: gflags, header: 'gflags/.+', link: gflags, cmake: gflags, conda: gflags, dev: libgflags-dev}
  - {title: yaml-cpp, header: 'yaml-cpp/.+', link: yaml-cpp, cmake: yaml-cpp, conda: yaml-cpp, dev: libyaml-cpp-dev}
  - {title: pybind11, cmake: pybind11, conda: pybind11, dev: pybind11-dev}
  - {title: HDF5, header: 'hdf5\.h|H5\w+\.h', link: 'hdf5\w*', cmake: HDF5, conda: hdf5, dev: libhdf5-dev}
  - {title: OpenEXR, header: '(OpenEXR/)?(Imath|Imf|Iex)\w*\.h', link: 'OpenEXR|IlmImf', cmake: OpenEXR, conda: openexr, dev: libopenexr-dev}
  - {title: MPI, header: 'mpi\.h', link: mpi, cmake: MPI, conda: openmpi, dev: libopenmpi-dev, apt: libopenmpi3}
  - {title: libxcrypt, header: 'crypt\.h', link: crypt, conda: libxcrypt, dev: libcrypt-dev, apt: libcrypt1}
  - {title: zlib, header: 'zlib\.h', link: z, cmake: ZLIB, conda: zlib, dev: zlib1g-dev, apt: zlib1g}
  - {title: libpng, header: 'png\.h', link: 'png(16)?', cmake: PNG, conda: libpng, dev: libpng-dev, apt: libpng16-16}
  - {title: libjpeg, header: 'jpeglib\.h', link: jpeg, cmake: JPEG, conda: libjpeg-turbo, dev: libjpeg-dev}
  - {title: libaio, header: 'libaio\.h', link: aio, conda: libaio, dev: libaio-dev, apt: libaio1}
  - {title: libusb, header: '(libusb-1\.0/)?libusb\.h', link: 'usb-1\.0', conda: libusb, dev: libusb-1.0-0-dev, apt: libusb-1.0-0}
  - {title: udev, header: 'libudev\.h', link: udev, conda: libudev, dev: libudev-dev, apt: libudev1}
  - {title: GLib, header: 'glib\.h', link: '(glib|gthread|gobject)-2\.0', conda: glib, dev: libglib2.0-dev, apt: libglib2.0-0}
  - {title: GNU OpenMP, link: gomp, conda: libgomp, dev: libgomp1, apt: libgomp1}
  - {title: EGL, header: '(EGL|KHR)/.+', link: EGL, cmake: EGL, conda: libegl-devel, dev: libegl-dev, apt: libegl1}
  - {title: GLU, header: 'GL/glu\.h', link: GLU, conda: libglu, dev: libglu1-mesa-dev, apt: libglu1-mesa}
  - {title: GLEW, header: 'GL/glew\.h', link: GLEW, cmake: GLEW, conda: glew, dev: libglew-dev}
  - {title: OSMesa, header: 'GL/osmesa\.h', link: OSMesa, conda: mesalib, dev: libosmesa6-dev, apt: libosmesa6}
  - {title: OpenGL, header: 'GL/gl(x|ext)?\.h', link: GL, cmake: OpenGL, conda: libgl-devel, dev: libgl-dev, apt: libgl1}
  - {title: OpenGL, link: OpenGL, conda: libopengl-devel, dev: libopengl-dev, apt: libopengl0}
  - {title: GLFW, header: 'GLFW/.+', link: 'glfw3?', cmake: 'glfw3?', conda: glfw, dev: libglfw3-dev, apt: libglfw3}
  - {title: X11, header: 'X11/\w+\.h', link: X11, cmake: X11, conda: xorg-libx11, dev: libx11-dev, apt: libx11-6}
  - {title: X11, link: Xext, conda: xorg-libxext, dev: libxext-dev, apt: libxext6}
  - {title: X11, link: Xrender, conda: xorg-libxrender, dev: libxrender-dev, apt: libxrender1}
  - {title: X11, link: Xi, conda: xorg-libxi, dev: libxi-dev, apt: libxi6}
  - {title: X11, link: Xxf86vm, conda: xorg-libxxf86vm, dev: libxxf86vm-dev, apt: libxxf86vm1}
  - {title: X11, link: 'SM|ICE', conda: xorg-libsm, dev: libsm-dev, apt: libsm6}
  - {title: X11, link: xcb, conda: libxcb, dev: libxcb1-dev, apt: libxcb1}
  - {title: xkbcommon, link: xkbcommon, conda: libxkbcommon, dev: libxkbcommon-dev, apt: libxkbcommon0}

# Standard headers and their names, beyond those that `port` adds by itself.
includes:
  algorithm: 'std::(sort|stable_sort|min_element|max_element|find|find_if|count_if|fill|copy|reverse|unique|shuffle|transform|for_each|any_of|all_of|lower_bound|upper_bound|nth_element)'
  array: 'std::array'
  atomic: 'std::atomic'
  cassert: assert
  chrono: 'std::chrono'
  climits: '(U?INT|U?LONG|U?LLONG|SHRT|CHAR)_(MAX|MIN)'
  cmath: 'std::(sqrt|pow|floor|ceil|round|exp|log|sin|cos|fabs|isnan|isinf|isfinite)|M_PI'
  cstddef: '(std::)?(size_t|ptrdiff_t)'
  cstdio: '(std::)?(f?printf|snprintf|stderr|stdout)'
  cstdlib: '(std::)?(malloc|free|exit|abort)'
  cstring: '(std::)?(memcpy|memset|memcmp|strlen|strcmp|strcpy)'
  functional: 'std::(function|bind)'
  iostream: 'std::(cout|cerr|endl)'
  map: 'std::map'
  memory: 'std::((shared|unique)_ptr|make_shared)'
  mutex: 'std::(mutex|lock_guard|unique_lock)'
  numeric: 'std::(iota|accumulate|partial_sum)'
  set: 'std::set'
  sstream: 'std::[io]?stringstream'
  string: 'std::(string|to_string)'
  thread: 'std::(thread|this_thread)'
  tuple: 'std::(tuple|make_tuple|tie)'
  unordered_map: 'std::unordered_map'
  unordered_set: 'std::unordered_set'
  vector: 'std::vector'

# Modules whose package on pip's index has another name, and that are not in the catalog.
modules: {PIL: pillow, hydra: hydra-core, OpenGL: pyopengl, skimage: scikit-image, sklearn: scikit-learn, yaml: pyyaml}
