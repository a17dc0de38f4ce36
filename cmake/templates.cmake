# The headers that `gemmkit-shapes generate` compiles on the user's machine, and their digest: a
# generated library is loaded only by a build that has the same one.

file(GLOB gemmkit_templates CONFIGURE_DEPENDS RELATIVE ${gemmkit_root}/csrc
  ${gemmkit_root}/csrc/core/*.h ${gemmkit_root}/csrc/generated/*.h
  ${gemmkit_root}/csrc/kernel/*.h ${gemmkit_root}/csrc/simd/*.h)
list(FILTER gemmkit_templates EXCLUDE REGEX "generated/(adopt|loader|run)\\.h")
set(digests ${PROJECT_VERSION})
foreach(header IN LISTS gemmkit_templates)
  file(SHA256 ${gemmkit_root}/csrc/${header} digest)
  string(APPEND digests ${digest})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${gemmkit_root}/csrc/${header})
endforeach()
string(SHA256 gemmkit_build_id ${digests})

set(gemmkit_build_headers ${PROJECT_BINARY_DIR}/templates)
file(CONFIGURE OUTPUT ${gemmkit_build_headers}/build_id.h CONTENT [[
#pragma once

namespace gemmkit {
inline constexpr char build_id[] = "@gemmkit_build_id@";
}
]] @ONLY)

if(GEMMKIT_PYTHON)
  set(destination gemmkit/templates)
  install(FILES ${gemmkit_build_headers}/build_id.h
    DESTINATION ${destination} COMPONENT python EXCLUDE_FROM_ALL)
  foreach(header IN LISTS gemmkit_templates)
    cmake_path(GET header PARENT_PATH folder)
    install(FILES csrc/${header}
      DESTINATION ${destination}/${folder} COMPONENT python EXCLUDE_FROM_ALL)
  endforeach()
endif()
