#include <Python.h>

int runtime_version();

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fill"};

PyMODINIT_FUNC PyInit_fill() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "runtime_version", runtime_version());
  return module;
}
