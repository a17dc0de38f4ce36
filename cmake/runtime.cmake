# The hosted runtime: gemmkit_runtime.
find_package(Threads REQUIRED)
include(cmake/templates.cmake)

file(GLOB gemmkit_runtime_sources CONFIGURE_DEPENDS
  csrc/call/*.cpp csrc/generated/loader.cpp csrc/runtime/*.cpp csrc/tuning/*.cpp)
if(WIN32)
  list(FILTER gemmkit_runtime_sources EXCLUDE REGEX "_posix\\.cpp$")
else()
  list(FILTER gemmkit_runtime_sources EXCLUDE REGEX "_windows\\.cpp$")
endif()
add_library(gemmkit_runtime STATIC ${gemmkit_runtime_sources})
# Reading the C++ library's headers takes longer than compiling most of these files.
set_target_properties(gemmkit_runtime PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(csrc/runtime/os_windows.cpp csrc/runtime/trusted_path_windows.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(gemmkit_runtime PRIVATE ${gemmkit_build_headers})
target_link_libraries(gemmkit_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS}
  $<$<PLATFORM_ID:Windows>:advapi32>  # Access lists
  $<$<PLATFORM_ID:Windows>:synchronization>)  # WaitOnAddress
