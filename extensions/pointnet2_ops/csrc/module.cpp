// pointnet2_ops._kernels: hands the addresses of tensors to the kernels, and checks nothing.
//
// No torch header is included and no torch symbol is used, so this compiles in a second against
// any torch, with either C++ ABI. Each function takes the CPU threads to use, the CUDA stream
// (None for the CPU), and then the fields of its job in order.

// Python 3.7 and 3.8 would include crypt.h, which conda-forge's compilers no longer bring.
#include <pyconfig.h>
#undef HAVE_CRYPT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "jobs.h"

namespace pointnet2 {
namespace {

template <class Element>
int address(PyObject* tensor, void* field) {
  *static_cast<Element**>(field) = nullptr;
  if (tensor == Py_None) return 1;
  PyObject* number = PyObject_CallMethod(tensor, "data_ptr", nullptr);
  if (number == nullptr) return 0;
  *static_cast<Element**>(field) = static_cast<Element*>(PyLong_AsVoidPtr(number));
  Py_DECREF(number);
  return PyErr_Occurred() == nullptr;
}

int size(PyObject* number, void* field) {
  *static_cast<int64_t*>(field) = PyLong_AsLongLong(number);
  return PyErr_Occurred() == nullptr;
}

template <class Job>
PyObject* launch(const Job& job, PyObject* stream) {
#ifdef WITH_CUDA
  void* handle = PyLong_AsVoidPtr(stream);
  if (PyErr_Occurred()) return nullptr;
  const char* error;
  Py_BEGIN_ALLOW_THREADS
  error = run_on_gpu(job, handle);
  Py_END_ALLOW_THREADS
  if (error == nullptr) Py_RETURN_NONE;
  return PyErr_Format(PyExc_RuntimeError, "CUDA error in pointnet2_ops: %s", error);
#else
  return PyErr_Format(PyExc_RuntimeError,
                      "pointnet2_ops was built without CUDA. Move the tensors to the CPU, or "
                      "build it again with FORCE_CUDA=1.");
#endif
}

template <class Job>
PyObject* run(const Job& job, int threads, PyObject* stream) {
  if (stream != Py_None) return launch(job, stream);
  Py_BEGIN_ALLOW_THREADS
  run_on_cpu(job, threads);
  Py_END_ALLOW_THREADS
  Py_RETURN_NONE;
}

PyObject* furthest_point_sampling(PyObject*, PyObject* arguments) {
  int threads;
  PyObject* stream;
  Sampling job;
  const bool parsed = PyArg_ParseTuple(
      arguments, "iOO&O&O&O&O&O&", &threads, &stream, &address<const float>, &job.planes,
      &address<float>, &job.gaps, &address<int32_t>, &job.chosen, &size, &job.clouds, &size,
      &job.points, &size, &job.samples);
  return parsed ? run(job, threads, stream) : nullptr;
}

// Only for the GPU.
PyObject* fast_sampling(PyObject*, PyObject* arguments) {
  int threads;
  PyObject* stream;
  FastSampling job;
  const bool parsed = PyArg_ParseTuple(
      arguments, "iOO&O&O&O&O&O&O&", &threads, &stream, &address<const float>, &job.xyz,
      &address<const int64_t>, &job.order, &address<float>, &job.sorted, &address<int32_t>,
      &job.chosen, &size, &job.clouds, &size, &job.points, &size, &job.samples);
  return parsed ? launch(job, stream) : nullptr;
}

template <class Job>
PyObject* ball_query(PyObject*, PyObject* arguments) {
  int threads;
  PyObject* stream;
  Job job;
  const bool parsed = PyArg_ParseTuple(
      arguments, "iOO&O&O&O&O&O&O&f", &threads, &stream, &address<const float>, &job.xyz,
      &address<const float>, &job.centres, &address<int32_t>, &job.found, &size, &job.clouds, &size,
      &job.points, &size, &job.queries, &size, &job.slots, &job.radius);
  return parsed ? run(job, threads, stream) : nullptr;
}

PyObject* three_nn(PyObject*, PyObject* arguments) {
  int threads;
  PyObject* stream;
  ThreeNearest job;
  const bool parsed = PyArg_ParseTuple(
      arguments, "iOO&O&O&O&O&O&O&", &threads, &stream, &address<const float>, &job.xyz,
      &address<const float>, &job.centres, &address<float>, &job.squared, &address<int32_t>,
      &job.found, &size, &job.clouds, &size, &job.points, &size, &job.queries);
  return parsed ? run(job, threads, stream) : nullptr;
}

PyMethodDef functions[] = {
    {"furthest_point_sampling", furthest_point_sampling, METH_VARARGS, nullptr},
    {"fast_sampling", fast_sampling, METH_VARARGS, nullptr},
    {"ball_query", ball_query<BallQuery>, METH_VARARGS, nullptr},
    {"fast_ball_query", ball_query<FastBallQuery>, METH_VARARGS, nullptr},
    {"three_nn", three_nn, METH_VARARGS, nullptr},
    {},
};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_kernels", nullptr, 0, functions, nullptr, nullptr, nullptr, nullptr,
};

}  // namespace
}  // namespace pointnet2

PyMODINIT_FUNC PyInit__kernels() { return PyModuleDef_Init(&pointnet2::definition); }
