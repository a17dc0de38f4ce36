# The native tests. tools/test_backends.sh builds and runs them for every backend.
add_library(conformance_suite OBJECT conformance/case.cpp conformance/composites.cpp
  conformance/factorisations.cpp conformance/fuzz.cpp conformance/reference.cpp
  conformance/suite.cpp conformance/trial.cpp)
target_compile_options(conformance_suite PRIVATE ${gemmkit_freestanding_options})

if(CMAKE_SYSTEM_PROCESSOR STREQUAL wasm32)
  add_executable(conformance conformance/main_wasm.cpp)
  target_compile_options(conformance PRIVATE ${gemmkit_freestanding_options})
  target_link_libraries(conformance PRIVATE conformance_suite gemmkit::core)
  return()
endif()

add_executable(conformance conformance/main_hosted.cpp)
target_link_libraries(conformance PRIVATE conformance_suite gemmkit_runtime gemmkit::core)
add_test(NAME conformance COMMAND conformance)

find_package(doctest REQUIRED)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE doctest::doctest gemmkit_runtime gemmkit::core)
add_test(NAME unit_tests COMMAND unit_tests)
set_tests_properties(unit_tests PROPERTIES TIMEOUT 600)

if(WIN32)
  add_library(exit_library SHARED windows/exit_library.cpp)
  set_target_properties(exit_library PROPERTIES PREFIX "")
  target_link_libraries(exit_library PRIVATE gemmkit_runtime)
  add_executable(exit_program windows/exit_program.cpp)
  add_test(NAME unload_and_exit COMMAND exit_program)
  set_tests_properties(unload_and_exit PROPERTIES TIMEOUT 60)
endif()

# The same two programs and the extension under a sanitizer, with the scalar backend standing for the
# templates that all share. These objects stand in for the archive's, which supplies the other ISAs.
set(portable_sources ${gemmkit_engine_sources} ${gemmkit_runtime_sources})
list(FILTER portable_sources EXCLUDE REGEX "/(csrc/simd|isa/(avx|neon|sme)[^/]*)/")
function(add_sanitized suffix sanitizers)
  set(code instrumented_${suffix})
  add_library(${code} OBJECT EXCLUDE_FROM_ALL ${portable_sources})
  target_compile_options(${code} PUBLIC -O0 -g1 -w -fsanitize=${sanitizers}
    -fno-sanitize-recover=all -fno-sanitize=vptr)  # The engine has no RTTI.
  target_compile_definitions(${code} PUBLIC GEMMKIT_ASSERTIONS)
  target_link_options(${code} PUBLIC -fsanitize=${sanitizers})
  target_include_directories(${code} PRIVATE ${gemmkit_build_headers})
  target_link_libraries(${code} PUBLIC gemmkit::core Threads::Threads ${CMAKE_DL_LIBS})
  add_executable(conformance_${suffix} EXCLUDE_FROM_ALL conformance/main_hosted.cpp)
  target_link_libraries(conformance_${suffix} PRIVATE ${code} conformance_suite)
  add_executable(unit_tests_${suffix} EXCLUDE_FROM_ALL ${unit_sources})
  target_link_libraries(unit_tests_${suffix} PRIVATE ${code} doctest::doctest)
  if(GEMMKIT_PYTHON)
    pybind11_add_module(native_${suffix} MODULE EXCLUDE_FROM_ALL NO_EXTRAS ${binding_sources})
    target_link_libraries(native_${suffix} PRIVATE ${code} Python::NumPy)
    target_compile_definitions(native_${suffix} PRIVATE GEMMKIT_VERSION="${PROJECT_VERSION}")
    set_target_properties(native_${suffix} PROPERTIES OUTPUT_NAME _native
      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${suffix})
  endif()
endfunction()
add_sanitized(asan address,undefined,float-cast-overflow)
add_sanitized(tsan thread)

# The kernels beyond AVX2, compiled for AVX2. These too stand in for objects in the archive.
set(wide_sources ${gemmkit_engine_sources})
list(FILTER wide_sources INCLUDE REGEX "/isa/avx(512|vnni)")
add_executable(conformance_emulated EXCLUDE_FROM_ALL conformance/main_hosted.cpp ${wide_sources})
set_source_files_properties(${wide_sources} PROPERTIES COMPILE_OPTIONS
  "-O0;-w;-mavx2;-mfma;-mf16c;-Wno-psabi;-include;${CMAKE_CURRENT_SOURCE_DIR}/emulate_avx512.h")
target_link_libraries(conformance_emulated PRIVATE conformance_suite gemmkit_runtime gemmkit::core)
