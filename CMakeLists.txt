cmake_minimum_required(VERSION 3.21)
project(gemmkit VERSION 0.1.0 LANGUAGES CXX)

option(GEMMKIT_PYTHON "Build the Python extension" ${SKBUILD})
option(GEMMKIT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# A multiply and an add that the compiler fuses on its own would change the bits.
add_compile_options(-ffp-contract=off -Wall -Wextra $<$<BOOL:${GEMMKIT_WERROR}>:-Werror>)
include_directories(csrc)

include(cmake/engine.cmake)
include(cmake/runtime.cmake)
if(GEMMKIT_PYTHON)
  include(cmake/python.cmake)
endif()
