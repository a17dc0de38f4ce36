# The native tests. tools/test_backends.sh builds and runs them for every backend.
add_library(conformance_suite OBJECT
  conformance/case.cpp conformance/reference.cpp conformance/suite.cpp)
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

# The pool's tests under ThreadSanitizer, which needs none of the engine.
set(runtime ${PROJECT_SOURCE_DIR}/csrc/runtime)
add_executable(race_tests EXCLUDE_FROM_ALL
  unit/main.cpp unit/pool_test.cpp unit/settings_test.cpp ${runtime}/environment.cpp
  ${runtime}/linux_files.cpp ${runtime}/os_posix.cpp ${runtime}/pool.cpp ${runtime}/settings.cpp)
target_compile_options(race_tests PRIVATE -O0 -g1 -fsanitize=thread)
target_link_options(race_tests PRIVATE -fsanitize=thread)
target_link_libraries(race_tests PRIVATE doctest::doctest Threads::Threads)

# The kernels beyond AVX2, compiled for AVX2. These objects stand in for those in the archive.
file(GLOB wide_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/csrc/isa/avx512*/*.cpp
                                         ${PROJECT_SOURCE_DIR}/csrc/isa/avxvnni/*.cpp)
add_executable(conformance_emulated EXCLUDE_FROM_ALL conformance/main_hosted.cpp ${wide_sources})
set_source_files_properties(${wide_sources} PROPERTIES COMPILE_OPTIONS
  "-O0;-mavx2;-mfma;-mf16c;-Wno-psabi;-include;${CMAKE_CURRENT_SOURCE_DIR}/emulate_avx512.h")
target_link_libraries(conformance_emulated PRIVATE conformance_suite gemmkit_runtime gemmkit::core)
