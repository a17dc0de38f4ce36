// Libraries of generated kernels. A library is loaded once and never unloaded.
#pragma once

#include <string>

#include "generated/adopt.h"

namespace gemmkit::runtime {

// The kernel of that name in the library at `path`; or null, and `error` says why.
const GeneratedKernel* find_generated(const std::string& path, const std::string& name,
                                      std::string& error);

// adopt_generated, with one warning in the process if a kernel is for another product.
void use_generated(const Problem& problem, const GeneratedKernel& kernel, Plan& plan);

}  // namespace gemmkit::runtime
