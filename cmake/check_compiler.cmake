# Stops with one sentence if the compiler cannot build gemmkit, and sets gemmkit_architecture.
include(CheckCXXSourceCompiles)
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_QUIET ON)

set(oldest_GNU 11)
set(oldest_Clang 16)
set(oldest_AppleClang 15)
set(oldest_on_windows 19)  # The oldest Clang that Microsoft's current headers accept.
set(compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
string(REPLACE GNU GCC compiler "${compiler}")
if(MSVC)  # True of clang-cl too, which takes MSVC's options.
  message(FATAL_ERROR "gemmkit cannot be built by MSVC or clang-cl: install Clang "
    "${oldest_on_windows} or later, and build with CXX=clang++ and CMAKE_GENERATOR=Ninja.")
elseif(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_SIMULATE_ID MATCHES "^MSVC$"
       AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS oldest_on_windows)
  message(FATAL_ERROR "gemmkit cannot be built by ${compiler} with Microsoft's headers: set CXX to "
    "Clang ${oldest_on_windows} or later, or to MinGW's compiler.")
elseif(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang|LLVM"
       OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR "gemmkit cannot be built by ${compiler}: set CXX to GCC ${oldest_GNU}, Clang "
    "${oldest_Clang}, Apple Clang ${oldest_AppleClang} or a later version of one.")
endif()
if(CMAKE_OSX_ARCHITECTURES MATCHES ";")
  message(FATAL_ERROR "gemmkit cannot be built as a universal binary: name one architecture in "
    "ARCHFLAGS or CMAKE_OSX_ARCHITECTURES.")
endif()

# CMAKE_SYSTEM_PROCESSOR would be the host's under -m32 or macOS's -arch.
foreach(name x86_64 aarch64 wasm_simd128)
  check_cxx_symbol_exists(__${name}__ "" gemmkit_targets_${name})
  if(gemmkit_targets_${name})
    set(gemmkit_architecture ${name})
    break()
  endif()
endforeach()

# A new compiler on an old system may still use that system's assembler and C++ library.
if(gemmkit_architecture STREQUAL x86_64 AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  check_cxx_source_compiles([[asm("{vex} vpdpbusd %ymm0, %ymm0, %ymm0"); int main() {}]]
    gemmkit_assembles_vnni)
  if(NOT gemmkit_assembles_vnni)
    unset(gemmkit_assembles_vnni CACHE)
    message(FATAL_ERROR "gemmkit cannot be built by ${compiler} with this assembler, which lacks "
      "AVX-VNNI: install binutils 2.36 or later, or set CXX to Clang ${oldest_Clang} or later.")
  endif()
endif()
# SME is optional. Windows is not asked for it, so it has no use for the kernels.
if(gemmkit_architecture STREQUAL aarch64 AND NOT WIN32)
  set(CMAKE_REQUIRED_INCLUDES ${PROJECT_SOURCE_DIR}/csrc)
  check_cxx_source_compiles([[
    #include "simd/sme.h"
    gemmkit::MatrixUnit unit = gemmkit::sme::Unit::with_kernels(gemmkit::sme_outline(true));
    int main() {}]] gemmkit_assembles_sme)
  unset(CMAKE_REQUIRED_INCLUDES)
  if(NOT gemmkit_assembles_sme)
    message(STATUS "The assembler of ${compiler} lacks SME, so gemmkit is built without it.")
  endif()
endif()
if(GEMMKIT_HOSTED)
  check_cxx_source_compiles("#include <bit>\nint main() { return std::bit_cast<int>(0.0f); }"
    gemmkit_has_cxx20_library)
  if(NOT gemmkit_has_cxx20_library)
    unset(gemmkit_has_cxx20_library CACHE)
    message(FATAL_ERROR "gemmkit cannot be built by ${compiler} without a C++20 standard library: "
      "install that of GCC ${oldest_GNU} or later, or on Windows Visual Studio's C++ build tools "
      "and a Clang as new as theirs.")
  endif()
endif()
