// Puts a generated kernel in the place of a Plan's own loops.
#pragma once

#include "core/machine.h"
#include "core/plan.h"
#include "core/problem.h"
#include "generated/abi.h"

namespace gemmkit {

// Null, with `signature` set, if a kernel can be generated for this Plan; otherwise why not.
const char* signature_of(const Problem& problem, const Machine& machine, const Plan& plan,
                         Signature& signature);

// False, with the Plan as it was, unless the kernel has this very signature. The arithmetic and
// the workers stay the Plan's. The kernel must outlive it.
bool adopt_generated(const Problem& problem, const Machine& machine, const GeneratedKernel& kernel,
                     Plan& plan);

}  // namespace gemmkit
