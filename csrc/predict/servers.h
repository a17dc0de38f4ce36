// Built-in descriptions of common servers, one socket each.
#pragma once

#include "predict/hardware.h"

namespace gemmkit::predict {

struct Server {
  const char* name;
  const char* isa;
  CpuModel model;
  Hardware without_backend;
};

extern const Server servers[];
extern const int server_count;

Hardware hardware_of(const Server& server);

// Null if there is none of that name.
const Server* find_server(const char* name);

}  // namespace gemmkit::predict
