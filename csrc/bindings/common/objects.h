// The storage behind gemmkit.Packed, gemmkit.Plan and gemmkit.Workspace.
#pragma once

#include "bindings/common/arguments.h"
#include "core/plan.h"
#include "core/problem_key.h"
#include "runtime/memory.h"

namespace gemmkit::bindings {

struct PackedObject {
  PyObject ob_base;
  Packed packed;
  runtime::Buffer buffer;
  PyArray_Descr* descr;
  npy_intp shape[2];  // Of the operand that it stands for.
  bool is_lhs;
};

inline PyTypeObject* packed_type = nullptr;

inline const PackedObject* as_packed(PyObject* object) {
  return PyObject_TypeCheck(object, packed_type) ? reinterpret_cast<PackedObject*>(object)
                                                 : nullptr;
}

struct KeptPlan {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  PyObject* options;  // A dict that nobody else has. It keeps `defaults` alive.
  Rules rules;
  Arguments defaults;
  int threads;
  bool is_mapped;  // For the tuners: it is gemm_map's Plan, and its map does nothing.
  Plan plan;
  ProblemKey key;

  bool suits(const Problem& problem) const {
    return key.matches(problem) && (!plan.schedule.symmetric || problem.a.data == problem.b.data);
  }
};

inline PyTypeObject* kept_plan_type = nullptr;

// Null if it is something else.
runtime::Workspace* as_workspace(PyObject* object);

}  // namespace gemmkit::bindings
