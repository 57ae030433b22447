#include <Python.h>

#ifndef VALUE
#define VALUE 42
#endif

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "answer"};

PyMODINIT_FUNC PyInit_answer(void) {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", VALUE);
  PyModule_AddStringConstant(module, "file", __FILE__);
  return module;
}
