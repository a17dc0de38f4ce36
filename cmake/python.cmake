# The Python extension: gemmkit._native.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
set(PYBIND11_USE_CROSSCOMPILING ON) # Or a cross-built module gets the file name of the host's.
find_package(pybind11 CONFIG REQUIRED)

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
# Nothing in the pybind11 files is hot, and as one they read its headers only once.
set(cold_sources module.cpp api/dlpack.cpp tuning/predict.cpp tuning/tuning.cpp)
foreach(name IN LISTS cold_sources)
  list(REMOVE_ITEM binding_sources ${PROJECT_SOURCE_DIR}/csrc/bindings/${name})
  string(APPEND includes "#include \"bindings/${name}\"\n")
endforeach()
file(CONFIGURE OUTPUT cold_bindings.cpp CONTENT "${includes}")
set_source_files_properties(${PROJECT_BINARY_DIR}/cold_bindings.cpp PROPERTIES COMPILE_OPTIONS -O1)
list(PREPEND binding_sources ${PROJECT_BINARY_DIR}/cold_bindings.cpp)

# NO_EXTRAS: link-time optimisation could move code between files built for different ISAs.
pybind11_add_module(_native MODULE NO_EXTRAS ${binding_sources})
target_link_libraries(_native PRIVATE gemmkit_runtime gemmkit_engine Python::NumPy)
target_compile_definitions(_native PRIVATE GEMMKIT_VERSION="${PROJECT_VERSION}")
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

install(TARGETS _native LIBRARY DESTINATION gemmkit COMPONENT python)
