# The engine: everything that needs no operating system. Only the files under isa/<name>/ get
# instruction-set flags; the rest runs on any CPU of the architecture.

set(gemmkit_root ${CMAKE_CURRENT_LIST_DIR}/..)
set(gemmkit_isas scalar)
if(gemmkit_architecture STREQUAL x86_64)
  list(APPEND gemmkit_isas avx2 avxvnni avx512 avx512vnni avx512bf16)
elseif(gemmkit_architecture STREQUAL aarch64)
  list(APPEND gemmkit_isas neon neondot)
elseif(gemmkit_architecture STREQUAL wasm_simd128)
  list(APPEND gemmkit_isas simd128)
endif()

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
set(gemmkit_flags_avx512vnni ${gemmkit_flags_avx512} -mavx512vnni)
set(gemmkit_flags_avx512bf16 ${gemmkit_flags_avx512vnni} -mavx512bf16)
# On Arm, GCC would hoist all of a step's loads before allocating registers, and then spill.
set(gemmkit_flags_neon $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set(gemmkit_flags_neondot ${gemmkit_flags_neon})
if(NOT CMAKE_SYSTEM_NAME STREQUAL Darwin)  # There every CPU has the dot product.
  list(APPEND gemmkit_flags_neondot -march=armv8.2-a+dotprod)
endif()

# The kernels are vectorised and unrolled by hand: -O3 would only double the build time.
set(gemmkit_kernel_flags $<$<CONFIG:Release>:-O2> -fno-tree-vectorize -fno-tree-slp-vectorize
  -falign-loops=32 -Wno-psabi)

# GCC clears and copies a Problem or a Plan with `rep stos` and `rep movs`, which take as long to
# start as a 4 x 4 product takes in all.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND avx2 IN_LIST gemmkit_isas)
  set(gemmkit_call_flags -mstringop-strategy=libcall)
endif()

file(GLOB gemmkit_engine_sources CONFIGURE_DEPENDS
  ${gemmkit_root}/csrc/plan/*.cpp ${gemmkit_root}/csrc/predict/*.cpp ${gemmkit_root}/csrc/route/*.cpp
  ${gemmkit_root}/csrc/engine/*.cpp ${gemmkit_root}/csrc/simd/*.cpp ${gemmkit_root}/csrc/isa/*.cpp
  ${gemmkit_root}/csrc/generated/*.cpp)
list(FILTER gemmkit_engine_sources EXCLUDE REGEX "/generated/loader\\.cpp$")
set_source_files_properties(${gemmkit_engine_sources} PROPERTIES
  COMPILE_OPTIONS "${gemmkit_call_flags}")
foreach(isa IN LISTS gemmkit_isas)
  file(GLOB sources CONFIGURE_DEPENDS ${gemmkit_root}/csrc/isa/${isa}/*.cpp)
  set_source_files_properties(${sources} PROPERTIES
    COMPILE_OPTIONS "${gemmkit_kernel_flags};${gemmkit_flags_${isa}}")
  list(APPEND gemmkit_engine_sources ${sources})
endforeach()

# One compilation serves the extension, the shared library and the freestanding one.
set(gemmkit_freestanding_options -ffreestanding -fno-exceptions -fno-rtti -fno-stack-protector)
add_library(gemmkit_engine OBJECT ${gemmkit_engine_sources})
target_compile_options(gemmkit_engine PRIVATE ${gemmkit_freestanding_options})
