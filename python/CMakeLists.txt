# The Python package. pip builds it through scikit-build-core. Any other build makes it if
# `scripts/environment numpy` has been run, and it is then importable from <build>/python.

if(NOT SKBUILD)
  file(GLOB installed CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/.cache/envs/numpy/installed)
  if(NOT installed OR RINGRUN_SANITIZE)
    return()
  endif()
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.cache/envs/numpy/bin/python)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED HINTS ${Python_SITELIB})

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# The stable ABI applies only where wheel.py-api asks for it, as in scripts/package.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_native PRIVATE ringrun_shared Boost::headers)
ringrun_link_self_contained(_native)
# Other extensions bring a C++ library of their own, which must not mix with this one.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS _native DESTINATION ringrun COMPONENT python)
  # A wheel cannot hold links, so the library goes in under the name that is looked up. CMake
  # then takes it for a plain file, and would not strip it.
  target_link_options(ringrun_shared PRIVATE LINKER:--strip-all)
  install(FILES $<TARGET_FILE:ringrun_shared> RENAME $<TARGET_SONAME_FILE_NAME:ringrun_shared>
    DESTINATION ringrun/lib COMPONENT python)
  # One copy is the command. The other is for ringrun.run, whatever the PATH.
  foreach(destination ${SKBUILD_SCRIPTS_DIR} ringrun/bin)
    install(TARGETS ringrun_command DESTINATION ${destination} COMPONENT python)
  endforeach()
  install(TARGETS ringrun-report DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  install(TARGETS ringrun-bench DESTINATION ringrun/bin COMPONENT python)
  install(PROGRAMS bin/ringrun-bench DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  file(GLOB licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind COMPONENT python)
else()
  set(package ${CMAKE_CURRENT_BINARY_DIR}/ringrun)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS ringrun/[!_]* ringrun/_*.py*)
  foreach(entry ${entries} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    get_filename_component(name ${entry} NAME)
    file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
