cmake_minimum_required(VERSION 3.22)
project(ringrun VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Launcher and collective runtime for distributed training")

include(CTest)
include(GNUInstallDirs)
include(cmake/settings.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(common)
add_subdirectory(rendezvous)
add_subdirectory(runtime)
add_subdirectory(cache)
add_subdirectory(launcher)
add_subdirectory(report)
add_subdirectory(cmd/ringrun)
add_subdirectory(cmd/bench)
add_subdirectory(cmd/report)
add_subdirectory(bench)
add_subdirectory(examples)

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
