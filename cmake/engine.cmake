# The engine: everything that needs no operating system. Only the kernels get instruction-set flags;
# the rest runs on any CPU of the architecture.

set(gemmkit_root ${CMAKE_CURRENT_LIST_DIR}/..)

set(gemmkit_flags_strict -DGEMMKIT_EMULATES_FMA)
set(gemmkit_flags_avx2 -mavx2 -mfma -mf16c)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC's <immintrin.h> names malloc, which a freestanding <stdlib.h> lacks. Nothing calls it.
  list(APPEND gemmkit_flags_avx2 -fno-freestanding -fno-builtin)
  if(WIN32)
    # GCC does not align the stack for the vectors that it keeps there (its bug 54412).
    list(APPEND gemmkit_flags_avx2 -Wa,-muse-unaligned-vector-move)
  endif()
else()
  # Clang's scheduler would hoist loads into registers that the widest tiles need, and then spill.
  # Its strength reduction would give each row a pointer of its own to advance, on the stack.
  list(APPEND gemmkit_flags_avx2 -mllvm -enable-misched=false -mllvm -disable-lsr)
endif()
set(gemmkit_flags_avxvnni ${gemmkit_flags_avx2} -mavxvnni)
set(gemmkit_flags_avx512 ${gemmkit_flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # With these passes, GCC moves sums between registers in the inner loops of the main tiles.
  list(APPEND gemmkit_flags_avx512 -fno-tree-sink -fno-thread-jumps)
endif()
set(gemmkit_flags_avx512vnni ${gemmkit_flags_avx512} -mavx512vnni)
set(gemmkit_flags_avx512bf16 ${gemmkit_flags_avx512vnni} -mavx512bf16)
# On Arm, GCC would hoist all of a step's loads before allocating registers, and then spill.
set(gemmkit_flags_neon $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set(gemmkit_flags_neondot ${gemmkit_flags_neon})
if(NOT CMAKE_SYSTEM_NAME STREQUAL Darwin)  # There every CPU has the dot product.
  list(APPEND gemmkit_flags_neondot -march=armv8.2-a+dotprod)
endif()
set(gemmkit_flags_neoni8mm ${gemmkit_flags_neon} -march=armv8.2-a+dotprod+i8mm)
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)  # As on x86, its scheduler would make the tiles spill.
  list(APPEND gemmkit_flags_neoni8mm -mllvm -enable-misched=false)
endif()

# The kernels are vectorised and unrolled by hand: -O3 would only double the build time.
set(gemmkit_kernel_flags $<$<CONFIG:Release>:-O2> -fno-tree-vectorize -fno-tree-slp-vectorize
  -falign-loops=32 -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC would give the sums other registers in each loop of a kernel, and move them in between.
  list(APPEND gemmkit_kernel_flags -fira-region=one)
endif()

# GCC clears and copies a Problem or a Plan with `rep stos` and `rep movs`, which take as long to
# start as a 4 x 4 product takes in all.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND gemmkit_architecture STREQUAL x86_64)
  set(gemmkit_call_flags -mstringop-strategy=libcall)
endif()

file(GLOB gemmkit_engine_sources CONFIGURE_DEPENDS
  ${gemmkit_root}/csrc/plan/*.cpp ${gemmkit_root}/csrc/predict/*.cpp ${gemmkit_root}/csrc/route/*.cpp
  ${gemmkit_root}/csrc/engine/*.cpp ${gemmkit_root}/csrc/simd/*.cpp ${gemmkit_root}/csrc/isa/*.cpp
  ${gemmkit_root}/csrc/linalg/*.cpp ${gemmkit_root}/csrc/problem/*.cpp
  ${gemmkit_root}/csrc/plan/strategies/*.cpp
  ${gemmkit_root}/csrc/composite/*.cpp ${gemmkit_root}/csrc/generated/*.cpp)
list(FILTER gemmkit_engine_sources EXCLUDE REGEX "/generated/loader\\.cpp$")
set_source_files_properties(${gemmkit_engine_sources} PROPERTIES
  COMPILE_OPTIONS "${gemmkit_call_flags}")

# add_backend(NAME VOCABULARY FAMILY...) compiles each csrc/isa/FAMILY.h for a vocabulary of
# csrc/simd, with gemmkit_flags_NAME. csrc/isa/backends.cpp gathers the results.
function(add_backend name vocabulary)
  string(REGEX REPLACE "::.*" "" header ${vocabulary})
  foreach(family IN LISTS ARGN)
    set(source ${PROJECT_BINARY_DIR}/isa/${name}/${family}.cpp)
    file(CONFIGURE OUTPUT ${source} CONTENT [[
#include "simd/@header@.h"
#define GEMMKIT_BACKEND @name@
using Vocabulary = gemmkit::@vocabulary@;
#include "isa/@family@.h"
]] @ONLY)
    set_source_files_properties(${source} PROPERTIES
      COMPILE_OPTIONS "${gemmkit_kernel_flags};${gemmkit_flags_${name}}")
    if(name STREQUAL avx512 AND family STREQUAL softmax AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
      # Or GCC leaves the exponentials of several rows one after another.
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -fschedule-insns)
    endif()
    list(PREPEND gemmkit_engine_sources ${source})  # The slowest to compile start first.
  endforeach()
  set(gemmkit_engine_sources ${gemmkit_engine_sources} PARENT_SCOPE)
endfunction()

set(every_family linalg quantized int8 complex float64 float32 integer half blas codes softmax schemes)
add_backend(strict scalar::StrictIsa quantized complex float64 float32 blas softmax)
add_backend(scalar scalar::Isa ${every_family})
if(gemmkit_architecture STREQUAL x86_64)
  add_backend(avxvnni avx2::VnniIsa int8 codes)
  add_backend(avx2 avx2::Isa ${every_family})
  add_backend(avx512vnni avx512::VnniIsa int8 codes)
  add_backend(avx512bf16 avx512::Bf16Isa bf16_dot)
  add_backend(avx512 avx512::Isa ${every_family})
elseif(gemmkit_architecture STREQUAL aarch64)
  if(gemmkit_assembles_sme)
    add_backend(sme sme::Unit sme_unit)
    set_property(SOURCE ${gemmkit_root}/csrc/isa/backends.cpp APPEND
      PROPERTY COMPILE_DEFINITIONS GEMMKIT_HAS_SME)
  endif()
  add_backend(neoni8mm i8mm::Isa paired_int8 paired_codes)
  add_backend(neondot neon::DotIsa int8 codes)
  add_backend(neon neon::Isa ${every_family})
elseif(gemmkit_architecture STREQUAL wasm_simd128)
  add_backend(simd128 simd128::Isa int8 codes)
endif()

# Where a square root is not assembly, it must still not call the C library.
set_property(SOURCE ${PROJECT_BINARY_DIR}/isa/scalar/linalg.cpp APPEND
  PROPERTY COMPILE_OPTIONS -fno-math-errno)

# One compilation serves the extension, the shared library and the freestanding one.
set(gemmkit_freestanding_options -ffreestanding -fno-exceptions -fno-rtti -fno-stack-protector)
add_library(gemmkit_engine OBJECT ${gemmkit_engine_sources})
target_compile_options(gemmkit_engine PRIVATE ${gemmkit_freestanding_options})
