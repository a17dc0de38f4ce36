// What an operation made of several steps needs from the call that it runs in.
#pragma once

#include "engine/engine.h"
#include "route/routes.h"

namespace gemmkit {

struct CompositeHost {
  const Machine& machine;
  const Settings settings;
  Executor& executor;
  Scratch& scratch;  // It stays valid across `multiply`, which has its own.
  FunctionRef<Status, const Problem&> multiply;

  const KernelTable& table() const { return *table_of(machine, settings.strict); }
};

}  // namespace gemmkit
