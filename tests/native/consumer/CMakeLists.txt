# A C project that knows gemmkit only as an installed package.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
enable_testing()

find_package(gemmkit 0.1 REQUIRED)

add_executable(with_shared c_api_test.c)
target_link_libraries(with_shared PRIVATE gemmkit::gemmkit m)
target_compile_definitions(with_shared PRIVATE HOSTED)
add_test(NAME shared COMMAND with_shared)

add_executable(with_core c_api_test.c)
target_link_libraries(with_core PRIVATE gemmkit::core m)
add_test(NAME core COMMAND with_core)
