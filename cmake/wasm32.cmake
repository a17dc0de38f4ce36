# A toolchain file for freestanding WebAssembly with simd128. It needs `zig` on the PATH.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(GEMMKIT_HOSTED OFF CACHE BOOL "")

find_program(ZIG zig REQUIRED)
set(CMAKE_CXX_COMPILER ${ZIG} c++)
set(CMAKE_CXX_FLAGS_INIT "-target wasm32-freestanding -msimd128 -g0")
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "\"${ZIG}\" ar rcs <TARGET> <OBJECTS>")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-nostdlib -Wl,--no-entry")
set(CMAKE_EXECUTABLE_SUFFIX_CXX .wasm)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
