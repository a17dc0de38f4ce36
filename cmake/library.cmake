# The C libraries: gemmkit::core, static and freestanding, and gemmkit::gemmkit, shared, with BLAS.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(gemmkit_include $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include>
                    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

add_library(gemmkit_api OBJECT csrc/capi/api.cpp csrc/capi/pack.cpp csrc/capi/predict.cpp
  csrc/capi/request.cpp)
target_include_directories(gemmkit_api PRIVATE csrc/include)
target_compile_definitions(gemmkit_api PRIVATE GEMMKIT_VERSION="${PROJECT_VERSION}")
target_compile_options(gemmkit_api PRIVATE ${gemmkit_freestanding_options})
set(gemmkit_objects $<TARGET_OBJECTS:gemmkit_api> $<TARGET_OBJECTS:gemmkit_engine>)

add_library(gemmkit_core STATIC csrc/capi/freestanding.cpp csrc/runtime/cpu.cpp ${gemmkit_objects})
add_library(gemmkit::core ALIAS gemmkit_core)
target_include_directories(gemmkit_core PUBLIC ${gemmkit_include})
target_compile_options(gemmkit_core PRIVATE ${gemmkit_freestanding_options})
set_target_properties(gemmkit_core PROPERTIES EXPORT_NAME core)
install(TARGETS gemmkit_core EXPORT gemmkit)

if(GEMMKIT_HOSTED)
  # It has no SOVERSION: the interface only ever grows, and a wheel can hold no symbolic link.
  file(GLOB blas_sources CONFIGURE_DEPENDS csrc/capi/blas/*.cpp)
  add_library(gemmkit SHARED csrc/capi/hosted.cpp ${blas_sources} ${gemmkit_objects})
  add_library(gemmkit::gemmkit ALIAS gemmkit)
  target_include_directories(gemmkit PUBLIC ${gemmkit_include})
  target_link_libraries(gemmkit PRIVATE gemmkit_runtime)
  if(APPLE)
    target_link_options(gemmkit PRIVATE LINKER:-exported_symbol,_gemmkit_*
      LINKER:-exported_symbol,_cblas_* LINKER:-exported_symbol,_[sdcz]*_)
  elseif(NOT WIN32)
    # nodelete: the pool's threads outlive a dlclose.
    set(exports ${PROJECT_SOURCE_DIR}/csrc/capi/exports.map)
    target_link_options(gemmkit PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
    set_target_properties(gemmkit PROPERTIES LINK_DEPENDS ${exports})
  endif()
  install(TARGETS gemmkit EXPORT gemmkit)
endif()

install(DIRECTORY csrc/include/ TYPE INCLUDE)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gemmkit)
install(EXPORT gemmkit NAMESPACE gemmkit:: FILE gemmkitConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(gemmkitConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/gemmkitConfigVersion.cmake DESTINATION ${package_folder})

if(GEMMKIT_PYTHON)
  add_dependencies(_native gemmkit)
  install(TARGETS gemmkit DESTINATION gemmkit/lib COMPONENT python EXCLUDE_FROM_ALL)
  install(DIRECTORY csrc/include/ DESTINATION gemmkit/include COMPONENT python EXCLUDE_FROM_ALL)
endif()
