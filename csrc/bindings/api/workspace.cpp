#include "bindings/common/objects.h"

#include <new>

namespace gemmkit::bindings {
namespace {

struct WorkspaceObject {
  PyObject ob_base;
  runtime::Workspace workspace;
};

PyTypeObject* workspace_type = nullptr;

constexpr char documentation[] =
    "Workspace()\n--\n\n"
    "Scratch memory that the caller owns, to pass as `workspace=`.\n\n"
    "It grows on demand and is freed with the object. It serves one call at a time:\n"
    "a second call that is offered it meanwhile raises RuntimeError.";

PyObject* create(PyTypeObject* type, PyObject* args, PyObject* keywords) {
  if (PyTuple_GET_SIZE(args) || (keywords && PyDict_GET_SIZE(keywords)))
    return PyErr_Format(PyExc_TypeError, "Workspace() takes no arguments.");
  PyObject* self = type->tp_alloc(type, 0);
  if (self) new (as_workspace(self)) runtime::Workspace;
  return self;
}

void destroy(PyObject* self) {
  as_workspace(self)->~Workspace();
  free_instance(self);
}

PyObject* get_nbytes(PyObject* self, void*) {
  return PyLong_FromLongLong(as_workspace(self)->size());
}

PyObject* size_in_memory(PyObject* self, PyObject*) {
  return PyLong_FromLongLong(sizeof(WorkspaceObject) + as_workspace(self)->size());
}

PyObject* represent(PyObject* self) {
  return PyUnicode_FromFormat("<gemmkit.Workspace of %lld bytes>",
                              static_cast<long long>(as_workspace(self)->size()));
}

// Scratch holds nothing of value, so a copy is a new, empty one.
PyObject* reduce(PyObject* self, PyObject*) { return Py_BuildValue("O()", Py_TYPE(self)); }

}  // namespace

runtime::Workspace* as_workspace(PyObject* object) {
  if (!Py_IS_TYPE(object, workspace_type)) return nullptr;
  return &reinterpret_cast<WorkspaceObject*>(object)->workspace;
}

bool add_workspace(PyObject* module) {
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr},
                                  {"__sizeof__", size_in_memory, METH_NOARGS, nullptr},
                                  {}};
  static PyGetSetDef properties[] = {
      {"nbytes", get_nbytes, nullptr, "The bytes that it holds now.", nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, as_slot(create)},
                         {Py_tp_dealloc, as_slot(destroy)},
                         {Py_tp_repr, as_slot(represent)},
                         {Py_tp_methods, methods},
                         {Py_tp_getset, properties},
                         {Py_tp_doc, const_cast<char*>(documentation)},
                         {}};
  workspace_type = add_type(module, "gemmkit.Workspace", sizeof(WorkspaceObject), 0, slots);
  return workspace_type;
}

}  // namespace gemmkit::bindings
