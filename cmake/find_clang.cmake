# On Windows CMake would choose MSVC, which lacks the vector extensions that the kernels are written
# in. Unless a compiler is named, look for Clang, which is seldom on the PATH, and then for MinGW.
if(NOT CMAKE_HOST_WIN32 OR CMAKE_GENERATOR MATCHES "Visual Studio" OR CMAKE_CXX_COMPILER
   OR CMAKE_TOOLCHAIN_FILE OR NOT "$ENV{CXX}" STREQUAL "")
  return()
endif()

cmake_path(SET programs NORMALIZE "$ENV{ProgramFiles}")
cmake_path(SET programs_x86 NORMALIZE "$ENV{ProgramFiles\(x86\)}")
set(host x64)
if("$ENV{PROCESSOR_ARCHITECTURE}" STREQUAL ARM64)
  set(host ARM64)
endif()
find_program(gemmkit_vswhere vswhere PATHS "${programs_x86}/Microsoft Visual Studio/Installer")
if(gemmkit_vswhere)
  execute_process(COMMAND ${gemmkit_vswhere} -products * -sort -utf8 -find VC/Tools/Llvm/${host}/bin
    OUTPUT_VARIABLE in_visual_studio OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(REPLACE "\\" "/" in_visual_studio "${in_visual_studio}")
  string(REGEX REPLACE "\r?\n" ";" in_visual_studio "${in_visual_studio}")
endif()

find_program(gemmkit_compiler NAMES clang++ g++
  PATHS "[HKEY_LOCAL_MACHINE\\SOFTWARE\\WOW6432Node\\LLVM\\LLVM]/bin" "${programs}/LLVM/bin"
        ${in_visual_studio})
if(NOT gemmkit_compiler)
  message(FATAL_ERROR
    "gemmkit needs Clang 19 or later on Windows, and none was found: install it with "
    "`winget install LLVM.LLVM` or Visual Studio's \"C++ Clang tools\", or name clang++ in CXX.")
endif()
set(CMAKE_CXX_COMPILER ${gemmkit_compiler} CACHE FILEPATH "The C++ compiler")
