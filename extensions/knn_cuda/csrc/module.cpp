// knn_cuda._compiled: hands addresses and sizes to the kernel, and checks nothing. It uses no
// header and no symbol of torch, so it compiles in a second against any release.

// Python 3.7 and 3.8 would include crypt.h, which conda-forge's compilers no longer bring.
#include <pyconfig.h>
#undef HAVE_CRYPT_H

#include <Python.h>

#include "job.h"

static PyObject* search(PyObject*, PyObject* arguments) {
  knn_cuda::Search job;
  auto &ref = job.in_ref, &query = job.in_query, &results = job.in_results;
  void* stream;
  static_assert(sizeof stream == sizeof(unsigned long long), "K reads an address");
  if (!PyArg_ParseTuple(arguments, "K(KKKK)(LLL)(LLL)(LLL)LLLLL", &stream, &job.ref, &job.query,
                        &job.dist, &job.idx, &ref.cloud, &ref.point, &ref.part, &query.cloud,
                        &query.point, &query.part, &results.cloud, &results.point, &results.part,
                        &job.clouds, &job.points, &job.queries, &job.axes, &job.k)) {
    return nullptr;
  }
  const char* error;
  Py_BEGIN_ALLOW_THREADS
  error = knn_cuda::run_on_gpu(job, stream);
  Py_END_ALLOW_THREADS
  if (error == nullptr) Py_RETURN_NONE;
  return PyErr_Format(PyExc_RuntimeError, "CUDA error in knn_cuda: %s", error);
}

static PyMethodDef functions[] = {{"search", search, METH_VARARGS, nullptr}, {}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_compiled", nullptr, 0, functions};

PyMODINIT_FUNC PyInit__compiled() { return PyModuleDef_Init(&definition); }
